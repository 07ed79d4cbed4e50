"""Functions that take rows in, work for a while and return a small table.

A query opens a job, feeds it and advances it until it has a result. If the query stops, so does the job.
"""

import json
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import TtitaError, find_name
from ..imputer.reservoir import Reservoir
from ..imputer.settings import MAX_ROWS, Settings
from ..options import FillOptions, TrainOptions
from ..steps import Steps
from ..table.values import gaps, plain
from .history import History
from .interrupts import Listener, stop_listening
from .progress import ProgressBar
from .rows import first, to_table
from .sessions import Call, find_session

# Each is a generator function of that name in its module, imported when it is first called.
HANDLERS = {
    "missing": "inspecting",
    "evaluate": "inspecting",
    "importance": "inspecting",
    "train": "training",
    "rules": "managing",
    "models": "managing",
    "drop": "managing",
    "materialize": "views",
}
Rows = list[dict[str, Any]]


class Source:
    """The rows that a job is fed, from any of DuckDB's threads. It keeps a sample of them, and counts all."""

    def __init__(self, sql_types: dict[str, str], options: TrainOptions) -> None:
        self.sql_types, self.lock = sql_types, threading.Lock()
        self.reservoir = Reservoir(options, max(MAX_ROWS, Settings.of(options).max_rows))
        self.codes = {find_name(name, sql_types): codes for name, codes in options.missing_values.items()}
        self.rows, self.missing = 0, dict.fromkeys(sql_types, 0)

    def add(self, rows: pa.Table, hashes: np.ndarray) -> None:
        counts = {
            name: self._count_gaps(name, column) for name, column in zip(self.sql_types, rows.columns, strict=True)
        }
        with self.lock:
            self.rows += len(rows)
            for name, count in counts.items():
                self.missing[name] += count
            self.reservoir.add(rows, hashes)

    def _count_gaps(self, name: str, column: pa.ChunkedArray) -> int:
        if name in self.codes or pa.types.is_floating(column.type):
            return int(gaps(name, plain(column), self.codes.get(name, ())).sum())
        return int(column.null_count)

    def table(self) -> pa.Table:
        """All the rows, or a sample of a large source."""
        table = self.reservoir.table()
        return pa.table({name: pa.nulls(0, pa.string()) for name in self.sql_types}) if table is None else table


@dataclass
class Job:
    source: Source
    steps: Steps[Rows]
    interrupts: int | None  # how many had been heard when it started, if it listens
    bar: ProgressBar | None = None


def _jobs(job_id: str) -> dict[str, Job]:
    return find_session(int(job_id.split(":")[0])).jobs


def _sampling_options(call: Call) -> TrainOptions:
    """`ttita_importance` samples as its model's training did, so that it finds the rows that were held out."""
    if call.name == "importance":
        asked = FillOptions.parse(call.options())
        newest, _ = History.find(call).resolve(asked.version, asked.target)[-1]
        return TrainOptions.parse(newest.summary["options"])
    return TrainOptions.parse(call.options() if call.name in ("train", "evaluate", "missing") else {})


def open_udf(
    calls: pa.ChunkedArray, queries: pa.ChunkedArray, sql_types: pa.ChunkedArray, listens: pa.ChunkedArray
) -> pa.Array:
    call, query = Call.parse(first(calls)), first(queries)
    try:
        source = Source(json.loads(first(sql_types)), _sampling_options(call))
    except TtitaError:
        if first(listens):
            stop_listening()
        raise
    job_id = f"{call.connection}:{uuid.uuid4().hex}"
    jobs = find_session(call.connection).enter(query)
    handler: Callable[[Call, Source], Steps[Rows]] = getattr(
        import_module(f".{HANDLERS[call.name]}", __package__), call.name
    )
    jobs[job_id] = Job(source, handler(call, source), Listener.heard if first(listens) else None)
    return pa.array([job_id])


def feed_udf(job_ids: pa.ChunkedArray, rows: pa.ChunkedArray, hashes: pa.ChunkedArray) -> pa.Array:
    job_id = first(job_ids)
    _jobs(job_id)[job_id].source.add(to_table(rows), hashes.to_numpy())
    return pa.nulls(len(rows), pa.bool_())


def advance_udf(job_ids: pa.ChunkedArray) -> pa.Array:
    """NULL while the job has more to do, and then its rows as JSON."""
    job_id = first(job_ids)
    job = _jobs(job_id)[job_id]
    job.bar = job.bar or ProgressBar()
    try:
        if job.interrupts not in (None, Listener.heard):
            raise KeyboardInterrupt
        # A single step, so that the last one, which stores the result, starts only if the query is still running.
        job.bar.show(next(job.steps))
    except BaseException as stop:
        job.bar.close()
        del _jobs(job_id)[job_id]
        if job.interrupts is not None:
            stop_listening()
        if isinstance(stop, StopIteration):
            return pa.array([json.dumps(stop.value, default=str)])
        raise
    return pa.nulls(1, pa.string())
