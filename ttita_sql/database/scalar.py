"""The functions behind the scalar form of `ttita_impute`."""

import hashlib
import time
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import TtitaError, require_input
from ..imputer.reading import bind
from ..steps import Steps
from ..table.values import gaps, to_mask
from .batches import fill_lone_rows
from .plan import Plan
from .progress import ProgressBar
from .read_ahead import FEWEST_ROWS, ReadAhead
from .rows import first, to_table
from .sessions import Call, find_session

HAS_CODES = "codes:"  # starts the handle of a plan whose gaps SQL cannot tell by itself; macros.sql looks for it
MOST_PLANS = 4_096
_plans: dict[str, str] = {}  # by handle, since DuckDB copies a constant argument once for every row


class ScalarRun:
    """One use of the scalar form in one query, across the many calls that DuckDB makes of it."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.parts, self.ahead = plan, plan.parts(), ReadAhead(plan)
        (self.target,) = plan.targets
        self.target_column = require_input(self.target.name, plan.columns)
        self.started, self.done = time.monotonic(), 0

    def fill(self, rows: pa.ChunkedArray) -> pa.Array:
        table = to_table(rows)
        columns = {name: bind(table, name) for name in self.plan.columns}
        cells = pa.table(columns)
        # An outer join's unmatched row is not a row to fill.
        is_gap = gaps(self.target.name, columns[self.target_column], self.target.missing_values)
        is_gap &= to_mask(rows.is_valid())
        if not is_gap.any():
            return pa.nulls(len(rows), pa.string())
        # No call knows how many more will come, or that it is the last. So each shows a bar of its own, and the count.
        with closing(ProgressBar(time.monotonic() - self.started)) as bar:
            steps = self._fill_gaps(cells if is_gap.all() else cells.filter(is_gap))
            fills = bar.follow(steps, f"Imputing, {self.done:,} cells so far")
        self.done += len(fills)
        return fills if is_gap.all() else fills.take(pa.array(np.cumsum(is_gap) - 1, mask=~is_gap))

    def _fill_gaps(self, cells: pa.Table) -> Steps[pa.Array]:
        if len(cells) >= FEWEST_ROWS:
            return (yield from fill_lone_rows(self.plan, self.parts, cells))
        fills = yield from self.ahead.find(cells)
        if others := [place for place in range(len(cells)) if place not in fills]:
            texts = yield from fill_lone_rows(self.plan, self.parts, cells.take(others))
            fills.update(zip(others, texts.to_pylist(), strict=True))
        return pa.array([fills[place] for place in range(len(cells))], pa.string())


def plan_udf(calls: pa.ChunkedArray) -> pa.Array:
    if len(pc.unique(calls)) > 1:
        raise TtitaError("The model and options of ttita_impute must be constants, the same for every row.")
    plan = Plan.make(Call.parse(first(calls)))
    if plan.series and plan.series.declared:
        raise TtitaError(
            "A model of a declared panel or series needs the other rows, so use the table form: FROM ttita_impute(source)."
        )
    packed = plan.pack()
    handle = (HAS_CODES if plan.targets[0].missing_values else "") + hashlib.sha256(packed.encode()).hexdigest()[:24]
    _plans.pop(handle, None)
    _plans[handle] = packed
    for oldest in list(_plans)[:-MOST_PLANS]:
        _plans.pop(oldest, None)
    return pa.repeat(handle, len(calls))


def fill_value_udf(
    handles: pa.ChunkedArray, connections: pa.ChunkedArray, queries: pa.ChunkedArray, rows: pa.ChunkedArray
) -> pa.Array:
    handle, runs = first(handles), find_session(first(connections)).enter(first(queries))
    if handle not in runs:
        if handle not in _plans:
            raise TtitaError("This query was prepared too long ago. Prepare it again.")
        runs[handle] = ScalarRun(Plan.unpack(_plans[handle]))
    return runs[handle].fill(rows)
