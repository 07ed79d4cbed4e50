"""The simple ways of filling a series: the plain line or the entity's mean, and a neighbour's label or text."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..steps import Progress, Steps
from ..stored import Stored
from ..table.column import Column
from ..table.series_history import NOWHERE, Track
from ..table.values import as_text, to_mask
from .anchors import Anchoring, Cells
from .anchors.anchoring import natural_limits
from .anchors.choosing import CLEAR_GAIN, measures_of, sheet_anchor
from .anchors.clues import ClueReader
from .anchors.lessons import Examples
from .anchors.nearby import LevelAnchor, LineAnchor, SheetAnchor
from .anchors.regression import Spread
from .anchors.slots import SLOTS, Slots
from .base import Predictor, Query, Task
from .estimates import Estimate, LabelEstimate, NumberEstimate, TextEstimate
from .residuals import Guesses, NumberResiduals

MAX_EXAMPLES = 10_000
FEWEST_EXAMPLES = 4
AGREEMENTS = 6  # the ways in which a cell's neighbours can agree, as `_agreement` counts them
LEAST_TEXT_ACCURACY = 0.5


class Line(Stored, tag="number"):
    reader: ClueReader
    unit: float  # the mean size of an offset from the line
    spread: Spread
    residuals: NumberResiduals

    @classmethod
    def fit(cls, task: Task, target: str) -> "Line | None":
        column = task.columns[target]
        sheet = sheet_anchor(task.columns, target) if task.table.series is None else None
        cells = Examples.of(task, target, ~task.split.test, [sheet] if sheet else [], False, MAX_EXAMPLES).cells
        if len(cells) < FEWEST_EXAMPLES:
            return None
        values = cells.numbers(target)
        measure, line = measures_of(task.table, column, values)[0], sheet or LineAnchor(0)
        anchoring = Anchoring(measure, [line], natural_limits(task.table[target], column.kind))
        offsets = anchoring.offsets(values, line.base(cells, measure))
        if (usable := ~np.isnan(offsets)).sum() < FEWEST_EXAMPLES:
            return None
        if isinstance(line, SheetAnchor):
            plain = anchoring.offsets(values, np.median(measure.levels(values)))
            if np.abs(offsets[usable]).sum() >= np.abs(plain[usable]).sum() / np.exp(CLEAR_GAIN):
                return None
        elif measure.kind != "angle":
            from_level = anchoring.offsets(values, LevelAnchor().base(cells, measure))
            if (from_level[usable] ** 2).sum() < (offsets[usable] ** 2).sum():
                anchoring.anchors, offsets = [LevelAnchor(), line], from_level

        reader, unit = ClueReader(anchoring, [], {}, [], None), float(np.abs(offsets[usable]).mean()) or 1e-15
        doubts, truth = reader.read(cells, task.columns).doubts[usable], offsets[usable] / unit
        spread = Spread.fit(doubts, truth)
        return cls(reader, unit, spread, NumberResiduals.fit(_no_offset(spread.predict(doubts)), truth))

    def estimate(self, cells: Cells, columns: Mapping[str, Column]) -> NumberEstimate:
        clues = self.reader.read(cells, columns)
        offsets = self.residuals.estimate(_no_offset(self.spread.predict(clues.doubts)))
        return self.reader.anchoring.restore(offsets.mapped(lambda counted: counted * self.unit), clues.bases.levels)


def _no_offset(spreads: np.ndarray) -> Guesses:
    return Guesses(np.zeros(len(spreads)), np.empty((len(spreads), 0)), spreads)


class NeighbourLabel(Stored, tag="label"):
    chances: np.ndarray  # [AGREEMENTS, SLOTS] how often each slot held the true label

    @classmethod
    def fit(cls, task: Task, target: str) -> "NeighbourLabel | None":
        cells = Examples.of(task, target, ~task.split.test, [], False, MAX_EXAMPLES).cells
        slots = Slots.of(cells, task.columns[target])
        if (usable := ~np.isnan(slots.labels[:, 0])).sum() < FEWEST_EXAMPLES:
            return None
        counts = np.zeros((AGREEMENTS, SLOTS))
        np.add.at(
            counts, (_agreement(slots)[usable], slots.holding(task.columns[target].indexes(cells.row))[usable]), 1
        )
        counts += counts.sum(0) / counts.sum()  # one average case, for an agreement that was rare
        return cls(counts / counts.sum(1, keepdims=True))

    def estimate(self, cells: Cells, columns: Mapping[str, Column]) -> LabelEstimate:
        slots = Slots.of(cells, columns[cells.target])
        probabilities = slots.probabilities(self.chances[_agreement(slots)], columns[cells.target])
        return LabelEstimate(probabilities, lambda _: probabilities)


def _agreement(slots: Slots) -> np.ndarray:
    nearest, opposite, usual = slots.labels[:, :3].T
    with_opposite = np.select([np.isnan(opposite), nearest == opposite], [0, 1], 2)
    return np.where(nearest == usual, with_opposite, with_opposite + AGREEMENTS // 2)


class NeighbourText(Stored, tag="text"):
    """A text is copied only where the two nearest known ones are the same, so that it is no single row's own."""

    accuracy: float

    @classmethod
    def fit(cls, task: Task, target: str) -> "NeighbourText | None":
        cells = Examples.of(task, target, ~task.split.test, [], False, MAX_EXAMPLES).cells
        hits = pc.equal(_repeated_text(cells), as_text(cells.row[target])).drop_null()
        accuracy = to_mask(hits).sum() / (len(hits) + 1)
        return cls(float(accuracy)) if accuracy > LEAST_TEXT_ACCURACY else None

    def estimate(self, cells: Cells, columns: Mapping[str, Column]) -> TextEstimate:
        return TextEstimate(_repeated_text(cells), np.full(len(cells), self.accuracy))


def _repeated_text(cells: Cells) -> pa.Array:
    assert cells.place is not None
    history, entities, times = cells.place
    texts = as_text(cells.place.column(cells.target))
    track = Track(history.entities, history.times, np.where(to_mask(texts.is_valid()), 0, np.nan))
    rows = track.rows_at(track.around(entities, times, 2, cells.skipped).positions)
    # One on each side, or at an end, the last two on the other side.
    pairs = np.select([rows[:, 1, :1] == NOWHERE, rows[:, 0, :1] == NOWHERE], [rows[:, 0], rows[:, 1]], rows[:, :, 0])
    first, second = (texts.take(pa.array(part, mask=part == NOWHERE)) for part in pairs.T.copy())
    return pc.if_else(pc.equal(first, second), first, None)


class Interpolation(Predictor):
    """It learns only how far it misses, so one fit serves all folds."""

    is_simple = True
    extrapolates = True
    targets: dict[str, Line | NeighbourLabel | NeighbourText]

    @classmethod
    def suits(cls, task: Task, target: str) -> bool:
        if (series := task.table.series) is not None:
            return target not in series.names and task.columns[target].kind != "key"
        return task.columns[target].is_numeric and sheet_anchor(task.columns, target) is not None

    @classmethod
    def fit(cls, task: Task) -> Steps[Self]:
        targets = {}
        for done, target in enumerate(task.targets):
            column = task.columns[target]
            way = Line if column.is_numeric else NeighbourText if column.kind == "text" else NeighbourLabel
            if (fitted := way.fit(task, target)) is not None:
                targets[target] = fitted
            yield Progress("Training", (done + 1) / len(task.targets))
        return cls(targets)

    def finish(self, task: Task) -> Steps[Self]:
        yield from ()
        return type(self)({target: self.targets[target] for target in task.targets})

    def predict(self, query: Query) -> Steps[dict[str, Estimate]]:
        estimates: dict[str, Estimate] = {}
        for done, (target, rows) in enumerate(query.rows.items()):
            if target in self.targets:
                estimates[target] = self.targets[target].estimate(Cells.of(query.table, target, rows), query.columns)
            yield Progress("Imputing", (done + 1) / len(query.rows))
        return estimates
