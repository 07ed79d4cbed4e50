"""Rows as the numbers and ranges that comparisons read."""

from collections.abc import Collection, Mapping

import numpy as np

from ..table.table import Table
from ..table.values import as_numbers
from .expressions import Expression
from .intervals import Interval
from .precision import Precision, evaluate_exactly


class Readings:
    def __init__(self, table: Table, precisions: Mapping[str, Precision]) -> None:
        self.table = table
        self.precisions = precisions
        self.narrowed: dict[str, Interval] = {}  # what other rules say of a column's gaps
        self._numbers: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.table)

    def numbers(self, name: str) -> np.ndarray:
        if name not in self._numbers:
            self._numbers[name] = as_numbers(self.table[name])
        return self._numbers[name]

    def are_known(self, names: Collection[str]) -> np.ndarray:
        known = np.ones(len(self), bool)
        for name in names:
            known &= self.table.is_known(name)
        return known

    def possible_range(self, name: str) -> Interval:
        """Where a gap of this column can lie."""
        if name in self.narrowed:
            return self.narrowed[name]
        least = self.precisions[name].least
        return Interval(np.full(len(self), -np.inf if least is None else least), np.full(len(self), np.inf))

    def value(self, expression: Expression) -> np.ndarray:
        """NaN where a cell is missing."""
        with np.errstate(all="ignore"):
            return np.array(np.broadcast_to(expression.evaluate(self.numbers), len(self)))

    def range(self, expression: Expression, rounded: Collection[str] | None) -> Interval:
        """Known cells are given their noise, and half a step if they are `rounded`. With None they are exact."""

        def read(name: str) -> Interval:
            numbers = self.numbers(name)
            margin = 0.0 if rounded is None else self.precisions[name].margin(numbers, rounding_of(name, rounded))
            is_gap = np.isnan(numbers)
            if not is_gap.any():
                return Interval(numbers - margin, numbers + margin)
            low, high = self.possible_range(name)
            return Interval(np.where(is_gap, low, numbers - margin), np.where(is_gap, high, numbers + margin))

        with np.errstate(all="ignore"):
            return expression.range(read, len(self))

    def are_beyond_float(self, expression: Expression) -> np.ndarray:
        """The rows in which the expression needs `exact_value`, since a float would lose a digit of some cell."""
        beyond = np.zeros(len(self), bool)
        if expression.is_algebraic:
            for name in expression.columns:
                beyond |= self.precisions[name].is_beyond_float(self.numbers(name))
        return beyond & self.are_known(expression.columns) if beyond.any() else beyond

    def exact_value(self, expression: Expression, rows: np.ndarray) -> np.ndarray:
        """An array of Decimal objects."""
        if not len(rows):
            return np.array([], object)
        return evaluate_exactly(expression, self.table.take(rows))


def rounding_of(name: str, rounded: Collection[str]) -> float:
    """By how many steps a column may be off. Several are never all off by a full half, or y = x + 1 could be x + 2."""
    if name not in rounded:
        return 0.0
    return 0.5 if len(rounded) == 1 else 0.499


def part_of_table(table: Table, names: Collection[str], rows: np.ndarray) -> Table:
    return Table({name: table[name] for name in names}).part(rows)
