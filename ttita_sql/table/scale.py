"""The centre, spread and range of a column of numbers, unmoved by a few wild values."""

import numpy as np

from ..stored import Stored

TRIMMED_SHARE = 1 / 200  # of each end, to find the range of the ordinary values
WILD_DISTANCE = 20  # a value is wild this many times that range beyond it
MIN_TRIMMED_COUNT = 20


def power_of_two_below(numbers: np.ndarray) -> float:
    return float(2.0 ** (np.frexp(np.abs(numbers).max())[1] - 1))


def tamed(numbers: np.ndarray) -> tuple[np.ndarray, float]:
    """The finite numbers in order, with wild ones clipped, and the unit in which they are now counted.

    One wild value would otherwise set the scale, and pull every expected value towards itself.
    """
    ordered = np.sort(numbers[np.isfinite(numbers)])
    unit = power_of_two_below(ordered)
    ordered = ordered / unit
    trim = max(1, int(len(ordered) * TRIMMED_SHARE)) if len(ordered) >= MIN_TRIMMED_COUNT else 0
    low, high = ordered[trim], ordered[-1 - trim]
    if high > low:
        ordered = ordered.clip(low - WILD_DISTANCE * (high - low), high + WILD_DISTANCE * (high - low))
    rescale = power_of_two_below(ordered)
    return ordered / rescale, unit * rescale


class Scale(Stored):
    unit: float  # a power of two in which the other fields are counted, so that 1e308 cannot overflow
    mean: float
    deviation: float  # the standard deviation, or 1 for a constant
    low: float
    high: float

    @classmethod
    def fit(cls, numbers: np.ndarray) -> "Scale":
        if not np.isfinite(numbers).any():
            return cls(1, 0, 1, 0, 0)
        ordered, unit = tamed(numbers)
        low, high = float(ordered[0]), float(ordered[-1])
        return cls(unit, float(ordered.mean().clip(low, high)), float(ordered.std()) if high > low else 1, low, high)

    def standardize(self, numbers: np.ndarray) -> np.ndarray:
        """In standard deviations from the mean. A number beyond the range counts as its end."""
        with np.errstate(over="ignore"):
            return ((numbers / self.unit).clip(self.low, self.high) - self.mean) / self.deviation

    def restore(self, standardized: np.ndarray) -> np.ndarray:
        """The inverse of `standardize`, which gives the ends of the range exactly."""
        numbers = self.mean + self.deviation * standardized
        lowest, highest = self.standardize(np.array([-np.inf, np.inf]))
        numbers = np.where(standardized <= lowest, self.low, np.where(standardized >= highest, self.high, numbers))
        return numbers * self.unit

    def beyond(self, numbers: np.ndarray) -> np.ndarray:
        """How many standard deviations outside the range each number lies, and 0 for NaN."""
        with np.errstate(over="ignore"):
            counted = numbers / self.unit
            return np.nan_to_num(np.abs(counted - counted.clip(self.low, self.high)) / self.deviation)
