"""Moves an estimate to a value for which its formula can be solved: a quantity must divide a known total."""

from collections.abc import Callable

import numpy as np

from ..table.values import from_numbers, to_mask
from .constraints import Comparison
from .readings import Readings
from .solving import solved

# The steps to try on either side of the estimate. Most rows need only the first few. A product of two primes needs the last.
REACHES = (4, 64, 1_024)
TRIED_AT_ONCE = 2**18  # candidates

OnGrid = Callable[[np.ndarray, np.ndarray], np.ndarray]  # rounds numbers, given the row that each is for


def nearest_solvable(
    equation: Comparison,
    target: str,
    readings: Readings,
    numbers: np.ndarray,
    on_grid: OnGrid,
) -> np.ndarray:
    """Only a row that lacks just one other column of the equation, a strict one, can have a number moved."""
    numbers, step = numbers.copy(), readings.precisions[target].step
    for last in [name for name in equation.strict if name != target and step]:
        others = [name for name in equation.columns if name not in (target, last)]
        rows = np.flatnonzero(readings.are_known(others) & ~readings.table.is_known(last) & np.isfinite(numbers))
        for reach in REACHES:
            moves, size = step * np.array(sorted(range(-reach, reach + 1), key=abs)), TRIED_AT_ONCE // (2 * reach)
            is_found = np.zeros(len(rows), bool)
            for start in range(0, len(rows), size):
                part = rows[start : start + size]
                owners = np.repeat(part, len(moves))
                candidates = on_grid((numbers[part, None] + moves).ravel(), owners)
                tried = readings.table.take(owners)
                tried = tried.replacing({target: from_numbers(candidates, tried[target].type)})
                values = solved(equation, last, Readings(tried, readings.precisions), only_exact=False)
                works = to_mask(values.is_valid()).reshape(len(part), -1)
                found = is_found[start : start + size] = works.any(axis=1)
                numbers[part[found]] = candidates.reshape(works.shape)[found, works[found].argmax(axis=1)]
            rows = rows[~is_found]
    return numbers
