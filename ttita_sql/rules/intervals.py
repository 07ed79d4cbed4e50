"""Arithmetic on ranges, one range for each row. An infinite end is free."""

from typing import NamedTuple

import numpy as np


class Interval(NamedTuple):
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def free(cls, rows: int) -> "Interval":
        return cls(np.full(rows, -np.inf), np.full(rows, np.inf))

    def narrowed(self, other: "Interval", where: np.ndarray | bool = True) -> "Interval":
        """The overlap. A row in which the two contradict each other keeps this range."""
        low, high = np.fmax(self.low, other.low), np.fmin(self.high, other.high)
        overlaps = (low <= high) & np.less(low, np.inf) & np.greater(high, -np.inf) & where
        return Interval(np.where(overlaps, low, self.low), np.where(overlaps, high, self.high))


def add(a: Interval, b: Interval) -> Interval:
    return Interval(a.low + b.low, a.high + b.high)


def subtract(a: Interval, b: Interval) -> Interval:
    return Interval(a.low - b.high, a.high - b.low)


def multiply(a: Interval, b: Interval) -> Interval:
    corners = np.array([x * y for x in a for y in b])  # [4, rows]
    corners[np.isnan(corners)] = 0  # zero times a free end
    return Interval(corners.min(axis=0), corners.max(axis=0))


def divide(a: Interval, b: Interval) -> Interval:
    # Each zero takes the sign of its side of the range, so that dividing by it gives the right infinity.
    ends = np.where(b.low == 0, 0.0, b.low), np.where(b.high == 0, -0.0, b.high)
    corners = np.array([x / y for x in a for y in ends])  # [4, rows]
    both_may_be_zero = (a.low <= 0) & (a.high >= 0) & (b.low <= 0) & (b.high >= 0)
    is_free = both_may_be_zero | ((b.low < 0) & (b.high > 0))
    return Interval(
        np.where(is_free, -np.inf, np.fmin.reduce(corners)), np.where(is_free, np.inf, np.fmax.reduce(corners))
    )


def power(base: Interval, exponent: Interval) -> Interval:
    """The exponent is a constant. A root is taken of the range's positive part."""
    constant = exponent.low
    low = np.where(constant == np.rint(constant), base.low, np.maximum(base.low, 0))
    ends = np.array([low ** np.abs(constant), base.high ** np.abs(constant)])  # [2, rows]
    passes_zero = (low < 0) & (base.high > 0)
    least = np.where(passes_zero, np.minimum(ends.min(axis=0), 0), ends.min(axis=0))
    raised = Interval(least, ends.max(axis=0))
    return raised if np.all(constant >= 0) else divide(Interval(np.ones_like(least), np.ones_like(least)), raised)


def logarithm(a: Interval) -> Interval:
    return Interval(np.log(np.maximum(a.low, 0)), np.log(a.high))


def exponential(a: Interval) -> Interval:
    return Interval(np.exp(a.low), np.exp(a.high))
