"""Hides held-out cells as real gaps would, so that the ordinary road of a fill can be tried on them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..predictors.base import Task
from ..predictors.passes import deal_passes
from ..table.hashing import mix
from ..table.table import Table

MAX_CELLS = 48_000  # over all targets
MIN_CELLS = 200  # of each
MAX_PROBABILITIES = 2**22
MAX_TEXT_BYTES = 80_000
MIN_TEXTS = 100


class Rehearsal(NamedTuple):
    sources: np.ndarray | None  # the row that each of its rows copies, or None if it is the whole series
    hidden: dict[str, np.ndarray]  # masks over its rows
    rows: dict[str, np.ndarray]  # by target, its rows that are asked for

    def stage(self, table: Table) -> Table:
        return (table if self.sources is None else table.take(self.sources)).hiding(self.hidden)

    def originals(self, target: str) -> np.ndarray:
        """Where the asked cells lie in the table that it was made from."""
        return self.rows[target] if self.sources is None else self.sources[self.rows[target]]


def rehearse(task: Task, held_out: np.ndarray) -> list[Rehearsal]:
    """Together they ask for the known cells of every target in the held-out rows, or for a sample of them."""
    asked = {target: rows for target in task.targets if len(rows := _asked_rows(task, target, held_out))}
    if task.table.timeline is not None:
        return [_in_series(task, target, rows, held_out) for target, rows in asked.items()]
    return [in_copies(task, asked)] if asked else []


def _asked_rows(task: Task, target: str, held_out: np.ndarray) -> np.ndarray:
    column, rows = task.columns[target], np.flatnonzero(held_out & task.table.is_known(target))
    limit = max(MIN_CELLS, MAX_CELLS // len(task.targets))
    if column.kind == "text":
        mean_bytes = task.table[target].take(rows).nbytes / max(1, len(rows))
        limit = max(MIN_TEXTS, int(MAX_TEXT_BYTES / (8 + mean_bytes)))
    elif column.labels is not None:
        limit = min(limit, MAX_PROBABILITIES // len(column.labels))
    return np.sort(rows[np.argsort(mix(rows.astype(np.uint64)))][:limit])


def _in_series(task: Task, target: str, rows: np.ndarray, held_out: np.ndarray) -> Rehearsal:
    """A run of held-out rows is hidden whole, even where only some of them are asked for."""
    index = task.series.names if task.series else []
    shared = {name: mask & held_out for name, mask in task.shared_gap_masks(target).items() if name not in index}
    return Rehearsal(None, shared | {target: held_out}, {target: rows})


def in_copies(task: Task, asked: Mapping[str, np.ndarray]) -> Rehearsal:
    dealt, passes = deal_passes(list(asked.values()), len(task.columns))
    copies = np.unique(np.concatenate(dealt))
    places = {target: np.searchsorted(copies, own) for target, own in zip(asked, dealt, strict=True)}
    hidden: dict[str, np.ndarray] = {}
    for target, rows in asked.items():
        lacking = {name: mask[rows] for name, mask in task.shared_gap_masks(target).items()}
        for name, mask in (lacking | {target: np.ones(len(rows), bool)}).items():
            hidden.setdefault(name, np.zeros(len(copies), bool))[places[target][mask]] = True
    return Rehearsal(copies // passes, hidden, places)
