"""Speeds up the scalar form where gaps are rare.

DuckDB hands over a few gaps at a time, and a model takes about as long for twenty rows as for a thousand. But such a
query mostly scans a stored table, which its first gaps give away. So that table's next gaps are filled in one batch,
and kept by their rows' cells. A fill depends on nothing else, so a wrong guess costs a bounded amount of time and no more.
"""

import threading
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from ..errors import TtitaError
from ..steps import Steps
from ..table.values import as_text, plain
from .batches import fill_lone_rows
from .names import name_parts, quote
from .plan import Plan
from .registry import Registry

CALLS_BEFORE_READING = 8  # so that a query for a few rows does no more work than they need
FIRST_ROWS = 512  # are filled on trust
ROWS_PER_HIT = 4  # and this many more for each that the query then asks for
FEWEST_ROWS, MOST_ROWS = 256, 2_048  # of one batch
MOST_KEPT = 100_000
MOST_CANDIDATES = 8
SEARCHED_ROWS = 2**24  # for the first gaps of a table, unless the model is named after it
TELLING_GAPS = 32  # a table is taken for the query's once a quarter of this many of its first gaps have been asked for
UNREADABLE = (duckdb.Error, pa.ArrowException, TtitaError)  # a table is gone, or is not one like the query's
Key = tuple[str | None, ...]


class Candidate(NamedTuple):
    """A table that the query may be scanning, with its first gaps."""

    name: str
    rowids: np.ndarray
    keys: list[Key]


class ReadAhead:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.lock = plan, threading.Lock()
        self.fills: dict[Key, str | None] = {}
        self.calls = self.hits = self.rows_read = 0
        self.asked: set[Key] = set()  # until the table is known
        self.candidates: list[Candidate] = []
        self.table: str | None = None
        self.last_rowid, self.is_over = -1, False

    def find(self, cells: pa.Table) -> Steps[dict[int, str | None]]:
        """The fills of those rows that were read ahead, by their places."""
        if self.is_over and not self.fills:
            return {}
        keys = _keys(cells)
        with self.lock:
            if self.table is None and not self.is_over:
                self._look_for_table(keys, cells.schema)
            allowed = min(MOST_ROWS, FIRST_ROWS + ROWS_PER_HIT * self.hits - self.rows_read)
            if (
                self.table
                and allowed >= FEWEST_ROWS
                and not self.is_over
                and any(key not in self.fills for key in keys)
            ):
                try:
                    yield from self._fill_next(self.table, allowed, cells.schema)
                except UNREADABLE:
                    self.is_over = True
            found = {place: self.fills[key] for place, key in enumerate(keys) if key in self.fills}
            self.hits += len(found)
        return found

    def _look_for_table(self, keys: list[Key], schema: pa.Schema) -> None:
        self.calls += 1
        if self.calls > CALLS_BEFORE_READING:
            self.candidates = self.candidates or self._list_candidates(schema)
            for candidate in self.candidates:
                if 4 * sum(key in self.asked for key in candidate.keys[:TELLING_GAPS]) >= TELLING_GAPS:
                    answered = sum(key in self.asked for key in candidate.keys)
                    self.table, self.last_rowid = candidate.name, int(candidate.rowids[answered - 1])
                    return
            self.is_over = not self.candidates or len(self.asked) > MOST_KEPT
        self.asked.update(keys)

    def _list_candidates(self, schema: pa.Schema) -> list[Candidate]:
        """The largest first, since a sample that a model was trained on may begin as its table does.

        Only tables of the current database are listed, so no view is run and no server is asked on a guess.
        """
        plan = self.plan
        tables = Registry(plan.call).read(
            """FROM (
                   SELECT schema_name, table_name, lower(table_name) = lower(?) AS is_namesake, estimated_size
                   FROM duckdb_tables()
                   WHERE database_name = ? AND list_bool_and([contains(lower(sql), lower(name)) FOR name IN ?])
                   ORDER BY is_namesake DESC, estimated_size DESC LIMIT ?
               ) ORDER BY estimated_size DESC""",
            name_parts(plan.model)[-1],
            plan.call.database,
            [name.replace('"', '""') for name in plan.columns],
            MOST_CANDIDATES,
        )
        candidates = []
        for schema_name, table_name, is_namesake, _ in tables:
            name, within = quote(plan.call.database, schema_name, table_name), f"rowid < {SEARCHED_ROWS}"
            with suppress(*UNREADABLE):
                rowids, cells = self._read(name, "true" if is_namesake else within, MOST_ROWS, schema)
                candidates.append(Candidate(name, rowids, _keys(cells)))
        return candidates

    def _fill_next(self, table: str, count: int, schema: pa.Schema) -> Steps[None]:
        rowids, cells = self._read(table, f"rowid > {self.last_rowid}", count, schema)
        self.rows_read, self.is_over = self.rows_read + len(cells), len(cells) < count
        if not len(cells):
            return
        self.last_rowid = int(rowids.max())
        fills = yield from fill_lone_rows(self.plan, self.plan.parts(), cells)
        self.fills.update(zip(_keys(cells), fills.to_pylist(), strict=True))
        for oldest in list(islice(self.fills, max(0, len(self.fills) - MOST_KEPT))):
            del self.fills[oldest]

    def _read(self, table: str, condition: str, count: int, schema: pa.Schema) -> tuple[np.ndarray, pa.Table]:
        """The rowids and the cells of the first rows that have a gap and meet the condition."""
        plan, (target,) = self.plan, self.plan.targets
        with plan.call.cursor() as cursor:
            rows = cursor.sql(f"""
                SELECT rowid::BIGINT, {", ".join(map(quote, plan.columns))} FROM {table}
                WHERE {condition} AND {target.is_gap(quote(target.name))} LIMIT {count}""").to_arrow_table()
        return rows[0].to_numpy(), pa.table([plain(column) for column in rows.columns[1:]], schema.names).cast(schema)


def _keys(cells: pa.Table) -> list[Key]:
    return list(zip(*(as_text(plain(column)).to_pylist() for column in cells.columns), strict=True))
