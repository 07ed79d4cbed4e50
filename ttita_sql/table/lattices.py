"""The regular points on which a column's values lie: tenths, steps of 25, prices in .99, whole minutes, months."""

from functools import cached_property

import numpy as np

from ..stored import Stored
from .values import SECONDS_PER_DAY

MAX_DECIMALS = 9
LARGEST_EXACT = 2.0**53
# How far a value may lie from its decimal, as a share of its size: after some arithmetic, and after a trip through FLOAT.
DOUBLE_NOISE, FLOAT_NOISE = 1e-14, 1.2e-7
MAX_CHANCE = 1e-3  # that values on a finer lattice would all fall on the coarser one
MAX_ENDINGS = 5
MIN_VALUES_PER_ENDING = 8
CALENDAR_MONTHS = np.arange("1000-01", "3000-01", dtype="datetime64[M]")


class DecimalLattice(Stored, tag="decimal"):
    """The numbers (k * period + offset) / 10**decimals, for any whole k and any of the offsets."""

    decimals: int
    period: int = 1
    offsets: tuple[int, ...] = (0,)

    @property
    def step(self) -> float:
        return float(np.diff([*self.offsets, self.offsets[0] + self.period]).min() / 10**self.decimals)

    def neighbours(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points on either side of each number."""
        scale = 10.0**self.decimals
        is_exact = np.abs(numbers) < LARGEST_EXACT / scale
        periods, within = np.divmod(np.where(is_exact, numbers, 0) * scale, self.period)
        offsets = np.r_[self.offsets[-1] - self.period, self.offsets, self.offsets[0] + self.period]
        above = np.searchsorted(offsets, within).clip(1, len(offsets) - 1)
        low, high = ((periods * self.period + offsets[place]) / scale for place in (above - 1, above))
        return np.where(is_exact, low, numbers), np.where(is_exact, high, numbers)


class MonthLattice(Stored, tag="month"):
    """The same moment of every month, quarter or year, in seconds since 1970."""

    period: int  # in months
    phase: int
    shift: int  # seconds after the month's start, or before it for the last day of the month before

    @property
    def step(self) -> float:
        return self.period * 28.0 * SECONDS_PER_DAY

    @cached_property
    def _points(self) -> np.ndarray:
        months = CALENDAR_MONTHS[CALENDAR_MONTHS.astype(int) % self.period == self.phase]
        return months.astype("datetime64[s]").astype(np.float64) + self.shift

    def neighbours(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return neighbours_among(self._points, numbers)


def neighbours_among(points: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted points on either side of each number. Beyond their ends, both are the end."""
    above = np.searchsorted(points, numbers)
    return points[np.maximum(above - 1, 0)], points[np.minimum(above, len(points) - 1)]


def find_decimal_lattice(distinct: np.ndarray, finest: int = 1) -> DecimalLattice | None:
    """`distinct` are finite and in order. `finest` is a step that the column's type imposes, such as a day."""
    decimals = _count_decimals(distinct)
    if decimals is None:
        return None
    ticks = np.unique(np.rint(distinct * 10.0**decimals).astype(np.int64))
    period = int(np.gcd.reduce(np.diff(ticks))) if len(ticks) > 1 else finest
    if (finest / period) ** (len(ticks) - 1) > MAX_CHANCE:
        period = finest
    if decimals == 2 and 100 % period == 0:  # prices that end in .49, .95 or .99
        endings = np.unique(ticks % 100)
        are_few = len(endings) <= min(MAX_ENDINGS, len(ticks) / MIN_VALUES_PER_ENDING, 100 / period / 2)
        if are_few:
            return DecimalLattice(decimals, 100, tuple(endings.tolist()))
    return DecimalLattice(decimals, period, (int(ticks[0] % period),))


def _count_decimals(distinct: np.ndarray) -> int | None:
    sizes = np.abs(distinct)
    if sizes.max() >= LARGEST_EXACT:
        return None
    if (distinct == np.rint(distinct)).all():
        return 0
    noise = FLOAT_NOISE if (distinct.astype(np.float32) == distinct).all() else DOUBLE_NOISE
    tolerances = noise * np.maximum(sizes, np.median(sizes))  # 0.3 - 0.1 - 0.2 is meant to be 0
    for decimals in range(MAX_DECIMALS + 1):
        if sizes.max() * 10**decimals >= LARGEST_EXACT / 2:
            return None
        misses = np.abs(distinct - distinct.round(decimals))
        if not misses.any() and np.median(sizes) * 10**decimals < LARGEST_EXACT / 10:
            return decimals
        # Where the noise is as large as the last decimal, any number would pass.
        if (misses <= tolerances).all() and np.median(tolerances) * 10**decimals < 0.05:
            return decimals
    return None


def find_month_lattice(seconds: np.ndarray) -> MonthLattice | None:
    """`seconds` are distinct moments, in order."""
    if len(seconds) < 3 or (seconds != np.rint(seconds)).any() or np.abs(seconds).max() > 3e10:
        return None
    moments = seconds.astype(np.int64).astype("datetime64[s]")
    for months in moments.astype("datetime64[M]"), moments.astype("datetime64[M]") + np.timedelta64(1, "M"):
        shifts = (moments - months).astype(np.int64)
        if (shifts == shifts[0]).all() and abs(shifts[0]) < 28 * SECONDS_PER_DAY:
            counted = months.astype(np.int64)
            period = int(np.gcd.reduce([12, *np.diff(counted)]))
            return MonthLattice(period, int(counted[0] % period), int(shifts[0]))
    return None
