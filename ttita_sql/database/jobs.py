"""Functions that take rows in, work for a while and return a small table.

A query opens a job, feeds it and advances it until it has a result. If the query stops, so does the job.
"""

import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import pyarrow as pa

from ..imputer.steps import Steps
from .progress import ProgressBar
from .rows import first, to_table
from .sessions import Call, find_session

# Each is a generator function of that name in its module, imported when it is first called.
HANDLERS = {
    "missing": "inspecting",
    "evaluate": "inspecting",
    "importance": "inspecting",
    "train": "managing",
    "models": "managing",
    "drop": "managing",
    "materialize": "views",
}
Rows = list[dict[str, Any]]


@dataclass
class Source:
    sql_types: dict[str, str]
    chunks: list[pa.Table] = field(default_factory=list)

    def table(self) -> pa.Table:
        """The rows fed so far. The source lets go of them, so that they are not held twice."""
        chunks, self.chunks = self.chunks, []
        return (
            pa.concat_tables(chunks)
            if chunks
            else pa.table({name: pa.nulls(0, pa.string()) for name in self.sql_types})
        )


@dataclass
class Job:
    source: Source
    steps: Steps[Rows]
    bar: ProgressBar | None = None


def _jobs(job_id: str) -> dict[str, Job]:
    return find_session(int(job_id.split(":")[0])).jobs


def open_udf(calls: pa.ChunkedArray, queries: pa.ChunkedArray, sql_types: pa.ChunkedArray) -> pa.Array:
    call, query, source = Call.parse(first(calls)), first(queries), Source(json.loads(first(sql_types)))
    job_id = f"{call.connection}:{uuid.uuid4().hex}"
    jobs = find_session(call.connection).enter(query)
    handler: Callable[[Call, Source], Steps[Rows]] = getattr(
        import_module(f".{HANDLERS[call.name]}", __package__), call.name
    )
    jobs[job_id] = Job(source, handler(call, source))
    return pa.array([job_id])


def feed_udf(job_ids: pa.ChunkedArray, rows: pa.ChunkedArray) -> pa.Array:
    job_id = first(job_ids)
    _jobs(job_id)[job_id].source.chunks.append(to_table(rows))
    return pa.nulls(len(rows), pa.bool_())


def advance_udf(job_ids: pa.ChunkedArray) -> pa.Array:
    """NULL while the job has more to do, and then its rows as JSON."""
    job_id = first(job_ids)
    job = _jobs(job_id)[job_id]
    job.bar = job.bar or ProgressBar()
    try:
        # A single step, so that the last one, which stores the result, starts only if the query is still running.
        job.bar.show(next(job.steps))
    except BaseException as stop:
        job.bar.close()
        del _jobs(job_id)[job_id]
        if isinstance(stop, StopIteration):
            return pa.array([json.dumps(stop.value, default=str)])
        raise
    return pa.nulls(1, pa.string())
