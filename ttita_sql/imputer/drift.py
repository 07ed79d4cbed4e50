"""How far rows lie outside what training saw, which no held-out row can have shown."""

from collections.abc import Mapping

import numpy as np

from ..predictors import predictor_class
from ..predictors.base import Task
from ..store.schema import Blend
from ..table.column import Column
from ..table.table import Table

WATCHED_INPUTS = 5
LEAST_RELEVANCE = 0.05
ANCHORED_SHARE = 0.01  # of the drift, which remains for a predictor that follows the row beyond the range
# Confidence falls by a factor of e once the target may have moved this many standard deviations. That is the
# widest tolerance within which a number counts as right.
DOUBT_DISTANCE = 0.25


def watch(task: Task, target: str, blend: Blend) -> dict[str, float]:
    """By input, about how many standard deviations the target moves with each one of the input's."""
    follows = sum(weight for name, weight in blend.weights.items() if predictor_class(name).extrapolates)
    relevance = task.relevance[target]
    inputs = [name for name in relevance if task.columns[name].is_numeric and relevance[name] >= LEAST_RELEVANCE]
    return {name: relevance[name] ** 0.5 * max(ANCHORED_SHARE, 1 - follows) for name in inputs[:WATCHED_INPUTS]}


def possible_shift(
    watched: Mapping[str, float], table: Table, columns: Mapping[str, Column], rows: np.ndarray
) -> np.ndarray:
    """How many standard deviations each row's target may lie from where the predictors can see it."""
    shifts = np.zeros(len(rows))
    for name, slope in watched.items():
        if (scale := columns[name].scale) is not None:
            shifts = np.maximum(shifts, slope * scale.beyond(columns[name].numbers(table)[rows]))
    return shifts


def doubt(shifts: np.ndarray) -> np.ndarray:
    """The factor by which confidence falls."""
    return np.exp(-shifts / DOUBT_DISTANCE)
