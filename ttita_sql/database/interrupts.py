"""Lets a job notice Ctrl-C. DuckDB 1.5 and 2.0 take it in the caller, but then wait for a job on a worker thread."""

import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

import pyarrow as pa


class Listener:
    """Counts one Ctrl-C, then steps aside for the handler that was there before."""

    heard = 0

    def __init__(self, previous: Callable[[int, FrameType | None], Any]) -> None:
        self.previous = previous

    def __call__(self, number: int, frame: FrameType | None) -> None:
        Listener.heard += 1
        signal.signal(signal.SIGINT, self.previous)
        self.previous(number, frame)


def listen_udf(constant: pa.ChunkedArray) -> pa.Array:
    """Whether Ctrl-C is meant for this query. DuckDB folds the call while planning, on the caller's own thread."""
    needed = threading.current_thread() is threading.main_thread()
    if needed and callable(previous := signal.getsignal(signal.SIGINT)) and not isinstance(previous, Listener):
        signal.signal(signal.SIGINT, Listener(previous))
    return pa.repeat(needed, len(constant))
