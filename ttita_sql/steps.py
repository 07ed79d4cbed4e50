"""Long work is a generator of progress reports. A caller stops it by not asking for the next one."""

import os
import time
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

Result = TypeVar("Result")


class Progress(NamedTuple):
    label: str
    share: float


Steps = Generator[Progress, None, Result]

# DuckDB calls from any of its threads, the caller's included. A thread of its own keeps a training clear of the
# caller's PyTorch modes, and of a new OpenMP team for each of those threads.
_compute_threads: dict[int, ThreadPoolExecutor] = {}  # by process id, since threads do not survive a fork


def advance(steps: Steps[Result], seconds: float) -> Progress:
    """Runs for about this long. Raises StopIteration, with the result, at the end."""
    deadline = time.monotonic() + seconds
    while True:
        progress = next(steps)
        if time.monotonic() >= deadline:
            return progress


def on_compute_thread(steps: Steps[Result]) -> Steps[Result]:
    """The same work in short slices, so that several jobs take turns."""
    thread = _compute_threads.setdefault(os.getpid(), ThreadPoolExecutor(1, thread_name_prefix="ttita"))
    try:
        while True:
            yield thread.submit(advance, steps, 0.1).result()
    except StopIteration as stop:
        result: Result = stop.value
        return result


def part_of(steps: Steps[Result], label: str, start: float, end: float) -> Steps[Result]:
    """The same work, reported as a stretch of a longer job."""
    try:
        while True:
            yield Progress(label, start + (end - start) * next(steps).share)
    except StopIteration as stop:
        result: Result = stop.value
        return result


def finish(steps: Steps[Result]) -> Result:
    try:
        while True:
            next(steps)
    except StopIteration as stop:
        result: Result = stop.value
        return result
