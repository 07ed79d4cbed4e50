"""Keeps NumPy's linear algebra on the thread that calls it, while this package works."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_lock = threading.Lock()
_users = 0
_limit = ExitStack()


@cache
def _blas() -> Any:
    """Looked up once, since finding the loaded libraries takes longer than a small fill."""
    import numpy  # noqa: F401  It loads the library.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Our matrices are small and several are worked on side by side, so a library's own threads would only spin.

    The setting belongs to the whole process. It is given back when the last of our threads leaves.
    """
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_blas().limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
