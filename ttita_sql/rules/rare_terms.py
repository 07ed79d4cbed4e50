"""Completes a formula with a term that is nearly always zero, such as a late fee, which a fit of few rows misses."""

from collections.abc import Iterator

import msgspec
import numpy as np

from .constraints import Comparison
from .expressions import Expression, column, number
from .readings import Readings, part_of_table

MOST_RARE_TERMS = 4
MOST_TRIED_COLUMNS = 10
FEWEST_MENDED_ROWS = 2


def completed(equation: Comparison, readings: Readings, names: list[str]) -> Comparison:
    """With those of the columns `names` that are zero where the equation holds, and mend rows that break it."""
    for _ in range(MOST_RARE_TERMS):
        is_tested = readings.are_known(equation.columns)
        is_kept = is_tested & equation.may_hold(readings)
        is_broken = is_tested & ~is_kept
        if is_broken.sum() < FEWEST_MENDED_ROWS:
            break
        best, most_mended = equation, FEWEST_MENDED_ROWS - 1
        for name in _rare_columns(
            readings, [name for name in names if name not in equation.columns], is_kept, is_broken
        ):
            rows = np.flatnonzero(is_tested & (np.abs(readings.numbers(name)) > 0))
            part = Readings(part_of_table(readings.table, [*equation.columns, name], rows), readings.precisions)
            for right in _extensions(equation.right, column(name)):
                longer = msgspec.structs.replace(equation, right=right)
                if (mended := longer.may_hold(part).sum() - is_kept[rows].sum()) > max(most_mended, len(rows) / 2):
                    best, most_mended = longer, mended
        if best is equation:
            break
        equation = best
    return equation


def _rare_columns(readings: Readings, names: list[str], is_kept: np.ndarray, is_broken: np.ndarray) -> list[str]:
    """The columns that are mostly not zero in broken rows only."""
    nonzero = ((name, np.abs(readings.numbers(name)) > 0) for name in names)
    return [name for name, rows in nonzero if np.sum(rows & is_broken) > np.sum(rows & is_kept)][:MOST_TRIED_COLUMNS]


def _extensions(right: Expression, term: Expression) -> Iterator[Expression]:
    yield from (right + term, right - term)
    for rate in (term, term / number(100)):
        yield from (right * (number(1) + rate), right * (number(1) - rate))
