"""A progress bar for long work, in terminals and notebooks only."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from typing import Any

from ..steps import Progress, Steps
from ..threads import one_blas_thread

QUIET_SECONDS = 1.5


class ProgressBar:
    def __init__(self, seconds_passed: float = 0) -> None:
        watched = (
            "ipykernel" in sys.modules or "marimo" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        )
        self.bar = _open_bar(seconds_passed) if watched else None

    def show(self, progress: Progress) -> None:
        if self.bar is not None:
            self.bar.set_description_str(progress.label, refresh=False)
            self.bar.update(max(0, min(1, progress.share) - self.bar.n))

    @one_blas_thread()
    def follow[Result](self, steps: Steps[Result], label: str, overall: Callable[[float], float] = float) -> Result:
        """Runs the steps. `overall` turns their share into that of all the work."""
        share = 0.0
        try:
            while True:
                self.show(Progress(label, overall(share)))
                share = next(steps).share
        except StopIteration as stop:
            result: Result = stop.value
            return result

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


def _open_bar(seconds_passed: float) -> Any:
    layout = "{desc} {percentage:3.0f}%|{bar:30}| {elapsed}<{remaining}"
    delay = max(1e-9, QUIET_SECONDS - seconds_passed)  # never 0, which would draw it before it has a label
    shared = {"total": 1, "leave": False, "miniters": 0, "smoothing": 0, "bar_format": layout}
    return _bar_class()(delay=delay, mininterval=min(0.1, delay), **shared)


@cache
def _bar_class() -> Any:
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[misc]
        def refresh(self, nolock: bool = False, lock_args: object = None) -> None:
            """tqdm's own keeps the lock if Ctrl-C comes while it draws, and the next bar then waits for ever."""
            with nullcontext() if nolock else self.get_lock():
                super().refresh(nolock=True)

    return Bar
