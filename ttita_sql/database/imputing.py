"""The functions behind the table form of `ttita_impute`."""

import itertools
import threading
import time
import warnings
import weakref

import numpy as np
import pyarrow as pa

from ..errors import TtitaError
from ..table.values import to_mask
from .batches import MOST_BATCH_CELLS, as_structs, fill_rows, fill_type
from .held_fills import HeldFills
from .impute_query import impute_query
from .plan import Plan
from .progress import ProgressBar
from .rows import first, to_table
from .sessions import Call, find_session

# DuckDB sends at most 2,048 rows a call, too few to pay for a model's start-up. So rows wait for a batch, which grows
# while it is quick: a query can only be interrupted between batches.
FIRST_BATCH_ROWS = 2_048
QUICK_SECONDS = 0.4
_run_numbers = itertools.count()
_runs: "weakref.WeakValueDictionary[int, Run]" = weakref.WeakValueDictionary()  # their sessions keep them alive


class Run:
    """One call of the table form. It takes rows from any of DuckDB's threads, in any order."""

    def __init__(self, plan: Plan, total: int, result_rows: int, unread: set["Run"]) -> None:
        """`total` rows will be sent. The run stays among its session's `unread` until all `result_rows` are served."""
        self.plan, self.parts, self.total = plan, plan.parts(), total
        self.waiting: list[pa.Array] = []
        self.arrived = self.taken = self.done = 0
        self.batch_rows = self.release_at = FIRST_BATCH_ROWS
        self.lock, self.bar = threading.Lock(), ProgressBar()
        self.held = HeldFills(fill_type(plan), len(plan.targets))
        self.unserved, self.unread = result_rows, unread
        unread.add(self)

    def add(self, rows: pa.ChunkedArray) -> None:
        """Fills the rows that have waited, once they make a batch or the last row has come."""
        with self.lock:
            self.waiting += rows.chunks
            self.arrived += len(rows)
            if self.arrived < min(self.total, self.taken + self.release_at):
                return
            ready = self._take_whole_bundles()
        draws = ready["__ttita_draw"].to_numpy()
        numbers = np.unique(draws)
        for each in numbers:
            self._fill(ready.filter(draws == each) if len(numbers) > 1 else ready, int(each))

    def serve(self, rows: np.ndarray) -> pa.Array:
        self.unserved -= len(rows)
        if self.unserved <= 0:
            self.unread.discard(self)
        return self.held.of_rows(rows)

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

    def _fill(self, rows: pa.Table, draw: int) -> None:
        started = time.monotonic()
        steps = fill_rows(self.plan, self.parts, rows, draw if self.plan.options.draws else None)
        filled = self.bar.follow(steps, "Imputing", lambda share: (self.done + share * len(rows)) / self.total)
        with self.lock:
            self.done += len(rows)
            if time.monotonic() - started < QUICK_SECONDS and len(rows) >= self.batch_rows:
                self.batch_rows = max(FIRST_BATCH_ROWS, min(2 * len(rows), MOST_BATCH_CELLS // len(self.plan.columns)))
            if self.done >= self.total:
                self.bar.close()
        numbers = rows["result_row"].to_numpy()
        for i, target in enumerate(self.plan.targets):
            has_fill = np.flatnonzero(to_mask(filled[target.name].value.is_valid()))
            self.held.add(numbers[has_fill], i, as_structs(self.plan, target, filled[target.name], has_fill))


def query_udf(calls: pa.ChunkedArray) -> pa.Array:
    return pa.array([impute_query(Plan.make(Call.parse(first(calls))))])


def number_run_udf(rows: pa.ChunkedArray) -> pa.Array:
    """Tells apart the calls of the table form in one query. Every row carries it, so it has only four bytes."""
    return pa.repeat(pa.scalar(next(_run_numbers) % 2**31, pa.int32()), len(rows))


def begin_udf(
    plans: pa.ChunkedArray, queries: pa.ChunkedArray, counts: pa.ChunkedArray, new_gaps: pa.ChunkedArray
) -> pa.Array:
    plan, (number, source_rows, sent_rows) = Plan.unpack(first(plans)), first(counts)
    warn_of_new_gaps(plan, dict(zip(plan.once_complete, first(new_gaps), strict=False)))
    if sent_rows:
        session, copies = find_session(plan.call.connection), plan.options.draws or 1
        jobs = session.enter(first(queries))
        jobs[f"run {number}"] = _runs[number] = Run(plan, sent_rows * copies, source_rows * copies, session.unread)
    return pa.array([number], pa.int32())


def fill_rows_udf(numbers: pa.ChunkedArray, rows: pa.ChunkedArray) -> pa.Array:
    _find_run(numbers).add(rows)
    return pa.nulls(len(rows), pa.bool_())


def fills_udf(numbers: pa.ChunkedArray, rows: pa.ChunkedArray) -> pa.Array:
    return _find_run(numbers).serve(rows.to_numpy())


def _find_run(numbers: pa.ChunkedArray) -> Run:
    if (run := _runs.get(first(numbers))) is None:
        raise TtitaError("The fills of this query are gone. Keep its connection until every row has been fetched.")
    return run


def warn_of_new_gaps(plan: Plan, counts: dict[str, int]) -> None:
    if named := ", ".join(f"{name!r} ({count:,})" for name, count in counts.items() if count):
        warnings.warn(
            f"Gaps are left in {named}, which had none when model {plan.model!r} was trained. Train it again to fill them.",
            stacklevel=1,
        )
