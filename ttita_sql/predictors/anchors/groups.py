"""The level of a row's group, such as a school class. The model stores it, so no other row is needed to fill."""

from collections.abc import Mapping

import numpy as np

from ...stored import Stored
from ...table.column import Column
from ...table.hashing import hash_column
from ...table.scale import Scale
from ...table.series_history import find_sorted, take
from ...table.table import Table
from ...table.values import as_numbers, is_number
from .cells import Cells
from .measure import Measure

FEWEST_GROUPS = 8
FEWEST_LABEL_GROUPS = 30  # other predictors do well enough with fewer labels
LEAST_EXPLAINED = 0.08  # the share of the variance, beyond what the row's numbers explain, that a group must explain
LEAST_Z_SCORE = 4
MOST_ORDER = 0.5  # the correlation between the levels of groups 1, 2, 3 and those of 2, 3, 4; more marks an amount
MAX_CANDIDATES, MAX_GROUPINGS, MAX_INPUTS = 16, 3, 32
MAX_TESTED_ROWS = 20_000


class GroupAnchor(Stored, tag="group"):
    """A linear fit on the row's numbers, plus the group's mean residual, shrunk as a random effect is."""

    column: str
    inputs: dict[str, Scale]
    slopes: np.ndarray  # the intercept comes first
    hashes: np.ndarray  # of the groups' names, sorted
    sums: np.ndarray
    counts: np.ndarray
    shrinkage: float  # in rows: the variance within groups over that between them

    def base(self, cells: Cells, measure: Measure) -> np.ndarray:
        return self._fitted(cells.row) + self.effect(cells, measure)

    def effect(self, cells: Cells, measure: Measure) -> np.ndarray:
        """NaN for a group of which no other row is known."""
        groups = find_sorted(self.hashes, hash_column(cells.row[self.column]))
        own = measure.levels(cells.counted) - self._fitted(cells.row)
        sums = take(self.sums, groups) - np.nan_to_num(own)
        counts = take(self.counts, groups) - np.where(np.isnan(own), 0, 1)
        return np.where(counts > 0, sums / (counts.clip(min=1) + self.shrinkage), np.nan)

    def learned_from(self, table: Table, target: str, rows: np.ndarray, measure: Measure) -> "GroupAnchor":
        """The same anchor, with the levels that these rows show."""
        levels = measure.levels(as_numbers(table[target]))
        rows = rows[table.is_known(self.column)[rows] & np.isfinite(levels[rows])]
        part = Table({name: table[name].take(rows) for name in (self.column, *self.inputs)})
        hashes, groups = np.unique(hash_column(part[self.column]), return_inverse=True)
        sums, counts = np.bincount(groups, levels[rows] - self._fitted(part)), np.bincount(groups)
        return GroupAnchor(self.column, self.inputs, self.slopes, hashes, sums, counts, self.shrinkage)

    def _fitted(self, table: Table) -> np.ndarray:
        return np.asarray((_design(table, self.inputs) * self.slopes).sum(1))


def find_groups(
    table: Table, columns: Mapping[str, Column], target: str, rows: np.ndarray, measure: Measure
) -> list[GroupAnchor]:
    """The groupings that explain most of the target. They have no levels until they have `learned_from` rows."""
    entity = table.series.entity if table.series else None
    sample = table.take(rows[:MAX_TESTED_ROWS])
    others = [column for name, column in columns.items() if name not in (target, entity)]
    candidates = [column for column in others if _could_name_groups(sample, column)][:MAX_CANDIDATES]
    if not candidates:
        return []
    inputs = dict([(column.name, column.scale) for column in others if column.scale][:MAX_INPUTS])
    levels = measure.levels(as_numbers(sample[target]))
    design = _design(sample, inputs)
    ridge = np.diag(np.r_[1e-9, np.ones(len(inputs))])
    slopes = np.linalg.solve(design.T @ design + ridge, design.T @ np.nan_to_num(levels, nan=np.nanmedian(levels)))
    residuals = np.nan_to_num(levels - design @ slopes)
    residuals = residuals.clip(*np.quantile(residuals, [0.002, 0.998]))

    found = []
    for column in candidates:
        known = sample.is_known(column.name)
        names = sample[column.name].drop_null()
        keys = as_numbers(names) if column.kind == "number" else hash_column(names)
        explained, shrinkage = _test(np.unique(keys, return_inverse=True)[1], residuals[known], column.kind == "number")
        if explained >= LEAST_EXPLAINED:
            nothing = np.empty(0)
            found.append((explained, GroupAnchor(column.name, inputs, slopes, nothing, nothing, nothing, shrinkage)))
    return [anchor for _, anchor in sorted(found, key=lambda pair: -pair[0])[:MAX_GROUPINGS]]


def _could_name_groups(sample: Table, column: Column) -> bool:
    if column.kind == "number":
        return is_number(sample[column.name].type) and not (as_numbers(sample[column.name]) % 1 > 0).any()
    if column.kind == "category":
        return column.labels is not None and len(column.labels) >= FEWEST_LABEL_GROUPS
    return column.kind == "key" and column.labels is not None


def _test(groups: np.ndarray, residuals: np.ndarray, is_ordered: bool) -> tuple[float, float]:
    """The share of the variance that each row's group mates explain, and the shrinkage, by analysis of variance."""
    counts = np.bincount(groups)
    spare_rows = len(groups) - len(counts)
    if len(counts) < FEWEST_GROUPS or spare_rows < len(counts) / 2 or not residuals.var() > 0:
        return 0, 0
    residuals = residuals - residuals.mean()
    sums = np.bincount(groups, residuals)
    means = sums / counts
    within = ((residuals - means[groups]) ** 2).sum() / spare_rows + 1e-6 * residuals.var()
    between = (sums * means).sum() / (len(counts) - 1)
    if between <= within or np.log(between / within) < LEAST_Z_SCORE * (2 / len(counts) + 2 / spare_rows) ** 0.5:
        return 0, 0
    if (
        is_ordered
        and (np.sqrt(counts[1:] * counts[:-1]) * means[1:] * means[:-1]).sum() > MOST_ORDER * (sums * means).sum()
    ):
        return 0, 0
    shrinkage = within * counts.mean() / (between - within)
    from_mates = (sums[groups] - residuals) / (counts[groups] - 1 + shrinkage)
    return float(1 - ((residuals - from_mates) ** 2).mean() / residuals.var()), float(shrinkage)


def _design(table: Table, inputs: Mapping[str, Scale]) -> np.ndarray:
    numbers = [np.nan_to_num(scale.standardize(as_numbers(table[name]))) for name, scale in inputs.items()]
    return np.column_stack([np.ones(len(table)), *numbers])
