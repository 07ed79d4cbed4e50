"""Learns a number's offset from its anchors: a linear estimate, then boosted trees on what that leaves."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace as changed

from ...stored import Stored
from ...table.column import Column
from ...table.scale import Scale
from ..base import Task
from ..features import Features
from ..forest import Boosting, Forest
from ..residuals import Guesses
from .cells import Cells
from .clues import ClueReader, Clues
from .lessons import Examples, plan_boosting, read_row, row_numbers
from .nearby import SheetAnchor
from .regression import WILD_SPREADS, Slopes, Spread

# These were chosen on the tables of benchmarks/series.py and the panels of benchmarks/tables.toml.
FEWEST_TREE_ROWS = 250
LEAST_TREE_GAIN = 0.01  # of the squared validation error, below which the trees are not worth their time
# Trees learn residuals in units of a power of each cell's spread. In a smooth series, quiet and restless entities then
# teach alike. In a noisy one, whose offsets reach this share of the column's deviation, large errors matter most.
NOISY_OFFSET, NOISY_POWER, SMOOTH_POWER = 0.2, 0.25, 1.0


class Inputs(NamedTuple):
    """All that is read of some cells, as matrices."""

    clues: Clues
    numbers: np.ndarray  # of the row
    linear: np.ndarray
    doubts: np.ndarray
    for_trees: np.ndarray

    @classmethod
    def of(cls, clues: Clues, features: Features, row: np.ndarray) -> "Inputs":
        numbers = row_numbers(features, row)
        linear = np.hstack([clues.offsets, clues.group_effects, numbers])
        return cls(
            clues, numbers, linear, np.hstack([clues.doubts, numbers]), np.hstack([clues.offsets, clues.context, row])
        )


class Known(NamedTuple):
    """Examples and their offsets, which are NaN where a cell has no anchor."""

    inputs: Inputs
    truth: np.ndarray


class Tried(NamedTuple):
    """Guesses of cells that they were not learned from, and the truth."""

    guesses: Guesses
    truth: np.ndarray

    @classmethod
    def join(cls, parts: list["Tried"]) -> "Tried":
        """Without the cells that had no anchor or no neighbour."""
        (values, numbers, spreads), truth = (
            Guesses.join([part.guesses for part in parts]),
            np.concatenate([part.truth for part in parts]),
        )
        kept = ~np.isnan(truth) & ~np.isnan(values if values.ndim == 1 else values[:, 0])
        return cls(Guesses(values[kept], numbers[kept], None if spreads is None else spreads[kept]), truth[kept])


class Fitted(NamedTuple):
    learner: "OffsetLearner"
    validated: Tried
    crossed: Tried  # the linear estimates of the training cells, by cross-validation


class OffsetLearner(Stored):
    reader: ClueReader
    features: Features
    unit: float  # the mean size of an offset, in which the rest is counted
    ranges: np.ndarray  # [anchors, 2] the least and the greatest offset from each that training saw
    slopes: Slopes
    spread: Spread
    power: float
    forest: Forest | None = None

    @classmethod
    def fit(
        cls, task: Task, target: str, reader: ClueReader, fold: int | None, earlier: "OffsetLearner | None"
    ) -> "Fitted | None":
        """With no fold it learns from all rows. An `earlier` one settles the unit and the count of trees."""
        allowed = np.ones(len(task.table), bool) if fold is None else task.split.training(fold)
        anchoring = reader.anchoring.learned_from(task.table, target, allowed)
        reader = changed(reader, anchoring=anchoring)
        examples = Examples.of(task, target, allowed, anchoring.anchors, is_training=True)
        values = examples.cells.numbers(target)
        clues = reader.read(replace(examples.cells, counted=values), task.columns)
        offsets = anchoring.offsets(values, clues.bases.levels)
        if np.isnan(offsets[: examples.distinct]).all():
            return None
        unit = earlier.unit if earlier else float(np.nanmean(np.abs(offsets))) or 1e-15
        from_each = anchoring.offsets(values[:, None], clues.bases.each) / unit
        ranges = np.nan_to_num(np.column_stack([np.fmin.reduce(from_each), np.fmax.reduce(from_each)]))

        sheet = anchoring.line.columns if isinstance(anchoring.line, SheetAnchor) else []
        outcome = Column(target, "number", scale=Scale.fit(offsets))
        features, row = examples.row_features(task, outcome, pa.array(offsets, from_pandas=True), unread=sheet)
        training = Known(Inputs.of(clues, features, row), offsets / unit)
        slopes, spread, crossed = _fit_linear(training, examples.distinct)
        scale = task.columns[target].scale
        is_noisy = anchoring.measure.kind == "difference" and scale and unit > NOISY_OFFSET * scale.deviation
        learner = cls(reader, features, unit, ranges, slopes, spread, NOISY_POWER if is_noisy else SMOOTH_POWER)

        boosting = plan_boosting(task, examples)
        checked = None if fold is None else learner._validation(task, target, fold)
        if earlier and earlier.forest:
            learner.forest = Forest.fit(*learner._rest(training), boosting._replace(rounds=earlier.forest.rounds))
        elif checked and not earlier and examples.distinct >= FEWEST_TREE_ROWS:
            learner.forest = learner._helpful_forest(training, checked, boosting)
        validated = Tried(learner.guess(checked.inputs), checked.truth) if checked else crossed
        return Fitted(learner, validated, crossed)

    def _validation(self, task: Task, target: str, fold: int) -> Known:
        anchoring = self.reader.anchoring
        cells = Examples.of(task, target, task.split.folds[fold], anchoring.anchors, is_training=False).cells
        inputs = self.read(cells, task.columns)
        return Known(inputs, anchoring.offsets(cells.numbers(target), inputs.clues.bases.levels) / self.unit)

    def read(self, cells: Cells, columns: Mapping[str, Column]) -> Inputs:
        return Inputs.of(self.reader.read(cells, columns), self.features, read_row(self.features, cells.row, columns))

    def guess(self, inputs: Inputs) -> Guesses:
        """Offsets, counted in the learner's unit."""
        offsets, spreads = (
            self.slopes.predict(inputs.linear, inputs.clues.situations),
            self.spread.predict(inputs.doubts),
        )
        if self.forest is not None:
            offsets = offsets + spreads**self.power * self.forest.predict(inputs.for_trees)[:, 0]
        return Guesses(offsets, inputs.numbers, spreads)

    def _rest(self, known: Known) -> tuple[np.ndarray, np.ndarray]:
        """What the trees read, and the residuals of the linear estimate that they learn."""
        estimates, _, spreads = self.guess(known.inputs)
        assert spreads is not None
        rest = (known.truth - estimates).clip(-WILD_SPREADS * spreads, WILD_SPREADS * spreads) / spreads**self.power
        return known.inputs.for_trees[~np.isnan(rest)], rest[~np.isnan(rest)]

    def _helpful_forest(self, training: Known, checked: Known, boosting: Boosting) -> Forest | None:
        matrix, rest = self._rest(checked)
        if not rest.any():
            return None
        forest = Forest.fit(*self._rest(training), boosting, (matrix, rest))
        left = rest - forest.predict(matrix)[:, 0]
        return forest if (left**2).sum() < (1 - LEAST_TREE_GAIN) * (rest**2).sum() else None


def _fit_linear(training: Known, distinct_rows: int) -> tuple[Slopes, Spread, Tried]:
    inputs, usable = training.inputs, np.flatnonzero(~np.isnan(training.truth))
    truth, doubts = training.truth[usable], inputs.doubts[usable]
    # Halfway from weights by each cell's spread to equal ones, or the quietest cells would decide the slopes for all.
    scales = np.sqrt(Spread.fit(doubts, truth - np.median(truth)).predict(doubts))
    situations, rows = inputs.clues.situations[usable], usable % distinct_rows
    slopes, estimates = Slopes.fit(inputs.linear[usable], situations, truth, scales, rows)
    spread = Spread.fit(doubts, truth - estimates)
    return slopes, spread, Tried(Guesses(estimates, inputs.numbers[usable], spread.predict(doubts)), truth)
