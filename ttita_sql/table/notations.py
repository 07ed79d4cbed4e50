"""Integers whose digits spell a date or a time, such as 20231231 and 1745."""

import numpy as np

from ..stored import Stored
from .values import SECONDS_PER_DAY

HOURS, SIXTIETHS, MONTHS, WEEKS = (0, 24), (0, 60), (1, 12), (1, 52)
YEARS = (1800, 2200)
MIN_VALID_SHARE = 0.98  # of the distinct values; the rest are codes such as 0 and 99999999
MIN_DATES = 5
MIN_CLOCK_TIMES = 18  # so many other numbers all end below 60 once in ten thousand times


class Notation(Stored):
    """A head, followed by pairs of digits that each count within a cycle."""

    cycles: tuple[tuple[int, int], ...]  # the first value and the length of each, from the left
    has_date: bool = False  # whether the head is yyyymmdd; any other head is a plain number
    highest: int | None = None  # on the scale of `read`: 23:59 for a time of day

    @property
    def unit(self) -> int:
        """The last digit's worth on the scale of `read`."""
        return SECONDS_PER_DAY // int(np.prod([length for _, length in self.cycles])) if self.has_date else 1

    def read(self, numbers: np.ndarray) -> np.ndarray:
        """Dates as seconds since 1970, and the others as a count of their last cycle's steps. NaN if invalid."""
        is_valid = (numbers >= 0) & (numbers < 1e15) & (numbers == np.rint(numbers))
        digits = np.where(is_valid, numbers, 0).astype(np.int64)
        counts = digits // 100 ** len(self.cycles)
        if self.has_date:
            spelled, counts = counts, _days_since_1970(counts)
            is_valid &= _spelled_dates(counts) == spelled
        for place, (first, length) in enumerate(self.cycles, start=1):
            within = digits // 100 ** (len(self.cycles) - place) % 100 - first
            is_valid &= (within >= 0) & (within < length)
            counts = counts * length + within
        return np.where(is_valid, counts * float(self.unit), np.nan)

    def write(self, measured: np.ndarray) -> np.ndarray:
        """The nearest valid digits."""
        nearest = np.rint(np.nan_to_num(measured).clip(-1e15, 1e15) / self.unit)
        counts = (nearest if self.has_date else nearest.clip(0, self.highest)).astype(np.int64)
        digits = np.zeros_like(counts)
        for place, (first, length) in enumerate(reversed(self.cycles)):
            counts, within = np.divmod(counts, length)
            digits += (within + first) * 100**place
        head = _spelled_dates(counts) if self.has_date else counts
        return np.where(np.isnan(measured), np.nan, head * 100.0 ** len(self.cycles) + digits)


def _days_since_1970(spelled: np.ndarray) -> np.ndarray:
    months = (spelled // 10_000 - 1970) * 12 + spelled // 100 % 100 - 1
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64) + spelled % 100 - 1


def _spelled_dates(days: np.ndarray) -> np.ndarray:
    dates = days.astype("datetime64[D]")
    month_starts = dates.astype("datetime64[M]")
    years, months = np.divmod(month_starts.astype(np.int64), 12)
    return (years + 1970) * 10_000 + (months + 1) * 100 + (dates - month_starts).astype(np.int64) + 1


def find_notation(distinct: np.ndarray) -> Notation | None:
    """`distinct` are a column's finite values, in order."""
    if len(distinct) < MIN_DATES or (distinct != np.rint(distinct)).any():
        return None
    typical = np.median(distinct)
    for cycles in (), (HOURS,), (HOURS, SIXTIETHS), (HOURS, SIXTIETHS, SIXTIETHS):
        if YEARS[0] <= typical / 100 ** (2 + len(cycles)) < YEARS[1]:
            return _if_valid(Notation(cycles, has_date=True), distinct)
    if YEARS[0] <= typical / 100 < YEARS[1] and len(np.unique(distinct // 100)) > 1:
        if monthly := _if_valid(Notation((MONTHS,)), distinct):
            return monthly
        if (distinct % 100).min() > 0 and (weekly := _if_evident(Notation((WEEKS,)), distinct)):
            return weekly
    if distinct[0] < 0:
        return None
    if distinct[-1] <= 2400:
        return _if_evident(Notation((SIXTIETHS,), highest=24 * 60 - 1), distinct)
    if distinct[-1] <= 240_000 and typical >= 10_000:
        return _if_evident(Notation((SIXTIETHS, SIXTIETHS), highest=SECONDS_PER_DAY - 1), distinct)
    return None


def _if_valid(notation: Notation, distinct: np.ndarray) -> Notation | None:
    invalid = np.isnan(notation.read(distinct))
    is_code = np.isin(distinct, [-1, 0, *(10**digits - 1 for digits in range(4, 15))])
    return notation if (~invalid | is_code).mean() >= MIN_VALID_SHARE and (~invalid).sum() >= MIN_DATES else None


def _if_evident(notation: Notation, distinct: np.ndarray) -> Notation | None:
    """Most numbers are valid clock times, so the column must pass through several hours and never show 60 to 99."""
    heads = distinct // 100
    # The first and the last hundred may just be cut short, and a multiple of 50 ends below 60 in any case.
    telling = distinct[(heads > heads[0]) & (heads < heads[-1]) & (distinct % 50 > 0)]
    if len(telling) < MIN_CLOCK_TIMES / (2 if (telling % 5 == 0).all() else 1) or (telling % 100).max() < 30:
        return None
    return _if_valid(notation, distinct) if (distinct % 100 < 60).all() else None
