"""A column's value for each value of one or two other columns."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..stored import Stored
from ..table.table import Table
from ..table.values import as_numbers, as_span, as_text, from_numbers, from_text, is_number, is_time, picked
from .fingerprints import UNKNOWN, combined, fingerprints

# A key whose rows disagree still answers if the dissent looks like dirt: one row in four or more, or a tenth of them.
FEWEST_ROWS_WITH_DISSENT = 4
MOST_DISSENT = 0.1


class Evidence(NamedTuple):
    """For each row, what the rows that share its key say."""

    value: pa.Array  # their commonest value
    agreeing: np.ndarray  # how many have that value
    total: np.ndarray  # how many have any

    def take(self, rows: np.ndarray) -> "Evidence":
        span = as_span(rows)
        return Evidence(picked(self.value, rows), self.agreeing[span], self.total[span])


AllEvidence = Mapping[tuple[str, ...], Evidence]  # by each lookup's name


class Tally(NamedTuple):
    """One entry for each key, in order of the keys."""

    keys: np.ndarray
    values: np.ndarray  # the commonest value's fingerprint
    counts: np.ndarray
    totals: np.ndarray
    rows: np.ndarray  # one row that has the commonest value

    @classmethod
    def of(cls, keys: np.ndarray, values: np.ndarray) -> "Tally":
        known = np.flatnonzero((keys != UNKNOWN) & (values != UNKNOWN))
        keys, values = keys[known], values[known]
        _, examples, counts = distinct(combined([keys, values]))
        distinct_keys, _, totals = distinct(keys)
        places = np.unique(keys[examples], return_inverse=True)[1]  # of each pair's key among the distinct keys
        by_count = np.argsort(counts, kind="stable")
        highest_rank = np.zeros(len(distinct_keys), np.int64)
        np.maximum.at(highest_rank, places[by_count], np.arange(len(by_count)))
        best = by_count[highest_rank]
        return cls(distinct_keys, values[examples[best]], counts[best], totals, known[examples[best]])


def distinct(prints: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct prints, a row of each, and their counts. np.unique's first rows would need a slower sort."""
    order = np.argsort(prints)
    ordered = prints[order]
    starts = np.flatnonzero(np.diff(ordered, prepend=ordered[:1] + np.uint64(1)))
    return ordered[starts], order[starts], np.diff(starts, append=len(prints))


def is_settled(counts: np.ndarray, totals: np.ndarray, needs_unanimity: bool) -> np.ndarray:
    """Whether the rows of a key agree well enough for its commonest value to be a fill."""
    dissent = totals - counts
    if needs_unanimity:
        return (totals > 0) & (dissent == 0)
    is_one_slip = (dissent == 1) & (totals >= FEWEST_ROWS_WITH_DISSENT)
    return (totals > 0) & (is_one_slip | (dissent <= MOST_DISSENT * totals))


class Lookup(Stored):
    target: str
    by: list[str]
    text: str
    support: int  # the rows whose key has another row
    kept: int  # those of them that have the value of most of the others
    accuracy: float  # of the answers that it gave to rows left out
    is_private: bool  # the target identifies somebody or something, so a wrong fill is worse than none
    needs_given_key: bool  # a key that another rule fills in is not to be trusted
    keys: np.ndarray  # sorted fingerprints
    values: pa.Array  # NULL for a key whose rows disagree
    shares: np.ndarray  # of each key's rows that have its value

    @property
    def name(self) -> tuple[str, ...]:
        return self.target, *self.by

    @property
    def stored_bytes(self) -> int:
        return int(self.keys.nbytes + self.shares.nbytes + _sizes(self.values).sum())

    def learned_from(self, table: Table, most_bytes: int) -> "Lookup":
        """With this table's keys. If they do not all fit, those with the most rows stay."""
        tally = Tally.of(self.keys_of(table), fingerprints(table[self.target]))
        settled = is_settled(tally.counts, tally.totals, self.is_private)
        values = table[self.target].take(pa.array(tally.rows, mask=~settled))
        shares = (tally.counts / tally.totals).astype(np.float32)
        by_rows = np.argsort(-tally.totals, kind="stable")
        sizes = tally.keys.itemsize + shares.itemsize + _sizes(values)
        kept = np.sort(by_rows[np.cumsum(sizes[by_rows]) <= most_bytes])
        return msgspec.structs.replace(self, keys=tally.keys[kept], values=values.take(kept), shares=shares[kept])

    def keys_of(self, table: Table) -> np.ndarray:
        return combined([fingerprints(table[name]) for name in self.by])

    def places(self, keys: np.ndarray) -> pa.Array:
        """Where each key is stored, or NULL."""
        if not len(self.keys):
            return pa.nulls(len(keys), pa.int64())
        order = np.argsort(keys)  # searching in order is several times faster, since it stays in the cache
        places = np.empty(len(keys), np.int64)
        places[order] = np.searchsorted(self.keys, keys[order]).clip(max=len(self.keys) - 1)
        return pa.array(places, mask=self.keys[places] != keys)

    def answer(self, table: Table, evidence: Evidence | None) -> tuple[pa.Array, np.ndarray]:
        """Each row's value or NULL, and its confidence. What the source's own rows say comes before what is stored."""
        if evidence is None:
            values, shares = self._stored_answer(table)
            return values, shares * self.accuracy
        settled = is_settled(evidence.agreeing, evidence.total, self.is_private)
        shares = (evidence.agreeing / np.maximum(evidence.total, 1)).astype(np.float32).astype(np.float64)
        lacks_rows = evidence.total == 0
        stored, shares[lacks_rows] = self._stored_answer(table.take(np.flatnonzero(lacks_rows)))
        values = converted(evidence.value, stored.type)
        if not settled.all():
            values = pc.replace_with_mask(pc.if_else(settled, values, None), pa.array(lacks_rows), stored)
        return values, shares * self.accuracy

    def _stored_answer(self, table: Table) -> tuple[pa.Array, np.ndarray]:
        places = self.places(self.keys_of(table))
        return converted(self.values.take(places), table[self.target].type), as_numbers(
            pa.array(self.shares).take(places)
        )


def _sizes(values: pa.Array) -> np.ndarray:
    if pa.types.is_large_string(values.type) or pa.types.is_string(values.type):
        return 8 + pc.binary_length(values).fill_null(0).to_numpy()
    return np.full(len(values), max(1, values.type.bit_width // 8))


def converted(values: pa.Array, arrow_type: pa.DataType) -> pa.Array:
    """Stored values in the type that their column has in new data. One that the type would change becomes NULL."""
    if values.type == arrow_type or pa.types.is_null(arrow_type):
        return values
    if not all(is_number(each) or is_time(each) for each in (values.type, arrow_type)):
        return from_text(as_text(values), arrow_type)
    try:
        return values.cast(arrow_type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        nearest = from_numbers(as_numbers(values), arrow_type)
        return pc.if_else(fingerprints(nearest) == fingerprints(values), nearest, None)
