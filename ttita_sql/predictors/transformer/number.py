"""Numbers and times: bins for the network to choose among, and the way back to values."""

from functools import cached_property
from typing import ClassVar

import numpy as np
import pyarrow as pa

from ...stored import Stored
from ...table.scale import tamed
from ...table.values import CALENDAR_CYCLES, as_numbers
from ..histogram import Histogram
from .network.shapes import ColumnShape

MAX_BINS = 64
QUANTILES_PER_BIN = 9
# To a standard deviation: far finer than the model's error, and far coarser than float32's last digit.
MEAN_STEPS = 2**13
MIN_BINS = 4
TAIL_SHARES, MIN_TAIL_VALUES = (0.001, 0.003, 0.008), 10  # each tail is cut at these, so that extremes have bins
# A value is a point mass if it is among this many commonest, and is at least this share and this many of the values.
MAX_MASSES, MIN_MASS_SHARE, MIN_MASS_VALUES = 16, 0.01, 5
MAX_WIDE_GAPS, WIDE_GAP_SHARE = 4, 0.05  # of the range
POSITION_FREQUENCIES = np.pi * np.array([0.25, 0.75, 2])  # of a number's three phases, in radians a knot


def bin_starts(ordered: np.ndarray) -> np.ndarray:
    """Where each bin starts in the sorted values: at quantiles, around point masses and across wide gaps."""
    count = len(ordered)
    distinct, firsts, repeats = np.unique(ordered, return_index=True, return_counts=True)
    bins = int(np.clip(np.sqrt(count), MIN_BINS, MAX_BINS))
    if len(distinct) <= bins:
        return firsts
    tails = np.array([share for share in TAIL_SHARES if share * count >= MIN_TAIL_VALUES])
    masses = np.argsort(-repeats, kind="stable")[:MAX_MASSES]
    masses = masses[repeats[masses] >= max(MIN_MASS_VALUES, MIN_MASS_SHARE * count)]
    # Quantiles of the rest, or a column of mostly zeros would have few bins for the values that matter.
    rest = ordered[~np.isin(ordered, distinct[masses])] if len(masses) < len(distinct) else ordered
    bins = int(np.clip(np.sqrt(len(rest)), MIN_BINS, MAX_BINS - len(masses)))
    cuts = np.r_[
        ordered[0], rest[np.arange(bins) * len(rest) // bins], ordered[(np.r_[tails, 1 - tails] * count).astype(int)]
    ]
    steps = np.diff(distinct)
    widest = np.argsort(-steps, kind="stable")[:MAX_WIDE_GAPS]
    wide = widest[steps[widest] > WIDE_GAP_SHARE * (distinct[-1] - distinct[0])] + 1
    starts = np.unique(np.r_[np.searchsorted(distinct, cuts), masses, masses + 1, wide])
    return firsts[starts[starts < len(distinct)]]


class NumberCodec(Stored, tag="number"):
    head: ClassVar[str] = "number"
    unit: float  # a power of two that the rest is counted in, so that 1e308 cannot overflow
    mean: float
    spread: float
    quantiles: list[list[float]]  # [bins, QUANTILES_PER_BIN] from each bin's least value to its greatest
    shares: list[float]
    centers: list[float]
    is_time: bool

    @classmethod
    def fit(cls, known: pa.Array, is_time: bool) -> "NumberCodec":
        ordered, unit = tamed(as_numbers(known.drop_null()))
        mean, spread = float(ordered.mean()), float(ordered.std()) if ordered[-1] > ordered[0] else 1.0
        bins = np.split(ordered, bin_starts(ordered)[1:])
        quantiles = [np.quantile(part, np.linspace(0, 1, QUANTILES_PER_BIN)).tolist() for part in bins]
        centers = [float((part.mean() - mean) / spread) for part in bins]
        return cls(unit, mean, spread, quantiles, [len(part) / len(ordered) for part in bins], centers, is_time)

    @cached_property
    def grid(self) -> np.ndarray:
        return np.array(self.quantiles)

    @cached_property
    def knots(self) -> np.ndarray:
        return np.unique(np.r_[self.grid[:, 0], self.grid[-1, -1]])

    def shape(self, target: bool) -> ColumnShape:
        head = self.head if target else None
        return ColumnShape(head, features=5, knots=len(self.knots), shares=self.shares, centers=self.centers)

    def encode(self, known: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """Bins [rows], and features [rows, 5]: the standardized value, its position among the knots, three phases."""
        numbers = as_numbers(known)
        numbers[~np.isfinite(numbers)] = self.mean * self.unit
        with np.errstate(over="ignore"):
            scaled = (numbers / self.unit).clip(self.knots[0], self.knots[-1])
        position = np.interp(scaled, self.knots, np.arange(len(self.knots)))
        if self.is_time:
            phases = 2 * np.pi * (numbers[:, None] / CALENDAR_CYCLES % 1)
        else:
            phases = position[:, None] * POSITION_FREQUENCIES
        bins = np.searchsorted(self.grid[:, 0], scaled, side="right") - 1
        return bins, np.column_stack([(scaled - self.mean) / self.spread, position, phases])

    def restore(self, means: np.ndarray) -> np.ndarray:
        """The network's standardized means as numbers. They are rounded, so that they cannot differ between batches."""
        rounded = np.rint(means.astype(np.float64) * MEAN_STEPS) / MEAN_STEPS
        return (self.mean + self.spread * rounded).clip(self.knots[0], self.knots[-1]) * self.unit

    def histogram(self, probabilities: np.ndarray) -> Histogram:
        """Spreads each bin's probability [rows, bins] evenly over the stretches between its quantiles."""
        low, high = (ends.reshape(1, -1) * self.unit for ends in (self.grid[:, :-1], self.grid[:, 1:]))
        return Histogram(low, high, np.repeat(probabilities / (QUANTILES_PER_BIN - 1), QUANTILES_PER_BIN - 1, axis=1))
