"""A progress bar for long work, in terminals and notebooks only."""

import sys

from tqdm import tqdm

from ..steps import Progress

QUIET_SECONDS = 1.5


class ProgressBar:
    def __init__(self) -> None:
        watched = (
            "ipykernel" in sys.modules or "marimo" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        )
        layout = "{desc} {percentage:3.0f}%|{bar:30}| {elapsed}<{remaining}"
        self.bar = tqdm(
            total=1, disable=not watched, delay=QUIET_SECONDS, leave=False, miniters=0, smoothing=0, bar_format=layout
        )

    def show(self, progress: Progress) -> None:
        self.bar.set_description_str(progress.label, refresh=False)
        self.bar.update(max(0, min(1, progress.share) - self.bar.n))

    def close(self) -> None:
        self.bar.close()
