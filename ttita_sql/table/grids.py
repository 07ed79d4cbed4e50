"""The values that a column of numbers or times could hold, and a scale on which they can be averaged."""

import sys
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from ..stored import Stored
from .lattices import (
    LARGEST_EXACT,
    DecimalLattice,
    MonthLattice,
    find_decimal_lattice,
    find_month_lattice,
    neighbours_among,
)
from .notations import Notation, find_notation
from .values import SECONDS_PER_DAY, TICKS_PER_SECOND, as_numbers, from_numbers, is_time

MAX_LEVELS = 32
MIN_ROWS_PER_LEVEL = 5
MAX_UNSEEN_SHARE = 0.01  # Good-Turing: the share of values seen once is the chance that the next one is new
# Dates that systems write for 'never' or 'unknown'. They count as such only when far from the column's other dates.
SENTINEL_DAYS = np.array(
    ["1753-01-01", "1800-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "1970-01-01", "2038-01-19", "2099-01-01"],
    "datetime64[D]",
).astype(np.int64)
ORDINARY_SECONDS = np.array(["0002-01-01", "2099-12-31"], "datetime64[s]").astype(np.float64)
SENTINEL_DISTANCE = 10 * 365 * SECONDS_PER_DAY
WIDE_DECIMAL = 60  # digits: room for the sum of any two of DuckDB's numbers


class Grid(Stored):
    """`Grid()` measures a column as `as_numbers` does, and rounds no more than its type requires."""

    notation: Notation | None = None
    origin: str | None = None  # taken from integers that are too long for a float, and written out for the same reason
    earliest: float | None = None  # measured values beyond these two are sentinels
    latest: float | None = None
    lattice: DecimalLattice | MonthLattice | None = None
    levels: np.ndarray | None = None  # all the values of a column that has few, in order

    @classmethod
    def fit(cls, known: pa.Array) -> "Grid":
        known = known.drop_null()
        numbers = np.unique(as_numbers(known))
        numbers = numbers[np.isfinite(numbers)]
        if not len(numbers):
            return cls()
        grid = cls() if is_time(known.type) else cls(find_notation(numbers), _find_origin(known, numbers))
        is_dated = _has_dates(known.type) or bool(grid.notation and grid.notation.has_date)
        if is_dated:
            grid.earliest, grid.latest = _ordinary_dates(grid.measure(known))
        measured = grid.measure(known)
        distinct, counts = np.unique(measured[np.isfinite(measured)], return_counts=True)
        finest = grid.notation.unit if grid.notation else SECONDS_PER_DAY if pa.types.is_date(known.type) else 1
        lattice = (is_dated and find_month_lattice(distinct)) or find_decimal_lattice(distinct, finest)
        are_few = len(distinct) <= min(MAX_LEVELS, counts.sum() / MIN_ROWS_PER_LEVEL)
        are_all_seen = (counts == 1).sum() <= MAX_UNSEEN_SHARE * counts.sum()
        return replace(grid, lattice=lattice, levels=distinct if are_few and are_all_seen else None)

    @property
    def is_plain(self) -> bool:
        """Whether `measure` is `as_numbers`."""
        return all(field is None for field in (self.notation, self.origin, self.earliest, self.latest))

    @property
    def step(self) -> float:
        """The least distance between two values on the measured scale, or 0 in a continuous column."""
        if self.lattice is None and self.levels is not None and len(self.levels) > 1:
            return min(2 * float(np.diff(self.levels / 2).min()), sys.float_info.max)
        return self.lattice.step if self.lattice else 0.0

    def measure(self, array: pa.Array) -> np.ndarray:
        """Float64 that can be averaged, with NaN for NULL and for sentinels."""
        if self.origin is None:
            numbers = as_numbers(array)
        elif _is_exact(array.type):
            numbers = as_numbers(pc.subtract(_widened(array), Decimal(self.origin)))
        else:
            numbers = as_numbers(array) - float(self.origin)
        if self.notation:
            numbers = self.notation.read(numbers)
        if self.earliest is not None:
            numbers[numbers < self.earliest] = np.nan
        if self.latest is not None:
            numbers[numbers > self.latest] = np.nan
        return numbers

    def round(self, numbers: np.ndarray, low: np.ndarray | None = None, high: np.ndarray | None = None) -> np.ndarray:
        """The nearest point within each row's bounds, all on the measured scale. With no such point, the nearest number."""
        lowest = -np.inf if low is None else np.where(np.isnan(low), -np.inf, low)
        highest = np.inf if high is None else np.where(np.isnan(high), np.inf, high)
        numbers = np.clip(np.where(np.isinf(numbers), np.nan, numbers), lowest, highest)
        slack = self.step * 1e-6  # a bound of 0.1 + 0.2 does not rule out 0.3
        rounded = numbers
        for below, above in self._candidates(numbers):
            is_below = numbers / 2 - below / 2 < above / 2 - numbers / 2  # halved, so that 1e308 stays finite
            for point in np.where(is_below, above, below), np.where(is_below, below, above):
                rounded = np.where((point >= lowest - slack) & (point <= highest + slack), point, rounded)
        return np.where(np.isnan(numbers), np.nan, rounded + 0.0)

    def _candidates(self, numbers: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Pairs of points around each number. A later pair is preferred, and NaN is no point."""
        pairs = [self.lattice.neighbours(numbers)] if self.lattice else []
        if self.levels is not None:
            half_gaps = np.diff(self.levels / 2) if len(self.levels) > 1 else np.zeros(1)
            is_flag = self.levels.tolist() == [0, 1]
            # Further out than half a gap, the table has grown beyond the levels that training saw.
            lowest, highest = float(self.levels[0]) - float(half_gaps[0]), float(self.levels[-1]) + float(half_gaps[-1])
            is_near = is_flag | ((numbers >= lowest) & (numbers <= highest))
            below, above = neighbours_among(self.levels, numbers)
            pairs.append((np.where(is_near, below, np.nan), np.where(is_near, above, np.nan)))
        return pairs

    def values(
        self,
        numbers: np.ndarray,
        arrow_type: pa.DataType,
        rounded: bool,
        low: np.ndarray | None = None,
        high: np.ndarray | None = None,
    ) -> pa.Array:
        """Measured numbers as values of the column's type, with NULL for NaN."""
        if rounded:
            numbers = self.round(numbers, low, high)
        if self.notation:
            return from_numbers(self.notation.write(numbers), arrow_type)
        decimals = self.lattice.decimals if rounded and isinstance(self.lattice, DecimalLattice) else None
        if self.origin is not None and not _is_exact(arrow_type):
            return from_numbers(numbers + float(self.origin), arrow_type)
        if self.origin is not None or (decimals is not None and pa.types.is_decimal(arrow_type)):
            return _exact_values(numbers, Decimal(self.origin or 0), decimals, arrow_type)
        if pa.types.is_time64(arrow_type) and self.lattice:
            numbers = numbers.clip(0, SECONDS_PER_DAY - self.step)
        if decimals and pa.types.is_timestamp(arrow_type) and TICKS_PER_SECOND[arrow_type.unit] > 10**decimals:
            # A float cannot count nanoseconds since 1970, but it can count milliseconds.
            coarser = pa.timestamp("ms" if decimals <= 3 else "us", arrow_type.tz)
            return from_numbers(numbers, coarser).cast(arrow_type, safe=False)
        return from_numbers(numbers, arrow_type)


def _has_dates(arrow_type: pa.DataType) -> bool:
    return is_time(arrow_type) and not pa.types.is_time64(arrow_type)


def _ordinary_dates(seconds: np.ndarray) -> tuple[float | None, float | None]:
    """The limits beyond which dates are sentinels, or None on a side that has none."""
    seconds = np.unique(seconds[np.isfinite(seconds)])
    is_suspect = np.isin(seconds // SECONDS_PER_DAY, SENTINEL_DAYS) | (seconds < ORDINARY_SECONDS[0])
    is_suspect |= seconds >= ORDINARY_SECONDS[1]
    ordinary = seconds[~is_suspect]
    if not len(ordinary):
        return None, None
    # In a table of censuses, a gap of decades is nothing special.
    distance = max(SENTINEL_DISTANCE, 5 * np.median(np.diff(ordinary)) if len(ordinary) > 1 else 0)
    gaps = np.flatnonzero(np.diff(seconds) > distance)
    early, late = gaps[seconds[gaps] < ordinary[0]], gaps[seconds[gaps] >= ordinary[-1]]
    return (
        float(seconds[early[-1]] + SECONDS_PER_DAY) if len(early) else None,
        float(seconds[late[0] + 1] - SECONDS_PER_DAY) if len(late) else None,
    )


def _is_exact(arrow_type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(arrow_type) or pa.types.is_decimal(arrow_type))


def _widened(array: pa.Array) -> pa.Array:
    return array.cast(pa.decimal256(WIDE_DECIMAL, getattr(array.type, "scale", 0)))


def _find_origin(known: pa.Array, numbers: np.ndarray) -> str | None:
    """The least value, if a float cannot hold the values but can hold their distances from it."""
    if not _is_exact(known.type):
        return None
    largest = LARGEST_EXACT / 10 ** min(getattr(known.type, "scale", 0), 4)
    return str(int(pc.min(known).as_py())) if np.abs(numbers).max() >= largest > np.ptp(numbers) else None


def _exact_values(offsets: np.ndarray, origin: Decimal, decimals: int | None, arrow_type: pa.DataType) -> pa.Array:
    """The origin plus each offset, with none of a float's noise in the last digits."""
    if pa.types.is_decimal(arrow_type):
        scale, highest = arrow_type.scale, 10 ** (arrow_type.precision - arrow_type.scale)
        limits = np.array([-highest - int(origin) + 10**-scale, highest - int(origin) - 10**-scale], float)
    else:
        scale, integers = 0, np.iinfo(str(arrow_type))
        limits = np.array([integers.min - int(origin), integers.max - int(origin)], float)
    limits = np.where(np.abs(limits) * 10**scale < LARGEST_EXACT, limits, limits * (1 - 1e-15))
    digits = scale if decimals is None else min(scale, decimals)
    nearest = pa.array(offsets.clip(*limits), from_pandas=True).cast(pa.decimal256(WIDE_DECIMAL, digits))
    return pc.add(nearest, origin).cast(arrow_type)
