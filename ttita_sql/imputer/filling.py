"""Fills the gaps of a table with one or more trained models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import TtitaError, find_name
from ..options import FillOptions
from ..steps import Steps, part_of
from ..store.schema import Model
from ..table.hashing import hash_rows, mix
from ..table.values import plain
from .filler import Evidences, Filler
from .fills import Filled, gather
from .reading import Gaps, batches, bind, bind_columns, estimated_batch_rows, fillable
from .settings import require_device
from .settling import Draw

__all__ = ["Filled", "Part", "Request", "fill"]

DERIVED_BATCH_ROWS = 2**16


class Part(NamedTuple):
    """A model, and those of its targets that it is to fill."""

    model: Model
    targets: Sequence[str]


@dataclass(frozen=True)
class Request:
    options: FillOptions
    wanted: Mapping[str, np.ndarray] = field(default_factory=dict)  # by target, the rows that may be filled
    draw: int | None = None
    repeats: np.ndarray | None = None  # numbers identical rows, so that a draw can tell them apart
    evidence: Evidences = field(default_factory=dict)
    whole_series: bool = True  # false where rows come without their entity's other rows, as in the scalar form
    may_download: bool = True  # false where the database forbids access to files and the network


def fill(parts: Sequence[Part], table: pa.Table, request: Request) -> Steps[dict[str, Filled]]:
    require_device(request.options.device)
    filled: dict[str, Filled] = {}
    given = table
    for part in parts:
        filled |= yield from _fill_part(part, table, given, request)
        if request.draw is not None:  # the next model draws given these cells, so that correlations survive
            for target in part.targets:
                name = find_name(target, table.column_names)
                merged = pc.coalesce(filled[target].value, plain(table[name]))
                table = table.set_column(table.column_names.index(name), name, merged)
    return filled


def _fill_part(part: Part, table: pa.Table, given: pa.Table, request: Request) -> Steps[dict[str, Filled]]:
    """A draw takes its noise from the rows as `given`, since the last digits of a drawn number vary with the batch."""
    model, options = part.model, request.options
    if not model.has_distributions and (options.needs_confidence or request.draw is not None):
        raise TtitaError("A model of preset 'paper' gives point fills only: no details, min_confidence or draws.")
    arrays = bind_columns(model, table, part.targets)
    ruled = [name for name in model.rules.columns if name in model.targets]
    gaps = {target: fillable(model, arrays, target) for target in {*part.targets, *ruled}}
    asked = {target: gaps[target] & request.wanted.get(target, True) for target in part.targets}
    found: dict[str, list[tuple[np.ndarray, Filled]]] = {target: [] for target in part.targets}

    def start(batch: Gaps) -> Filler:
        evidence = {lookup: each.take(batch.rows) for lookup, each in request.evidence.items()}
        stepping_stones = {target: gaps[target][batch.rows] for target in ruled}
        draw = _draw(given, batch.rows, request)
        filler = Filler(model, batch.table, batch.asked, options, draw, evidence, stepping_stones, request.may_download)
        filler.derive()
        return filler

    def keep(batch: Gaps, filler: Filler) -> None:
        for target, parts in filler.found.items():
            found[target] += [
                (batch.rows[rows], filled if options.details else filled.without_details()) for rows, filled in parts
            ]

    size = estimated_batch_rows(model, part.targets)
    if _rules_go_first(model, asked, size):
        ruled_arrays = {name: arrays[name] for name in [*model.rules.columns, *model.usual, *part.targets]}
        needs_estimate = np.zeros(len(table), bool)
        for batch in batches(model, ruled_arrays, asked, DERIVED_BATCH_ROWS, whole_series=False):
            keep(batch, filler := start(batch))
            needs_estimate[batch.rows] = filler.has_open_cell()
        asked = {target: mask & needs_estimate for target, mask in asked.items()}
    done, total = 0, _count(asked)
    for batch in batches(model, arrays, asked, size, request.whole_series):
        filler, before, done = start(batch), done, done + _count(batch.asked)
        yield from part_of(filler.estimate_rest(), "Imputing", before / total, done / total)
        keep(batch, filler)
    return {target: gather(parts, len(table), arrays[target].type) for target, parts in found.items()}


def _rules_go_first(model: Model, asked: Mapping[str, np.ndarray], estimated_rows: int) -> bool:
    """Rules need little memory, so they are quicker in larger batches than estimates allow.

    A row that they do not complete is then derived a second time, so that pays only if they can fill most of the gaps.
    """
    derivable = _count({target: mask for target, mask in asked.items() if model.rules.derives(target)})
    return derivable > estimated_rows and derivable > _count(asked) / 2


def _count(masks: Mapping[str, np.ndarray]) -> int:
    return sum(int(np.count_nonzero(mask)) for mask in masks.values())


def _draw(table: pa.Table, rows: np.ndarray, request: Request) -> Draw | None:
    if request.draw is None:
        return None
    # Every column, since `repeats` numbers only the rows that are equal in all of them.
    cells = (bind(table, name).take(rows) for name in sorted(table.column_names, key=str.lower))
    repeats = 0 if request.repeats is None else request.repeats[rows]
    return Draw(request.draw, mix(mix(mix(hash_rows(cells, len(rows)), request.options.seed), repeats), request.draw))
