"""What a predictor says about the cells that it was asked for: a class for each kind of answer.

A predictor abstains from a cell with NaN, or with NULL for a text.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..table.values import to_mask
from .histogram import Histogram


class Estimate(Protocol):
    def answered(self) -> np.ndarray:
        """Which cells the predictor did not abstain from."""

    def or_else(self, other: Self) -> Self:
        """With the other's answers wherever this one abstains."""

    def point(self) -> np.ndarray | pa.Array:
        """The best guess for each cell."""

    def draw(self, levels: np.ndarray, key: np.ndarray) -> np.ndarray | pa.Array:
        """A random value for each cell.

        `levels` are the cells' own random numbers between 0 and 1. `key` is shared by a whole draw, and picks one
        of the settings of the predictor's parameters that the training rows leave plausible.
        """


@dataclass(frozen=True)
class NumberEstimate:
    """Of numbers, or of times in seconds."""

    means: np.ndarray  # [cells]
    # Gives the cells' distributions, under a draw's key or else as fitted. It is a function, as point fills need none.
    distribute: Callable[[np.ndarray | None], Histogram]

    @cached_property
    def histogram(self) -> Histogram:
        return self.distribute(None)

    def answered(self) -> np.ndarray:
        return ~np.isnan(self.means)

    def or_else(self, other: "NumberEstimate") -> "NumberEstimate":
        answered = self.answered()
        means = np.where(answered, self.means, other.means)
        return NumberEstimate(means, lambda key: self.distribute(key).where(answered, other.distribute(key)))

    def point(self) -> np.ndarray:
        return self.means

    def draw(self, levels: np.ndarray, key: np.ndarray) -> np.ndarray:
        return self.distribute(key).quantiles(levels[:, None])[:, 0]

    def confidence(self, fills: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
        return self.histogram.mass_near(fills, tolerances)

    def interval(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The central interval that holds each cell's level of probability."""
        low, high = self.histogram.quantiles(np.column_stack([1 - levels, 1 + levels]) / 2).T
        return low, high

    def within(self, low: np.ndarray, high: np.ndarray) -> "NumberEstimate":
        """Given that each cell lies within its bounds, which are infinite where it has none."""
        if not (np.isfinite(low) | np.isfinite(high)).any():
            return self
        # A mean that keeps its bounds has learned them from the same rows, so moving it would count them twice.
        is_outside, means = (self.means < low) | (self.means > high), self.means
        if is_outside.any():
            means = np.where(is_outside, self.histogram.within(low, high).mean().clip(low, high), means)
        return NumberEstimate(
            means, lambda key: (self.histogram if key is None else self.distribute(key)).within(low, high)
        )

    def clipped(self, low: np.ndarray, high: np.ndarray) -> "NumberEstimate":
        """With all that lies beyond a cell's bounds moved onto them."""

        def distribute(key: np.ndarray | None) -> Histogram:
            histogram = self.histogram if key is None else self.distribute(key)
            return histogram.mapped(lambda ends: ends.clip(low[:, None], high[:, None]))

        return NumberEstimate(self.means.clip(low, high), distribute)

    def mapped(self, rising: Callable[[np.ndarray], np.ndarray]) -> "NumberEstimate":
        """The same on another scale. `rising` maps arrays [cells, any], and should be close to a line."""
        return NumberEstimate(rising(self.means[:, None])[:, 0], lambda key: self.distribute(key).mapped(rising))


@dataclass(frozen=True)
class LabelEstimate:
    """Of labels, as their indexes in the column's `Labels`."""

    scores: np.ndarray  # [cells, labels] the highest is the best guess
    distribute: Callable[[np.ndarray | None], np.ndarray]  # probabilities [cells, labels], as for numbers

    @cached_property
    def probabilities(self) -> np.ndarray:
        return self.distribute(None)

    def answered(self) -> np.ndarray:
        return ~np.isnan(self.scores[:, 0])

    def or_else(self, other: "LabelEstimate") -> "LabelEstimate":
        answered = self.answered()[:, None]
        scores = np.where(answered, self.scores, other.scores)
        return LabelEstimate(scores, lambda key: np.where(answered, self.distribute(key), other.distribute(key)))

    def point(self) -> np.ndarray:
        return np.asarray(self.scores.argmax(-1))

    def draw(self, levels: np.ndarray, key: np.ndarray) -> np.ndarray:
        cumulative = self.distribute(key).cumsum(-1, dtype=np.float64)
        return np.asarray((cumulative < levels[:, None] * cumulative[:, -1:]).sum(-1))

    def confidence(self, fills: np.ndarray) -> np.ndarray:
        return np.asarray(self.probabilities[np.arange(len(fills)), fills])

    def within(self, allowed: np.ndarray) -> "LabelEstimate":
        """Given that each cell holds one of its `allowed` labels [cells, labels]. A cell with none is left free."""
        allowed = allowed | ~allowed.any(-1, keepdims=True)

        def cut(probabilities: np.ndarray) -> np.ndarray:
            kept = (probabilities + np.finfo(np.float32).tiny) * allowed
            return np.asarray(kept / kept.sum(-1, keepdims=True))

        return replace(self, scores=cut(self.scores), distribute=lambda key: cut(self.distribute(key)))


@dataclass(frozen=True)
class TextEstimate:
    """Writing a text is costly, so a predictor writes only what the query asks for: its best text, or a draw."""

    texts: pa.Array
    expected_overlaps: np.ndarray  # with the true texts, as the predictor calibrated them on validation rows

    def answered(self) -> np.ndarray:
        return to_mask(self.texts.is_valid())

    def or_else(self, other: "TextEstimate") -> "TextEstimate":
        overlaps = np.where(self.answered(), self.expected_overlaps, other.expected_overlaps)
        return TextEstimate(pc.coalesce(self.texts, other.texts), overlaps)

    def point(self) -> pa.Array:
        return self.texts

    def draw(self, levels: np.ndarray, key: np.ndarray) -> pa.Array:
        return self.texts

    def confidence(self) -> np.ndarray:
        return self.expected_overlaps
