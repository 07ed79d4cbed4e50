"""Speeds up the scalar form where gaps are rare.

DuckDB hands over a few gaps at a time, and a model takes about as long for twenty rows as for a thousand. But such a
query mostly scans the table that its model is named after. So that table's next gaps are filled in one batch, and kept
by their rows' cells. A fill depends on nothing else, so a wrong guess costs a bounded amount of time and no more.
"""

import threading
from itertools import islice

import duckdb
import pyarrow as pa

from ..errors import TtitaError
from ..steps import Steps
from ..table.values import as_text, plain
from .batches import fill_lone_rows
from .names import name_parts, quote
from .plan import Plan

FIRST_ROWS = 512  # are read on trust
ROWS_PER_HIT = 4  # and this many more for each that the query then asks for
FEWEST_ROWS, MOST_ROWS = 256, 2_048  # of one batch
MOST_KEPT = 100_000
Key = tuple[str | None, ...]


class ReadAhead:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.lock = plan, threading.Lock()
        self.fills: dict[Key, str | None] = {}
        self.hits = self.rows_read = 0
        self.last_rowid, self.is_over = -1, False

    def find(self, cells: pa.Table) -> Steps[dict[int, str | None]]:
        """The fills of those rows that were read ahead, by their places."""
        keys = _keys(cells)
        with self.lock:
            allowed = min(MOST_ROWS, FIRST_ROWS + ROWS_PER_HIT * self.hits - self.rows_read)
            if allowed >= FEWEST_ROWS and not self.is_over and any(key not in self.fills for key in keys):
                try:
                    yield from self._read(allowed, cells.schema)
                except (duckdb.Error, pa.ArrowException, TtitaError):  # no such table, or not one like the query's
                    self.is_over = True
            found = {place: self.fills[key] for place, key in enumerate(keys) if key in self.fills}
            self.hits += len(found)
        return found

    def _read(self, count: int, schema: pa.Schema) -> Steps[None]:
        plan, (target,) = self.plan, self.plan.targets
        *place, name = name_parts(plan.model)
        with plan.call.cursor() as cursor:  # only a table has a rowid, so no view is ever run on a guess
            rows = cursor.sql(f"""
                SELECT rowid::BIGINT, {", ".join(map(quote, plan.columns))}
                FROM {quote(plan.call.database, *(place or ["main"]), name)}
                WHERE rowid > {self.last_rowid} AND {target.is_gap(quote(target.name))} LIMIT {count}""").to_arrow_table()
        self.rows_read, self.is_over = self.rows_read + len(rows), len(rows) < count
        if not len(rows):
            return
        self.last_rowid = int(rows[0].to_numpy().max())
        cells = pa.table([plain(column) for column in rows.columns[1:]], schema.names).cast(schema)
        fills = yield from fill_lone_rows(plan, plan.parts(), cells)
        self.fills.update(zip(_keys(cells), fills.to_pylist(), strict=True))
        for oldest in list(islice(self.fills, max(0, len(self.fills) - MOST_KEPT))):
            del self.fills[oldest]


def _keys(cells: pa.Table) -> list[Key]:
    return list(zip(*(as_text(plain(column)).to_pylist() for column in cells.columns), strict=True))
