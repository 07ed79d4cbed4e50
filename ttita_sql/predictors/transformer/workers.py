"""The threads that run the network: side by side on a CPU, and in smaller pieces when a GPU runs out of memory."""

import operator
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from ...steps import Steps
from .devices import is_out_of_memory

MAX_WORKERS = 4  # more would only wait for the interpreter's lock
CPU_SHARDS = 2  # of a training batch. Fixed, so that the number of cores does not change the rows of a step.
_starting = threading.Lock()
_using_mps = threading.RLock()


class Pool(NamedTuple):
    executor: ThreadPoolExecutor
    size: int


def _pool(most_workers: int) -> Pool:
    with _starting:
        threads = torch.get_num_threads()
        return _start_pool(threads, min(threads, most_workers), os.getpid())  # threads do not survive a fork


@cache
def _start_pool(threads: int, size: int, process_id: int) -> Pool:
    """These operations are too small to split well among cores, so each worker gets its share of them instead."""
    # Once glibc has freed a block this large it keeps smaller ones for reuse, instead of faulting them in at each step.
    np.empty(31 * 2**20, np.uint8)
    executor, ready = ThreadPoolExecutor(size, thread_name_prefix="ttita-batch"), threading.Barrier(size)

    def take_share(_: int) -> None:
        torch.get_num_threads()  # a thread's first use would otherwise undo the next line
        torch.set_num_threads(threads // size)
        ready.wait()

    list(executor.map(take_share, range(size)))
    torch.set_num_threads(threads)  # the calls above also changed the default for new threads
    return Pool(executor, size)


def exclusively[Result](steps: Steps[Result], device: str) -> Steps[Result]:
    """Keeps other threads off an MPS device during each step, since two that use it at once can abort the process."""
    if device != "mps":
        return (yield from steps)
    while True:
        with _using_mps:
            try:
                progress = next(steps)
            except StopIteration as finished:
                return finished.value
        yield progress


def shard_count(device: torch.device) -> int:
    return CPU_SHARDS if device.type == "cpu" else 1


def side_by_side[Result](tasks: Sequence[Callable[[], Result]], device: torch.device) -> Iterator[Result]:
    """Starts the parts of a training step. The caller is free until it asks for their results."""
    if device.type == "mps":  # see `exclusively`
        return iter([task() for task in tasks])
    return _pool(shard_count(device)).executor.map(operator.call, tasks)


def run_batches[Result](
    work: Callable[[np.ndarray], Result], batches: list[np.ndarray], device: torch.device
) -> Iterator[Result]:
    """Results in the order of the batches' rows. `work` enters PyTorch's modes itself, as they are per thread."""
    if device.type == "mps":  # see `exclusively`
        for batch in batches:
            yield from _within_memory(work, batch)
        return
    pool = _pool(MAX_WORKERS if device.type == "cpu" else 1)
    running: deque[Future[list[Result]]] = deque()
    for batch in batches:
        running.append(pool.executor.submit(_within_memory, work, batch))
        if len(running) > pool.size:
            yield from running.popleft().result()
    for future in running:
        yield from future.result()


def _within_memory[Result](work: Callable[[np.ndarray], Result], batch: np.ndarray) -> list[Result]:
    try:
        return [work(batch)]
    except RuntimeError as error:
        if len(batch) == 1 or not is_out_of_memory(error):
            raise
    # Outside the handler, whose traceback holds the failed attempt's tensors.
    return [result for half in np.array_split(batch, 2) for result in _within_memory(work, half)]
