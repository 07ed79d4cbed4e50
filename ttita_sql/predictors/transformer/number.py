"""Numbers and times: bins for the network to choose among, and the way back to values."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pyarrow as pa

from ...table.values import SECONDS_PER_DAY, as_numbers, from_numbers
from .network.shapes import ColumnShape

MAX_BINS = 64
QUANTILES_PER_BIN = 9
NEAR = 0.25  # confidence is the chance that the truth lies within this many standard deviations of the fill
CALENDAR_CYCLES = SECONDS_PER_DAY * np.array([365.2425, 7, 1])


def bin_starts(ordered: np.ndarray) -> np.ndarray:
    """Where each bin starts in the sorted values: at quantiles, around point masses and across wide gaps."""
    count = len(ordered)
    distinct, firsts, repeats = np.unique(ordered, return_index=True, return_counts=True)
    bins = int(np.clip(np.sqrt(count), 4, MAX_BINS))
    if len(distinct) <= bins:
        return firsts
    tails = np.array([share for share in (0.001, 0.003, 0.008) if share * count >= 10])
    masses = np.argsort(-repeats, kind="stable")[:16]
    masses = masses[repeats[masses] >= max(5, count / 100)]
    # Quantiles of the rest, or a column of mostly zeros would have few bins for the values that matter.
    rest = ordered[~np.isin(ordered, distinct[masses])] if len(masses) < len(distinct) else ordered
    bins = int(np.clip(np.sqrt(len(rest)), 4, MAX_BINS - len(masses)))
    cuts = np.r_[
        ordered[0], rest[np.arange(bins) * len(rest) // bins], ordered[(np.r_[tails, 1 - tails] * count).astype(int)]
    ]
    steps = np.diff(distinct)
    widest = np.argsort(-steps, kind="stable")[:4]
    wide = widest[steps[widest] > 0.05 * (distinct[-1] - distinct[0])] + 1
    starts = np.unique(np.r_[np.searchsorted(distinct, cuts), masses, masses + 1, wide])
    return firsts[starts[starts < len(distinct)]]


@dataclass
class NumberCodec:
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
        ordered = np.sort(as_numbers(known.drop_null()))
        ordered = ordered[np.isfinite(ordered)]
        unit = float(2.0 ** (np.frexp(np.abs(ordered).max())[1] - 1))
        ordered = ordered / unit
        # One wild value would otherwise set the scale, and pull every expected value towards itself.
        trim = max(1, len(ordered) // 200) if len(ordered) >= 20 else 0
        low, high = ordered[trim], ordered[-1 - trim]
        if high > low:
            ordered = ordered.clip(low - 20 * (high - low), high + 20 * (high - low))
        rescale = float(2.0 ** (np.frexp(np.abs(ordered).max())[1] - 1))
        ordered, unit = ordered / rescale, unit * rescale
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
            phases = position[:, None] * (np.pi * np.array([0.25, 0.75, 2]))
        bins = np.searchsorted(self.grid[:, 0], scaled, side="right") - 1
        return bins, np.column_stack([(scaled - self.mean) / self.spread, position, phases])

    def best(self, probabilities: np.ndarray, means: np.ndarray) -> np.ndarray:
        # Rounded far below the model's error, so that float32's last digits cannot differ between batches.
        rounded = np.rint(means.astype(np.float64) * 2**13) / 2**13
        return (self.mean + self.spread * rounded).clip(self.knots[0], self.knots[-1]) * self.unit

    def draw(self, probabilities: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """The quantile of each row's distribution [rows, bins] at its level [rows]."""
        rows = np.arange(len(probabilities))
        upto = probabilities.cumsum(-1, dtype=np.float64)
        levels = levels * upto[:, -1]
        bins = (upto < levels[:, None]).sum(-1)
        within = 1 - (upto[rows, bins] - levels) / probabilities[rows, bins]
        position = bins * QUANTILES_PER_BIN + within.clip(0, 1) * (QUANTILES_PER_BIN - 1)
        return np.interp(position, np.arange(self.grid.size), self.grid.ravel()) * self.unit

    def confidence(self, probabilities: np.ndarray, fills: np.ndarray) -> np.ndarray:
        inner = (self.grid[:, 1:] + self.grid[:, :-1]) / 2
        near = np.abs(inner - (fills / self.unit)[:, None, None]) <= NEAR * self.spread
        return np.asarray((near.mean(-1) * probabilities).sum(-1))

    def is_right(self, fills: np.ndarray, truth: pa.Array) -> np.ndarray:
        return np.abs(fills / self.unit - as_numbers(truth) / self.unit) <= NEAR * self.spread

    def trivial(self) -> float:
        return float(np.clip(self.mean, self.knots[0], self.knots[-1]) * self.unit)

    def to_arrow(self, fills: np.ndarray, arrow_type: pa.DataType) -> pa.Array:
        return from_numbers(fills, arrow_type)
