"""The functions behind both forms of `ttita_impute`."""

import threading
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import TtitaError, find_name
from ..steps import Progress, Steps, finish
from ..table.values import as_text, gaps, plain, to_mask
from .impute_query import impute_query
from .plan import Plan
from .progress import ProgressBar
from .rows import first, to_table
from .sessions import Call, find_session

if TYPE_CHECKING:
    from ..imputer.filling import Filled

CELL = pa.struct({"value": pa.string(), "confidence": pa.float64(), "low": pa.string(), "high": pa.string()})
_unpack = lru_cache(maxsize=32)(Plan.unpack)
_tally_lock = threading.Lock()


@dataclass
class Tally:
    """A query's progress, across the calls that it makes."""

    total: int
    done: int = 0
    bar: ProgressBar = field(default_factory=ProgressBar)

    @classmethod
    def of(cls, packed: str, query: int, total: int) -> "Tally":
        with _tally_lock:
            state = find_session(_unpack(packed).call.connection).enter(query)
            if packed not in state:
                state[packed] = cls(total)
            tally: Tally = state[packed]
            return tally

    def run(self, steps: Steps[dict[str, "Filled"]], amount: int) -> dict[str, "Filled"]:
        try:
            while True:
                self.bar.show(Progress("Imputing", (self.done + amount * next(steps).share) / self.total))
        except StopIteration as stop:
            self.done += amount
            self.bar.show(Progress("Imputing", self.done / self.total))
            if self.done >= self.total:
                self.bar.close()
            filled: dict[str, Filled] = stop.value
            return filled


def fill_table(
    plan: Plan, table: pa.Table, wanted: np.ndarray, draw: int | None = None, twins: np.ndarray | None = None
) -> Steps[dict[str, "Filled"]]:
    """`wanted` is [rows, targets]."""
    from ..imputer.filling import Request, fill

    masks = {target.name: wanted[:, i] for i, target in enumerate(plan.targets)}
    return fill(plan.parts(), table, Request(plan.options, masks, draw, twins, whole_series=bool(plan.panel)))


def wanted_masks(lists: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return to_mask(pc.list_flatten(plain(lists))).reshape(len(lists), -1)


def as_cells(plan: Plan, filled: dict[str, "Filled"]) -> pa.Array:
    """For each row a list with a struct per target. Values travel as text, which SQL casts to any column's type."""
    structs = []
    for target in plan.targets:
        value, confidence, low, high, _ = filled[target.name]
        fields = [as_text(value), confidence, as_text(low), as_text(high)]
        structs.append(pa.StructArray.from_arrays(fields, CELL.names).cast(CELL))
    rows, count = len(structs[0]), len(structs)
    by_row = pa.concat_arrays(structs).take(np.arange(rows * count).reshape(count, rows).T.ravel())
    return pa.ListArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * count, by_row)


def query_udf(calls: pa.ChunkedArray) -> pa.Array:
    return pa.array([impute_query(Plan.make(Call.parse(first(calls))))])


def plan_udf(calls: pa.ChunkedArray) -> pa.Array:
    if len(pc.unique(calls)) > 1:
        raise TtitaError("The model and options of ttita_impute must be constants, the same for every row.")
    plan = Plan.make(Call.parse(first(calls)))
    if plan.panel:
        raise TtitaError(
            "A panel model needs an entity's other rows, so use the table form: FROM ttita_impute(source)."
        )
    return pa.repeat(plan.pack(), len(calls))


def fill_value_udf(plans: pa.ChunkedArray, rows: pa.ChunkedArray) -> pa.Array:
    plan, table = _unpack(first(plans)), to_table(rows)
    (target,) = plan.targets
    present = to_mask(rows.is_valid())  # an outer join's unmatched row is not a row to fill
    if all(find_name(name, table.column_names) for name in plan.columns):
        column = plain(table[find_name(target.name, table.column_names)])
        if not (gaps(target.name, column, target.missing_values) & present).any():
            return pa.nulls(len(table), pa.string())
    return as_text(finish(fill_table(plan, table, present[:, None]))[target.name].value).cast(pa.string())


def fill_rows_udf(
    plans: pa.ChunkedArray,
    queries: pa.ChunkedArray,
    totals: pa.ChunkedArray,
    rows: pa.ChunkedArray,
    wanted: pa.ChunkedArray,
    draws: pa.ChunkedArray,
    twins: pa.ChunkedArray,
) -> pa.Array:
    plan, table, masks = _unpack(first(plans)), to_table(rows), wanted_masks(wanted)
    count, numbers = plan.options.draws, draws.to_numpy()
    tally, parts = Tally.of(first(plans), first(queries), first(totals) * (count or 1)), []
    for run in np.split(np.arange(len(table)), np.flatnonzero(np.diff(numbers)) + 1):
        draw = int(numbers[run[0]]) if count else None
        steps = fill_table(plan, table.slice(run[0], len(run)), masks[run], draw, twins.to_numpy()[run])
        parts.append(as_cells(plan, tally.run(steps, len(run))))
    return pa.concat_arrays(parts)


def fill_entities_udf(
    plans: pa.ChunkedArray, queries: pa.ChunkedArray, totals: pa.ChunkedArray, entities: pa.ChunkedArray
) -> pa.Array:
    """Takes a list of waves for each entity. All fills go back in the first entity's list, since each has its position."""
    plan, waves = _unpack(first(plans)), plain(entities).flatten()
    table, masks, count = to_table(waves.field("cells")), wanted_masks(waves.field("wanted")), plan.options.draws
    tally, parts = Tally.of(first(plans), first(queries), first(totals) * (count or 1)), []
    for draw in range(1, (count or 1) + 1):
        filled = tally.run(fill_table(plan, table, masks, draw if count else None), len(entities))
        rows = np.flatnonzero(np.any([to_mask(each.value.is_valid()) for each in filled.values()], 0))
        cells = as_cells(
            plan, {name: type(each)(*(array.take(rows) for array in each)) for name, each in filled.items()}
        )
        fields = [waves.field("position").take(rows), pa.array(np.full(len(rows), draw)), cells]
        parts.append(pa.StructArray.from_arrays(fields, ["position", "draw", "cells"]))
    fills = pa.concat_arrays(parts)
    return pa.ListArray.from_arrays(np.r_[0, np.full(len(entities), len(fills))].astype(np.int32), fills)
