"""Runs batches side by side on a CPU, and in smaller pieces when a GPU runs out of memory."""

import operator
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np
import torch

Result = TypeVar("Result")
MAX_WORKERS = 4  # more would only wait for the interpreter's lock
CPU_SHARDS = 2  # of a training batch. Fixed, so that the number of cores does not change what a model learns from.


@cache
def _pool(threads: int, count: int, process_id: int) -> ThreadPoolExecutor:
    """These operations are too small to split well among cores, so each worker gets its share of them instead."""
    pool, ready = ThreadPoolExecutor(count, thread_name_prefix="ttita-batch"), threading.Barrier(count)

    def take_share(_: int) -> None:
        torch.get_num_threads()  # a thread's first use would otherwise undo the next line
        torch.set_num_threads(threads // count)
        ready.wait()

    list(pool.map(take_share, range(count)))
    torch.set_num_threads(threads)  # the calls above also changed the default for new threads
    return pool


def shard_count(device: torch.device) -> int:
    return CPU_SHARDS if device.type == "cpu" else 1


def side_by_side(tasks: Sequence[Callable[[], Result]], device: torch.device) -> Iterator[Result]:
    """Starts the parts of a training step at once on a CPU. Elsewhere each runs when its result is asked for."""
    if device.type != "cpu":
        return (task() for task in tasks)
    threads = torch.get_num_threads()
    return _pool(threads, min(threads, CPU_SHARDS), os.getpid()).map(operator.call, tasks)


def run_batches(
    work: Callable[[np.ndarray], Result], batches: list[np.ndarray], device: torch.device
) -> Iterator[Result]:
    """Results in the order of the batches' rows. `work` enters PyTorch's modes itself, as they are per thread."""
    if device.type != "cpu":
        for batch in batches:
            yield from _within_memory(work, batch)
        return
    count = min(torch.get_num_threads(), MAX_WORKERS)
    pool = _pool(torch.get_num_threads(), count, os.getpid())
    running: deque[Future[Result]] = deque()
    for batch in batches:
        running.append(pool.submit(work, batch))
        if len(running) > count:
            yield running.popleft().result()
    for future in running:
        yield future.result()


def _within_memory(work: Callable[[np.ndarray], Result], batch: np.ndarray) -> list[Result]:
    try:
        return [work(batch)]
    except torch.OutOfMemoryError:
        if len(batch) == 1:
            raise
    # Outside the handler, whose traceback holds the failed attempt's tensors.
    return [result for half in np.array_split(batch, 2) for result in _within_memory(work, half)]
