"""Learns how much rounding an equation needs, and how it behaves when it is solved for each of its columns."""

import msgspec
import numpy as np

from ..table.table import Table
from ..table.values import is_time
from .constraints import Comparison
from .readings import Readings, part_of_table
from .solving import solved

LEAST_HOLDS = 0.95  # real tables have a little dirt
STUDIED_ROWS = 300
LEAST_SOLVED_SHARE = 0.9
PLAUSIBLE_MARGIN = 0.5  # of a column's range, on each side of it
SLIP_SHARE = 0.001  # of a column's values at each end


def with_least_rounding(equation: Comparison, roundable: list[str], readings: Readings) -> Comparison:
    """The equation with no rounding, with its result's, or if that is not enough, with that of all `roundable`."""
    result = [side.name for side in (equation.left, equation.right) if side.operation == "column"][:1]
    exact, rounded, loose = (msgspec.structs.replace(equation, rounded=names) for names in ([], result, roundable))
    if not len(readings):
        return exact
    holds = rounded.may_hold(readings).mean()
    if holds < LEAST_HOLDS <= loose.may_hold(readings).mean():
        return loose
    return exact if exact.may_hold(readings).mean() >= holds else rounded


def studied(equation: Comparison, readings: Readings) -> Comparison:
    """`readings` are the rows that test the equation, in a random order."""
    result_last = [*equation.columns[1:], equation.columns[0]]
    is_kept = equation.may_hold(readings)
    kept_rows = np.flatnonzero(is_kept)
    if len(kept_rows) < 2:
        return msgspec.structs.replace(equation, order=result_last)
    table = part_of_table(readings.table, equation.columns, kept_rows[:STUDIED_ROWS])
    shuffled = {name: Readings(_shuffling(table, name), readings.precisions) for name in equation.columns}

    def solved_share(name: str, other: str) -> float:
        return 1 - solved(equation, name, shuffled[other], only_exact=False).null_count / len(table)

    # Any price and quantity have a total, but a total and a price may have no whole quantity.
    names = equation.columns
    shares = {name: solved_share(name, names[place - 1]) for place, name in enumerate(names)}
    strict = [name for name in names if shares[name] < LEAST_SOLVED_SHARE]

    def turn(name: str) -> tuple[bool, float]:
        """The strict columns are estimated first, the coarse before the fine. The others go by their weight, so that
        the errors of the estimates fall on the column that they harm least: a revenue, and not the small profit."""
        if name in strict:
            return False, len(np.unique(shuffled[name].numbers(name)))
        return True, float(
            np.nanmean(np.abs(np.nan_to_num(shuffled[name].value(equation.difference), posinf=0, neginf=0)))
        )

    plausible = {} if is_kept.all() else _plausible_ranges(equation, readings, is_kept)
    return msgspec.structs.replace(equation, order=sorted(result_last, key=turn), strict=strict, plausible=plausible)


def _shuffling(table: Table, name: str) -> Table:
    return table.replacing({name: table[name].take(np.roll(np.arange(len(table)), 1))})


def _plausible_ranges(equation: Comparison, readings: Readings, is_kept: np.ndarray) -> dict[str, tuple[float, float]]:
    """A wrong cell gives an absurd solution for another. Times and the result of a calculation may grow freely."""
    ranges = {}
    for name in equation.columns:
        is_calculated = name == equation.left.name and len(equation.rounded) <= 1
        if not is_calculated and not is_time(readings.table[name].type):
            numbers, least = readings.numbers(name)[is_kept], readings.precisions[name].least
            margin = PLAUSIBLE_MARGIN * np.ptp(numbers)
            low = numbers.min() - margin if least is None else max(numbers.min() - margin, min(least, numbers.min()))
            smallest, largest = _plausible_sizes(numbers)
            ranges[name] = (float(max(low, smallest)), float(min(numbers.max() + margin, largest)))
    return ranges


def _plausible_sizes(numbers: np.ndarray) -> tuple[float, float]:
    """The range of a positive column without its few extremes, plus a margin. Any other column is left unbounded.

    A few slips keep a formula by chance, as a row of zeros does, and must not make zero look usual.
    The margin is taken on logarithms, which leaves a long-tailed amount room for its rare large values.
    """
    low = float(np.quantile(numbers, SLIP_SHARE, method="lower"))
    high = float(np.quantile(numbers, 1 - SLIP_SHARE, method="higher"))
    if low <= 0:
        return -np.inf, np.inf
    factor = (high / low) ** PLAUSIBLE_MARGIN
    return low / factor, high * factor
