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
TELLING_SHARE = 0.05  # of a target's variance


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
        outcomes = _outcomes(table, columns[target], rows)
        shares = _explained_shares(np.array([groups[name][rows] for name in others]), outcomes)
        relevance[target] = {others[i]: float(shares[i]) for i in np.argsort(-shares, kind="stable")}
    return relevance


def find_telling_gaps(table: Table, columns: Mapping[str, Column], names: list[str], targets: list[str]) -> list[str]:
    """Those of `names` whose gaps say something of a target, as a measure that was not taken in early years does."""
    gappy = [name for name in names if table[name].null_count]
    if not gappy:
        return []
    is_known, shares = np.array([table.is_known(name) for name in gappy], np.uint8), np.zeros(len(gappy))
    for column in (columns[target] for target in targets if columns[target].kind != "text"):
        rows = np.flatnonzero(table.is_known(column.name))[:MAX_ROWS]
        shares = np.maximum(shares, _explained_shares(is_known[:, rows], _outcomes(table, column, rows)))
    return [name for name, share in zip(gappy, shares, strict=True) if share > TELLING_SHARE]


def _outcomes(table: Table, column: Column, rows: np.ndarray) -> np.ndarray:
    """[outputs, rows] the number, or indicators of the commonest labels."""
    if column.is_numeric:
        return column.standardized(table)[rows][None]
    return np.asarray(np.arange(COMPARED_LABELS)[:, None] == column.indexes(table)[rows], float)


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
