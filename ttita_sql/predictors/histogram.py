"""A probability distribution over numbers for each of many cells."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# The probability of lying anywhere within given bounds. It matters only when they rule out all the rest.
LAST_RESORT_MASS = 1e-9


class Histogram(NamedTuple):
    """Segments in rising order, each with its probability spread evenly over it. One of no width is a point mass.

    The arrays are [cells, segments], or [1, segments] where all cells share them.
    """

    low: np.ndarray
    high: np.ndarray
    mass: np.ndarray

    @property
    def centers(self) -> np.ndarray:
        return self.low / 2 + self.high / 2

    def mean(self) -> np.ndarray:
        return np.asarray((self.centers * self.mass).sum(-1) / self.mass.sum(-1))

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """[cells, K] from levels [cells or 1, K], each strictly between 0 and 1."""
        cumulative = self.mass.cumsum(-1, dtype=np.float64)
        wanted = levels * cumulative[:, -1:]
        segments = np.column_stack([(cumulative < level[:, None]).sum(-1) for level in wanted.T])
        low, high, mass, reached = (np.take_along_axis(part, segments, 1) for part in (*self, cumulative))
        share = (1 - (reached - wanted) / mass).clip(0, 1)
        return np.asarray(low + share * (high - low))

    def mass_near(self, values: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
        """The probability of lying within each cell's tolerance of its value."""
        near = np.abs(self.centers / 2 - values[:, None] / 2) <= tolerances[:, None] / 2
        return np.asarray((near * self.mass).sum(-1) / self.mass.sum(-1))

    def within(self, low: np.ndarray, high: np.ndarray) -> "Histogram":
        """Given that each cell lies within its bounds, which may be infinite."""
        low, high = low[:, None], high[:, None]
        mass = self.mass * self._share_between(low, high)
        lows, highs = self.low.clip(low, high), self.high.clip(low, high)
        is_closed = np.isfinite(low) & np.isfinite(high)
        last_resort = (
            np.where(is_closed, low, lows[:, :1]),
            np.where(is_closed, high, highs[:, -1:]),
            np.full(low.shape, LAST_RESORT_MASS),
        )
        cut = Histogram(*(np.hstack(parts) for parts in zip((lows, highs, mass), last_resort, strict=True)))
        return cut._replace(mass=cut.mass / cut.mass.sum(-1, keepdims=True))

    def where(self, mask: np.ndarray, other: "Histogram") -> "Histogram":
        """This one in the cells of the mask, and the other in the rest."""
        segments = max(self.mass.shape[1], other.mass.shape[1])
        pairs = zip(self._padded(segments), other._padded(segments), strict=True)
        return Histogram(*(np.where(mask[:, None], ours, theirs) for ours, theirs in pairs))

    def _padded(self, segments: int) -> "Histogram":
        padding = (0, 0), (0, segments - self.mass.shape[1])
        return Histogram(
            np.pad(self.low, padding, "edge"), np.pad(self.high, padding, "edge"), np.pad(self.mass, padding)
        )

    def mapped(self, rising: Callable[[np.ndarray], np.ndarray]) -> "Histogram":
        """The distribution of a rising function of the number."""
        return Histogram(rising(self.low), rising(self.high), self.mass)

    def _share_between(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The share of each segment that lies between the limits [cells, 1]."""
        overlap, width = np.minimum(self.high, high) - np.maximum(self.low, low), self.high - self.low
        return np.where(width > 0, overlap.clip(min=0) / np.where(width > 0, width, 1), overlap >= 0)
