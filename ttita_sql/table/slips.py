"""Known cells that are surely wrong, such as a width of 58.9 for 5.89. They stay in the table, but no guess rests on them.

A value far outside its column's usual range may well be true. It is a slip only where the columns that otherwise move
with it show that the row is an ordinary one.
"""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from ..stored import Stored
from .column import Column
from .table import Table

MIN_ROWS, MAX_ROWS = 300, 2_000
MAX_COLUMNS = 100
RARE_SHARE = 0.002  # of a column's values at each end, which lie outside its usual range
MARGIN = 0.5  # of the usual range on each side, on logarithms, which leaves a long-tailed amount room
LEAST_CORRELATION = 0.9  # of the logarithms, for a column to be a witness of another


class Usual(Stored):
    """The range of a positive number, and the columns that move with it."""

    low: float
    high: float
    factor: float  # a value is far from the range if it lies this many times beyond
    witnesses: list[str]

    def holds(self, numbers: np.ndarray) -> np.ndarray:
        return (self.low <= numbers) & (numbers <= self.high)

    def is_far_from(self, numbers: np.ndarray) -> np.ndarray:
        """Zero and negative numbers never count as far: no misplaced point gives them, and they often mark a void or a refund."""
        return ((numbers > 0) & (numbers < self.low / self.factor)) | (numbers > self.high * self.factor)


def learn_usual(table: Table, columns: Mapping[str, Column]) -> dict[str, Usual]:
    """By column that has witnesses. The rows of the table come in random order."""
    ranges, logarithms = {}, {}
    for name in [name for name, column in columns.items() if column.kind == "number"][:MAX_COLUMNS]:
        numbers = columns[name].numbers(table)
        if len(known := numbers[~np.isnan(numbers)]) < MIN_ROWS:
            continue
        low, high = np.quantile(known, RARE_SHARE, method="lower"), np.quantile(known, 1 - RARE_SHARE, method="higher")
        if 0 < low < high:
            ranges[name] = float(low), float(high), float(high**MARGIN / low**MARGIN)
            logarithms[name] = np.log(numbers[:MAX_ROWS].clip(low, high))
    witnesses: dict[str, list[str]] = {}
    for first, second in combinations(ranges, 2):
        if _move_together(logarithms[first], logarithms[second]):
            witnesses.setdefault(first, []).append(second)
            witnesses.setdefault(second, []).append(first)
    return {name: Usual(*ranges[name], own) for name, own in witnesses.items()}


def _move_together(first: np.ndarray, second: np.ndarray) -> bool:
    are_known = ~np.isnan(first + second)
    if are_known.sum() < MIN_ROWS:
        return False
    first, second = (each[are_known] - each[are_known].mean() for each in (first, second))
    return bool((first @ second) ** 2 > LEAST_CORRELATION**2 * (first @ first) * (second @ second))


def find_slips(usual: Mapping[str, Usual], table: Table, columns: Mapping[str, Column]) -> dict[str, np.ndarray]:
    """A mask for each column that has any: a far value, most of whose known witnesses are usual."""
    slips = {}
    for name, own in usual.items():
        is_far = own.is_far_from(columns[name].numbers(table))
        if not is_far.any():
            continue
        votes = np.zeros(len(table), int)
        for witness in own.witnesses:
            is_usual = usual[witness].holds(columns[witness].numbers(table))
            votes += np.where(is_usual, 1, -1) * table.is_known(witness)
        if (is_slip := is_far & (votes > 0)).any():
            slips[name] = is_slip
    return slips
