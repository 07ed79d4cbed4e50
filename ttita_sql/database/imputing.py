"""The functions behind the table form of `ttita_impute`."""

import threading
import time
import uuid
import warnings

import numpy as np
import pyarrow as pa

from ..table.values import to_mask
from .batches import CELL, MOST_BATCH_CELLS, as_cells, fill_rows
from .impute_query import impute_query
from .plan import Plan
from .progress import ProgressBar
from .rows import first, to_table
from .sessions import Call, find_session

FILL = pa.struct({"position": pa.int64(), "draw": pa.int64(), "cells": pa.list_(CELL)})
NO_FILLS = pa.array([], FILL)
# DuckDB sends at most 2,048 rows a call, too few to pay for a model's start-up. So rows wait for a batch, which grows
# while it is quick: a query can only be interrupted between batches.
FIRST_BATCH_ROWS = 2_048
QUICK_SECONDS = 0.4


class Run:
    """One call of the table form. It takes rows from any of DuckDB's threads, in any order."""

    def __init__(self, plan: Plan, total: int) -> None:
        self.plan, self.parts, self.total = plan, plan.parts(), total
        self.waiting: list[pa.Array] = []
        self.arrived = self.taken = self.done = 0
        self.batch_rows = self.release_at = FIRST_BATCH_ROWS
        self.lock, self.bar = threading.Lock(), ProgressBar()

    def add(self, rows: pa.ChunkedArray) -> pa.Array:
        """The fills that are ready now, of these rows or of earlier ones. The last row to come brings out the rest."""
        with self.lock:
            self.waiting += rows.chunks
            self.arrived += len(rows)
            if self.arrived < min(self.total, self.taken + self.release_at):
                return NO_FILLS
            ready = self._take_whole_bundles()
        draws = ready["__ttita_draw"].to_numpy()
        numbers = np.unique(draws)
        fills = [self._fill(ready.filter(draws == each) if len(numbers) > 1 else ready, int(each)) for each in numbers]
        return pa.concat_arrays([NO_FILLS, *fills])

    def _take_whole_bundles(self) -> pa.Table:
        structs = pa.chunked_array(self.waiting)
        rows = to_table(structs)
        self.waiting = []
        if self.plan.series and self.arrived < self.total:
            bundles = rows["bundle"].to_numpy() * (self.plan.options.draws or 1) + rows["__ttita_draw"].to_numpy()
            _, places, counts = np.unique(bundles, return_inverse=True, return_counts=True)
            is_whole = counts[places] == rows["size"].to_numpy()
            rows, self.waiting = rows.filter(is_whole), structs.filter(~is_whole).chunks
        self.taken += len(rows)
        self.release_at = max(self.batch_rows, 2 * (self.arrived - self.taken))  # a long series is checked seldom
        return rows

    def _fill(self, rows: pa.Table, draw: int) -> pa.Array:
        started = time.monotonic()
        steps = fill_rows(self.plan, self.parts, rows, draw if self.plan.options.draws else None)
        filled = self.bar.follow(steps, "Imputing", lambda share: (self.done + share * len(rows)) / self.total)
        with self.lock:
            self.done += len(rows)
            if time.monotonic() - started < QUICK_SECONDS and len(rows) >= self.batch_rows:
                self.batch_rows = max(FIRST_BATCH_ROWS, min(2 * len(rows), MOST_BATCH_CELLS // len(self.plan.columns)))
            if self.done >= self.total:
                self.bar.close()
        has_fill = np.flatnonzero(np.any([to_mask(each.value.is_valid()) for each in filled.values()], axis=0))
        fields = [
            rows["position"].take(has_fill).combine_chunks(),
            pa.array(np.full(len(has_fill), draw, np.int64)),
            as_cells(self.plan, filled, has_fill),
        ]
        return pa.StructArray.from_arrays(fields, FILL.names)


def query_udf(calls: pa.ChunkedArray) -> pa.Array:
    return pa.array([impute_query(Plan.make(Call.parse(first(calls))))])


def begin_udf(
    plans: pa.ChunkedArray, queries: pa.ChunkedArray, totals: pa.ChunkedArray, new_gaps: pa.ChunkedArray
) -> pa.Array:
    plan = Plan.unpack(first(plans))
    warn_of_new_gaps(plan, dict(zip(plan.once_complete, first(new_gaps), strict=False)))
    run_id = f"{plan.call.connection}:{uuid.uuid4().hex}"
    if total := first(totals):
        find_session(plan.call.connection).enter(first(queries))[run_id] = Run(plan, total)
    return pa.array([run_id])


def fill_rows_udf(run_ids: pa.ChunkedArray, rows: pa.ChunkedArray) -> pa.Array:
    """All fills go back in the first row's list, since each has its position."""
    run_id = first(run_ids)
    fills = find_session(int(run_id.split(":")[0])).jobs[run_id].add(rows)
    offsets = np.full(len(rows) + 1, len(fills), np.int32)
    offsets[0] = 0
    return pa.ListArray.from_arrays(offsets, fills)


def warn_of_new_gaps(plan: Plan, counts: dict[str, int]) -> None:
    if named := ", ".join(f"{name!r} ({count:,})" for name, count in counts.items() if count):
        warnings.warn(
            f"Gaps are left in {named}, which had none when model {plan.model!r} was trained. Train it again to fill them.",
            stacklevel=1,
        )
