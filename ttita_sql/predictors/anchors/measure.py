"""How far one value lies from another: as a difference, a log ratio or a turn."""

from typing import Literal

import numpy as np

from ...stored import Stored

MAX_LEVEL = 1e30  # so that sums and squares of wild values stay finite
MAX_LOGARITHM = 700  # the exponential of more overflows


class Measure(Stored):
    """Turns values into levels, on which offsets add up, and back."""

    kind: Literal["difference", "ratio", "angle"]
    unit: float = 1.0  # a power of two near the column's size, or the full turn of an angle
    origin: float = 0.0  # the value whose level is 0, or for a ratio, minus infinity

    def __hash__(self) -> int:
        return hash((self.kind, self.unit, self.origin))

    def levels(self, values: np.ndarray) -> np.ndarray:
        """NaN where a ratio meets a value at or below its origin."""
        with np.errstate(over="ignore"):
            counted = (values - self.origin) / self.unit
        if self.kind == "ratio":
            return np.log(np.where(counted > 0, counted, np.nan)).clip(-MAX_LOGARITHM, MAX_LOGARITHM)
        return counted.clip(-MAX_LEVEL, MAX_LEVEL)

    def values(self, levels: np.ndarray) -> np.ndarray:
        """The inverse of `levels`. It always rises, so an angle may lie outside its turn until it is `wrapped`."""
        with np.errstate(over="ignore"):
            counted = np.exp(levels.clip(max=MAX_LOGARITHM)) if self.kind == "ratio" else levels
            return (counted * self.unit + self.origin).clip(np.finfo(float).min, np.finfo(float).max)

    def offsets(self, levels: np.ndarray, bases: np.ndarray) -> np.ndarray:
        """An angle's offset goes the short way round."""
        offsets = levels - bases
        return offsets - np.rint(offsets) if self.kind == "angle" else offsets

    def wrapped(self, values: np.ndarray) -> np.ndarray:
        return (values - self.origin) % self.unit + self.origin if self.kind == "angle" else values

    def log_stretch(self, levels: np.ndarray) -> np.ndarray:
        """The logarithm of how far the value moves for a step of its level, which makes measures comparable."""
        return np.log(self.unit) + (levels if self.kind == "ratio" else np.zeros(levels.shape))
