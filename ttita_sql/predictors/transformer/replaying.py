"""Records the kernels of a training step as a CUDA graph, which starts them many times faster than Python can."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from .devices import replays_steps

Result = TypeVar("Result")
_recording = threading.Lock()  # a process can record only one graph at a time


class Recording(NamedTuple):
    """A graph reads and writes the same tensors at every replay."""

    graph: "torch.cuda.CUDAGraph"
    inputs: list[Tensor]
    result: Any


def replayed(function: Callable[..., Result], device: torch.device) -> Callable[..., Result]:
    """The same function, whose result is valid only until its next call.

    It may not wait for the device, and whatever varies between calls must be among its arguments.
    """
    if not replays_steps(device):
        return function
    recordings: dict[Hashable, Recording | None] = {}
    pool = torch.cuda.graph_pool_handle()

    def call(*arguments: Any) -> Result:
        leaves = tree_leaves(arguments)
        shapes = tuple(leaf.shape if isinstance(leaf, Tensor) else leaf for leaf in leaves)
        if shapes not in recordings:  # the libraries prepare for a new shape in ways that cannot be recorded
            recordings[shapes] = None
            with _on_recording_stream(device):
                return function(*arguments)
        recording = recordings[shapes] = recordings[shapes] or _record(function, arguments, pool, device)
        torch._foreach_copy_(recording.inputs, _tensors(arguments))
        recording.graph.replay()
        return recording.result

    return call


def _record(function: Callable[..., Any], arguments: tuple, pool: Any, device: torch.device) -> Recording:
    graph, own_arguments = torch.cuda.CUDAGraph(), tree_map_only(Tensor, Tensor.clone, arguments)
    for leaf in tree_leaves(arguments):
        if isinstance(leaf, torch.Generator):
            graph.register_generator_state(leaf)
    # `torch.cuda.graph` would empty the allocator's cache each time.
    with _on_recording_stream(device):
        graph.capture_begin(pool, capture_error_mode="thread_local")  # other threads may go on filling
        try:
            result = function(*own_arguments)
        finally:
            graph.capture_end()
    return Recording(graph, _tensors(own_arguments), result)


def _tensors(arguments: tuple) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, Tensor)]


@contextmanager
def _on_recording_stream(device: torch.device) -> Iterator[None]:
    """The default stream cannot be recorded. The work keeps its place in that stream's order."""
    usual, own = torch.cuda.current_stream(device), _recording_stream(device)
    with _recording:
        own.wait_stream(usual)
        with torch.cuda.stream(own):
            yield
        usual.wait_stream(own)


@cache
def _recording_stream(device: torch.device) -> "torch.cuda.Stream":
    return torch.cuda.Stream(device)
