"""Fills the cells that rules determine, again and again, since one fill can make the next possible."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..table.table import Table
from ..table.values import TEXT, to_mask
from .constraints import Clause, Comparison, Condition, Constraint, Membership
from .lookups import AllEvidence, Lookup, converted
from .precision import Precision
from .readings import Readings, part_of_table
from .solving import solved

METHODS = ("lookup", "formula")
Answer = tuple[pa.Array, np.ndarray]  # values with NULL where there is none, and their confidence


class Derived(NamedTuple):
    values: pa.Array  # NULL where nothing was derived
    confidence: np.ndarray  # NaN there
    method: pa.Array


class Rank(IntEnum):
    """A derivation is tried only when those of lower rank can fill no more."""

    PRIVATE_LOOKUP = 0
    EXACT = 1  # a formula that leaves one possible value, or a forced value
    LOOKUP = 2
    CLOSE = 3  # a formula whose rounding leaves several values, all close to each other


@dataclass(frozen=True, eq=False)
class Derivation:
    """One way to fill one column from others."""

    target: str
    inputs: list[str]
    method: str
    rank: Rank
    answer: Callable[[Table, np.ndarray, AllEvidence], Answer]  # takes some rows, and their places in the evidence
    needs_given_inputs: bool = False


def derivations(
    lookups: Sequence[Lookup], constraints: Sequence[Constraint], precisions: Mapping[str, Precision]
) -> list[Derivation]:
    ways = []
    for lookup in lookups:
        rank = Rank.PRIVATE_LOOKUP if lookup.is_private else Rank.LOOKUP
        answer = partial(_looked_up, lookup)
        ways.append(Derivation(lookup.target, lookup.by, "lookup", rank, answer, lookup.needs_given_key))
    for rule in constraints:
        method = "formula" if rule.declared or rule.kind == "formula" else "lookup"
        for clause in rule.clauses:
            for condition, target, rank in _determined_by(clause):
                inputs = [name for name in clause.columns if name != target]
                answer = partial(_implied, clause, condition, target, rank, rule.confidence, precisions)
                ways.append(Derivation(target, inputs, method, rank, answer))
    return ways


def _determined_by(clause: Clause) -> list[tuple[Condition, str, Rank]]:
    determined: list[tuple[Condition, str, Rank]] = []
    for condition in clause.conditions:
        if isinstance(condition, Membership):
            if len(condition.values) == 1 and not condition.negated:
                determined.append((condition, condition.column, Rank.EXACT))
        elif condition.sign == "=":
            determined += [(condition, name, rank) for name in condition.solutions for rank in (Rank.EXACT, Rank.CLOSE)]
    return determined


def _looked_up(lookup: Lookup, table: Table, rows: np.ndarray, evidence: AllEvidence) -> Answer:
    return lookup.answer(table, evidence[lookup.name].take(rows) if lookup.name in evidence else None)


def _implied(
    clause: Clause,
    condition: Condition,
    target: str,
    rank: Rank,
    confidence: float,
    precisions: Mapping[str, Precision],
    table: Table,
    _rows: np.ndarray,
    _evidence: AllEvidence,
) -> Answer:
    readings = Readings(table, precisions)
    if isinstance(condition, Comparison):
        values = solved(condition, target, readings, only_exact=rank == Rank.EXACT)
    else:
        values = converted(condition.values, table[target].type).take(np.zeros(len(table), np.int64))
    return pc.if_else(clause.binds(condition, readings), values, None), np.full(len(table), confidence)


def derive(
    ways: Sequence[Derivation], table: Table, wanted: Mapping[str, np.ndarray], evidence: AllEvidence
) -> dict[str, Derived]:
    ways = _leading_to([name for name, mask in wanted.items() if mask.any()], ways)
    derivable = {way.target for way in ways}
    rows = np.flatnonzero(np.any([mask for name, mask in wanted.items() if name in derivable], axis=0))
    names = {name for way in ways for name in (way.target, *way.inputs)}
    cells = Cells(part_of_table(table, names, rows), rows, evidence)

    # Private lookups run first and never again, so that none of them reads a key that a weaker rule gave.
    cells.apply_until_done([[way for way in ways if way.rank == Rank.PRIVATE_LOOKUP]])
    cells.apply_until_done([[way for way in ways if way.rank == rank] for rank in Rank if rank != Rank.PRIVATE_LOOKUP])
    return {
        name: cells.derived(name, mask) if name in derivable else _nothing(len(mask), table[name].type)
        for name, mask in wanted.items()
    }


def _nothing(rows: int, arrow_type: pa.DataType) -> Derived:
    return Derived(pa.nulls(rows, arrow_type), np.broadcast_to(np.nan, rows), pa.nulls(rows, TEXT))


def _leading_to(targets: list[str], ways: Sequence[Derivation]) -> list[Derivation]:
    """The derivations of these targets, of their inputs, and so on."""
    needed: set[str] = set()
    newest = set(targets)
    while newest:
        needed |= newest
        newest = {name for way in ways if way.target in newest for name in way.inputs} - needed
    return [way for way in ways if way.target in needed]


class Cells:
    """The rows that have a wanted cell, as they are being filled."""

    def __init__(self, table: Table, rows: np.ndarray, evidence: AllEvidence) -> None:
        self.table, self.rows, self.evidence = table, rows, evidence
        self.known = {name: table.is_known(name) for name in table.columns}
        self.confidence = {name: np.ones(len(rows)) for name in table.columns}
        self.methods = {name: np.full(len(rows), -1, np.int8) for name in table.columns}
        self.untried: dict[Derivation, np.ndarray] = {}

    def apply_until_done(self, ranks: list[list[Derivation]]) -> None:
        rank = 0
        while rank < len(ranks):
            filled = [self._apply(way) for way in ranks[rank]]
            rank = 0 if any(filled) else rank + 1

    def _apply(self, way: Derivation) -> bool:
        """Returns whether any cell was filled."""
        ready = ~self.known[way.target] & self.untried.get(way, True)
        for name in way.inputs:
            ready &= self.known[name] & (self.methods[name] < 0) if way.needs_given_inputs else self.known[name]
        if not ready.any():
            return False
        self.untried[way] = ~ready & self.untried.get(way, True)
        rows = np.flatnonzero(ready)
        ready_rows = part_of_table(self.table, [way.target, *way.inputs], rows)
        values, confidence = way.answer(ready_rows, self.rows[rows], self.evidence)
        answered = to_mask(values.is_valid())
        if not answered.any():
            return False
        for name in way.inputs:
            confidence = confidence * self.confidence[name][rows]

        places = np.arange(len(ready))
        places[rows] = len(ready) + np.arange(len(rows))
        filled = pa.concat_arrays([self.table[way.target].cast(values.type), values]).take(places)
        self.table = self.table.replacing({way.target: filled})
        self.known[way.target][rows[answered]] = True
        self.confidence[way.target][rows[answered]] = confidence[answered]
        self.methods[way.target][rows[answered]] = METHODS.index(way.method)
        return True

    def derived(self, name: str, wanted: np.ndarray) -> Derived:
        """The column's wanted fills, each in its place among all the rows."""
        filled = np.flatnonzero((self.methods[name] >= 0) & wanted[self.rows])
        if not len(filled):
            return _nothing(len(wanted), self.table[name].type)
        rows = self.rows[filled]
        places, methods = np.zeros(len(wanted), np.int64), np.zeros(len(wanted), np.int8)
        confidence = np.full(len(wanted), np.nan)
        places[rows], methods[rows], confidence[rows] = (
            filled,
            self.methods[name][filled],
            self.confidence[name][filled],
        )
        is_empty = np.isnan(confidence)
        values = self.table[name].take(pa.array(places, mask=is_empty))
        return Derived(
            values, confidence, pa.DictionaryArray.from_arrays(methods, pa.array(METHODS, TEXT), mask=is_empty)
        )
