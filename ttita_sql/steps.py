"""Long work is a generator of progress reports. A caller stops it by not asking for the next one."""

import os
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

from .threads import one_blas_thread

SLICE_SECONDS = 0.1  # how long work may go on between two chances to stop it
MAX_THREADS = 4  # more would only wait for the interpreter's lock


class Progress(NamedTuple):
    label: str
    share: float


type Steps[Result] = Generator[Progress, None, Result]

# DuckDB calls from any of its threads, the caller's included. A thread of its own keeps a training clear of the
# caller's PyTorch modes, and of a new OpenMP team for each of those threads.
_compute_threads: dict[int, ThreadPoolExecutor] = {}  # by process id, since threads do not survive a fork


@one_blas_thread()
def advance[Result](steps: Steps[Result], seconds: float) -> Progress:
    """Runs for about this long. Raises StopIteration, with the result, at the end."""
    deadline = time.monotonic() + seconds
    while True:
        progress = next(steps)
        if time.monotonic() >= deadline:
            return progress


def on_compute_thread[Result](steps: Steps[Result]) -> Steps[Result]:
    """The same work in short slices, so that several jobs take turns."""
    thread = _compute_threads.setdefault(os.getpid(), ThreadPoolExecutor(1, thread_name_prefix="ttita"))
    try:
        while True:
            yield thread.submit(advance, steps, SLICE_SECONDS).result()
    except StopIteration as stop:
        result: Result = stop.value
        return result


def part_of[Result](steps: Steps[Result], label: str, start: float, end: float) -> Steps[Result]:
    """The same work, reported as a stretch of a longer job."""
    try:
        while True:
            yield Progress(label, start + (end - start) * next(steps).share)
    except StopIteration as stop:
        result: Result = stop.value
        return result


@one_blas_thread()
def finish[Result](steps: Steps[Result]) -> Result:
    try:
        while True:
            next(steps)
    except StopIteration as stop:
        result: Result = stop.value
        return result


def in_turn[Result](label: str, jobs: Sequence[Callable[[], Result]]) -> Steps[list[Result]]:
    results = []
    for job in jobs:
        results.append(job())
        yield Progress(label, len(results) / len(jobs))
    return results


def in_parallel[Result](label: str, jobs: Sequence[Callable[[], Result]]) -> Steps[list[Result]]:
    """The jobs' results in order. If the caller stops asking, those that have not started never do."""
    pool = ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1), thread_name_prefix="ttita-job")
    try:
        futures = [pool.submit(one_blas_thread()(job)) for job in jobs]
        while running := wait(futures, SLICE_SECONDS).not_done:
            yield Progress(label, 1 - len(running) / len(futures))
        return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
