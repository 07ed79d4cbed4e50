"""Moves an estimate to a value for which its formula can be solved: a quantity must divide a known total."""

from collections.abc import Callable

import numpy as np

from ..table.values import from_numbers, to_mask
from .constraints import Comparison
from .readings import Readings
from .solving import solved

MOST_STEPS = 64  # to either side of the estimate
FIRST_STEPS = 4  # most rows need no more


def nearest_solvable(
    equation: Comparison,
    target: str,
    readings: Readings,
    numbers: np.ndarray,
    on_grid: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Only a row that lacks just one other column of the equation, a strict one, can have a number moved."""
    numbers, step = numbers.copy(), readings.precisions[target].step
    for last in [name for name in equation.strict if name != target and step]:
        others = [name for name in equation.columns if name not in (target, last)]
        rows = np.flatnonzero(readings.are_known(others) & ~readings.table.is_known(last) & np.isfinite(numbers))
        for reach in (FIRST_STEPS, MOST_STEPS):
            if not len(rows):
                break
            steps = np.array(sorted(range(-reach, reach + 1), key=abs))
            candidates = np.stack([on_grid(numbers + each * step)[rows] for each in steps], axis=1)  # [rows, steps]
            tried = readings.table.take(np.repeat(rows, len(steps)))
            tried = tried.replacing({target: from_numbers(candidates.ravel(), tried[target].type)})
            values = solved(equation, last, Readings(tried, readings.precisions), only_exact=False)
            works = to_mask(values.is_valid()).reshape(candidates.shape)
            is_found = works.any(axis=1)
            numbers[rows[is_found]] = candidates[is_found, works[is_found].argmax(axis=1)]
            rows = rows[~is_found]
    return numbers
