"""How much each column says of each target on its own: a quick guide to which columns are worth reading."""

from collections.abc import Mapping

import numpy as np

from ..table.column import Column
from ..table.table import Table

MAX_ROWS = 3_000
MAX_CELLS = 50_000_000  # rows times columns times targets
ROWS_PER_GROUP = 12
MAX_NUMBER_GROUPS = 16
MAX_LABEL_GROUPS = 256
COMPARED_LABELS = 6


def measure_relevance(
    table: Table, columns: Mapping[str, Column], targets: list[str], training: np.ndarray
) -> dict[str, dict[str, float]]:
    """By target, then by column from the most relevant: the share of variance that lies between the column's groups."""
    readable = [column for column in columns.values() if column.scale is not None or column.labels is not None]
    limit = int(np.clip(MAX_CELLS / max(1, len(readable) * len(targets)), 300, MAX_ROWS))
    groups = {column.name: _groups(table, column, int(training.sum())) for column in readable}
    relevance: dict[str, dict[str, float]] = {}
    for target in targets:
        others = [name for name in groups if name != target]
        rows = np.flatnonzero(training & table.is_known(target))
        rows = rows[:: max(1, len(rows) // limit)]
        if target not in groups or not others or not len(rows):
            relevance[target] = dict.fromkeys(others, 0.0)
            continue
        column = columns[target]
        if column.is_numeric:
            outcomes = column.standardized(table)[rows][None]
        else:
            outcomes = (np.arange(COMPARED_LABELS)[:, None] == column.indexes(table)[rows]).astype(float)
        shares = _explained_shares(np.array([groups[name][rows] for name in others]), outcomes)
        relevance[target] = {others[i]: float(shares[i]) for i in np.argsort(-shares, kind="stable")}
    return relevance


def _groups(table: Table, column: Column, rows: int) -> np.ndarray:
    """Each row's group below MAX_LABEL_GROUPS: its label, or its rank among the numbers. NULL is group 0."""
    if not column.is_numeric:
        indexes = column.indexes(table) + 1
        return np.where(indexes < MAX_LABEL_GROUPS, indexes, 0).astype(np.uint8)
    numbers = column.standardized(table)
    known, count = ~np.isnan(numbers), int(np.clip(rows // ROWS_PER_GROUP, 2, MAX_NUMBER_GROUPS))
    if not known.any():
        return np.zeros(len(numbers), np.uint8)
    edges = np.quantile(numbers[known], np.arange(1, count) / count, method="lower")
    # Counted from both sides, so that a very common value has a group of its own.
    ranks = np.searchsorted(edges, numbers) + np.searchsorted(edges, numbers, "right")
    return np.where(known, ranks + 1, 0).astype(np.uint8)


def _explained_shares(groups: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """[columns] from groups [columns, rows] and outcomes [outputs, rows], less what chance alone would explain."""
    columns, rows = groups.shape
    centered = outcomes - outcomes.mean(1, keepdims=True)
    cells = (groups + MAX_LABEL_GROUPS * np.arange(columns)[:, None]).ravel()
    counts = np.bincount(cells, minlength=columns * MAX_LABEL_GROUPS).reshape(columns, -1)
    squares = sum(np.bincount(cells, np.tile(outcome, columns), counts.size) ** 2 for outcome in centered)
    between = (np.reshape(squares, counts.shape) / counts.clip(min=1)).sum(1) / max((centered**2).sum(), 1e-12)
    by_chance = ((counts > 0).sum(1) - 1) / rows
    return np.asarray(((between - by_chance) / (1 - by_chance)).clip(0, 1))
