"""Lets a job notice Ctrl-C. DuckDB 1.5 and 2.0 take it in the caller, but then wait for a job on a worker thread.

So a SIGINT handler of ours stands in front of the caller's, for as long as the query runs.
"""

import ctypes
import inspect
import signal
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

import pyarrow as pa

WATCH_SECONDS = 0.02
Instruction = tuple[int, int]  # a frame's id and its place in its code


class Listener:
    """Counts one Ctrl-C, then steps aside for the handler that was there before."""

    heard = 0

    def __init__(self, previous: Callable[[int, FrameType | None], Any]) -> None:
        self.previous, self.jobs, self.is_done = previous, 0, False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        Listener.heard += 1
        self.release()
        self.previous(number, frame)

    def release(self) -> None:
        """Only the main thread may set a handler, so another leaves it a call to make when it next runs Python."""
        self.is_done = True
        if threading.current_thread() is threading.main_thread():
            _restore()
        else:
            ctypes.pythonapi.Py_AddPendingCall(_RESTORE, None)

    def watch(self, statement: Instruction) -> None:
        """Releases the handler after a query whose job never ends, as under EXPLAIN or when the source fails."""
        while not self.is_done:
            time.sleep(WATCH_SECONDS)
            if not self.is_done and statement not in _main_thread_stack():
                self.release()


def _restore(_: object = None) -> int:
    if isinstance(listener := signal.getsignal(signal.SIGINT), Listener) and listener.is_done:
        signal.signal(signal.SIGINT, listener.previous)
    return 0


_RESTORE = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(_restore)


def _main_thread_stack() -> list[Instruction]:
    """Innermost first. The main thread runs on meanwhile, and a generator that yields loses its caller, so that is read again."""
    while True:
        frame, stack, is_cut_short = sys._current_frames().get(threading.main_thread().ident or 0), [], False
        while frame:
            stack.append((id(frame), frame.f_lasti))
            is_cut_short, frame = bool(frame.f_code.co_flags & inspect.CO_GENERATOR), frame.f_back
        if not is_cut_short:
            return stack


def listen_udf(constant: pa.ChunkedArray) -> pa.Array:
    """Whether Ctrl-C is meant for this query. DuckDB folds the call while planning, on the caller's own thread."""
    needed = threading.current_thread() is threading.main_thread()
    if needed and callable(handler := signal.getsignal(signal.SIGINT)):
        _, _, _, statement, *_ = _main_thread_stack()  # below this function, its entry point and the stack's reader
        if not (isinstance(handler, Listener) and not handler.is_done):
            handler = Listener(handler.previous if isinstance(handler, Listener) else handler)
            signal.signal(signal.SIGINT, handler)
            threading.Thread(target=handler.watch, args=[statement], name="ttita-sigint", daemon=True).start()
        handler.jobs += 1
    return pa.repeat(needed, len(constant))


def stop_listening() -> None:
    """One job has ended. The last of a query's jobs gives the caller's handler back."""
    if isinstance(listener := signal.getsignal(signal.SIGINT), Listener):
        listener.jobs -= 1
        if listener.jobs <= 0:
            listener.release()
