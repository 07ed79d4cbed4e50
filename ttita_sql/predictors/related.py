"""Groups of related numbers, each taken to be jointly normal, on logarithms where a column is positive.

Trees and networks are slow to learn ratios such as rooms to a household. This hands them two things for any pattern of
gaps: what each missing number is expected to be, and how far each known one is from what the others suggest.
"""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from ..stored import Stored
from ..table.column import Column
from ..table.table import Table

MAX_GROUP = 10  # columns. A matrix is kept for every pattern of gaps, so each one more doubles the memory.
MAX_GROUPS = 4
LEAST_RELEVANCE = 0.05  # to a member, for a column to join a group in a table with more numbers than fit into one
MIN_ROWS, MAX_ROWS = 300, 4_000
NOT_POSITIVE_SHARE = 0.001  # a column with fewer values of zero or below has slips there, and still takes logarithms
FITTING_STEPS = 12
# The fit takes the rows to follow Student's t with this many degrees of freedom, so that a few slips cannot blur a tight relation.
DEGREES_OF_FREEDOM = 30
LEAST_VARIANCE = 1e-5  # keeps a covariance invertible
WILD_SURPRISE = 12  # standard deviations. Such a cell is likely a slip, so it says nothing of the others.
LEVEL_STEPS = 2**20  # results are rounded to these, so that a product's last digits cannot differ between batches


class Axis(Stored):
    """Turns one column's numbers into levels, which have a mean near 0 and a standard deviation near 1."""

    column: str
    unit: float
    low: float
    high: float
    is_logged: bool
    mean: float = 0
    deviation: float = 1

    @classmethod
    def fit(cls, column: Column, numbers: np.ndarray) -> Self:
        assert column.scale is not None
        scale = column.scale
        known = np.r_[numbers[~np.isnan(numbers)] / scale.unit, scale.mean]
        least = float(np.quantile(known, NOT_POSITIVE_SHARE, method="lower"))
        is_logged = column.kind == "number" and least > 0 and scale.high > 0
        low = least if is_logged and scale.low <= 0 else scale.low
        axis = cls(column.name, scale.unit, low, scale.high, is_logged)
        levels = axis.levels(known * scale.unit)
        return replace(axis, mean=float(levels.mean()), deviation=float(levels.std()) or 1)

    def levels(self, numbers: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            counted = (numbers / self.unit).clip(self.low, self.high)
        return np.asarray(((np.log(counted) if self.is_logged else counted) - self.mean) / self.deviation)

    def numbers(self, levels: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """The expected numbers, given their levels' means and variances."""
        counted = self.mean + self.deviation * levels
        if self.is_logged:
            counted = np.exp(np.minimum(counted + self.deviation**2 * variances / 2, np.log(self.high)))
        return np.asarray(counted.clip(self.low, self.high) * self.unit)


class Explained(NamedTuple):
    """Each is [rows, columns of the group]."""

    expected: np.ndarray  # the level itself, where it is known
    variances: np.ndarray  # of the expected levels
    surprises: np.ndarray  # of a known cell given the others, in standard deviations. It is 0 for a missing one.


class Patterns(NamedTuple):
    """By pattern of gaps, which has a bit for each known column."""

    precisions: np.ndarray  # [patterns, columns, columns] the inverse covariance of the known ones, and 0 elsewhere
    variances: np.ndarray  # [patterns, columns] that remain
    deviations: np.ndarray  # [patterns, columns] the root of each precision's diagonal, and 1 for a missing column

    @classmethod
    def of(cls, covariance: np.ndarray, patterns: np.ndarray) -> Self:
        width = len(covariance)
        is_known = (patterns[:, None] >> np.arange(width) & 1).astype(bool)
        both_known = is_known[:, :, None] & is_known[:, None, :]
        inverses = np.linalg.inv(np.where(both_known, covariance, np.eye(width)))
        precisions = inverses * both_known
        variances = covariance.diagonal() - (precisions @ covariance * covariance).sum(1)
        return cls(precisions, variances.clip(min=0), np.sqrt(inverses.diagonal(axis1=1, axis2=2)))


@lru_cache(maxsize=2 * MAX_GROUPS)
def _all_patterns(covariance: bytes, width: int) -> Patterns:
    """Cached by value, since each target stores its own copy of a group."""
    return Patterns.of(np.frombuffer(covariance).reshape(width, width), np.arange(2**width))


def _pattern_numbers(levels: np.ndarray) -> np.ndarray:
    return np.asarray(~np.isnan(levels) @ 2 ** np.arange(levels.shape[1]))


class Related(Stored):
    axes: list[Axis]
    center: np.ndarray  # [columns]
    covariance: np.ndarray

    @classmethod
    def fit(cls, table: Table, columns: list[Column], rows: np.ndarray) -> Self:
        """By expectation maximization."""
        axes = [Axis.fit(column, column.numbers(table)[rows]) for column in columns]
        levels = np.column_stack([axis.levels(c.numbers(table)[rows]) for axis, c in zip(axes, columns, strict=True)])
        patterns, owners, counts = np.unique(_pattern_numbers(levels), return_inverse=True, return_counts=True)
        known_counts, jitter = (~np.isnan(levels)).sum(1), LEAST_VARIANCE * np.eye(len(axes))
        center, covariance = np.zeros(len(axes)), np.eye(len(axes))
        for _ in range(FITTING_STEPS):
            precisions, centered = Patterns.of(covariance, patterns).precisions, np.nan_to_num(levels - center)
            pulls = np.einsum("rij,rj->ri", precisions[owners], centered)
            weights = (DEGREES_OF_FREEDOM + known_counts) / (DEGREES_OF_FREEDOM + (pulls * centered).sum(1))
            completed = pulls @ covariance
            shift = weights @ completed / weights.sum()
            center, completed = center + shift, completed - shift
            unexplained = len(rows) * covariance - covariance @ np.tensordot(counts, precisions, 1) @ covariance
            covariance = (completed.T * weights @ completed + unexplained) / len(rows) + jitter
            covariance = (covariance + covariance.T) / 2
        return cls(axes, center, covariance)

    @cached_property
    def names(self) -> list[str]:
        return [axis.column for axis in self.axes]

    def levels(self, table: Table, columns: Mapping[str, Column], rows: np.ndarray) -> np.ndarray:
        """[rows, columns] with NaN for missing."""
        return np.column_stack([axis.levels(columns[axis.column].numbers(table)[rows]) for axis in self.axes])

    def explain(self, levels: np.ndarray) -> Explained:
        explained = self._explain(levels)
        sizes = np.abs(explained.surprises)
        if len(rows := np.flatnonzero(sizes.max(1, initial=0) > WILD_SURPRISE)):
            trusted = levels[rows]
            trusted[np.arange(len(rows)), sizes[rows].argmax(1)] = np.nan
            for part, replacement in zip(explained, self._explain(trusted), strict=True):
                part[rows] = replacement
        return explained

    def _explain(self, levels: np.ndarray) -> Explained:
        patterns, owners = _all_patterns(self.covariance.tobytes(), len(self.axes)), _pattern_numbers(levels)
        pulls = np.einsum("rij,rj->ri", patterns.precisions[owners], np.nan_to_num(levels - self.center))
        parts = self.center + pulls @ self.covariance, patterns.variances[owners], pulls / patterns.deviations[owners]
        return Explained(*(np.rint(part * LEVEL_STEPS) / LEVEL_STEPS for part in parts))


def find_related(
    table: Table, columns: Mapping[str, Column], relevance: Mapping[str, Mapping[str, float]], rows: np.ndarray
) -> list[Related]:
    """Groups that share no column, fitted to `rows`, which come in random order. A small table has none."""
    if len(rows) < MIN_ROWS:
        return []
    left = [name for name, column in columns.items() if column.scale and column.scale.high > column.scale.low]
    groups: list[list[str]] = []
    while len(left) > 1 and len(groups) < MAX_GROUPS:
        group = left if len(left) <= MAX_GROUP else _closest_group(left, relevance)
        if len(group) < 2:
            break
        groups.append(group)
        left = [name for name in left if name not in group]
    return [Related.fit(table, [columns[name] for name in group], rows[:MAX_ROWS]) for group in groups]


def _closest_group(names: list[str], relevance: Mapping[str, Mapping[str, float]]) -> list[str]:
    """Starts from the closest pair, and adds the column that is closest to any member."""
    closeness = np.array([[relevance.get(first, {}).get(second, 0) for second in names] for first in names])
    closeness = np.maximum(closeness, closeness.T)
    members = [int(closeness.max(1).argmax())]
    while len(members) < MAX_GROUP:
        closeness[:, members] = 0
        nearest = closeness[members].max(0)
        if nearest.max() < LEAST_RELEVANCE:
            break
        members.append(int(nearest.argmax()))
    return [names[place] for place in members]
