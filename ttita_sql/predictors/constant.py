"""The mean, the commonest label or the commonest text, whatever the row."""

from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..steps import Steps
from ..stored import Stored
from ..table.column import Column
from ..table.metrics import main_score
from ..table.table import Table
from ..table.values import TEXT, most_common, without_blanks
from .base import Predictor, Query, Task
from .estimates import Estimate, LabelEstimate, NumberEstimate, TextEstimate
from .histogram import Histogram
from .posterior import normal

SEGMENTS = 100
COMPARED_TEXTS = 500
MAX_TEXT_CHARACTERS = 4_000  # about as long as a generated text can be


def _resampled(counts: np.ndarray, key: np.ndarray | None) -> np.ndarray:
    """Shares from counts. For a draw they vary about as much as those of another sample of this size would."""
    if key is not None:
        counts = counts * np.exp(normal(key, counts.shape) / np.sqrt(counts.clip(min=1)))
    return np.asarray(counts / counts.sum())


class ConstantNumber(Stored, tag="number"):
    mean: float
    edges: np.ndarray  # the quantiles of the known values
    count: int

    def estimate(self, cells: int) -> NumberEstimate:
        def distribute(key: np.ndarray | None) -> Histogram:
            shares = _resampled(np.full(len(self.edges) - 1, self.count / (len(self.edges) - 1)), key)
            return Histogram(self.edges[None, :-1], self.edges[None, 1:], np.broadcast_to(shares, (cells, len(shares))))

        return NumberEstimate(np.full(cells, self.mean), distribute)


class ConstantLabel(Stored, tag="label"):
    counts: np.ndarray

    def estimate(self, cells: int) -> LabelEstimate:
        def distribute(key: np.ndarray | None) -> np.ndarray:
            return np.broadcast_to(_resampled(self.counts, key), (cells, len(self.counts)))

        return LabelEstimate(distribute(None), distribute)


class ConstantText(Stored, tag="text"):
    text: str | None  # None where every common text holds someone's private details
    expected_overlap: float

    def estimate(self, cells: int) -> TextEstimate:
        return TextEstimate(pa.repeat(pa.scalar(self.text, TEXT), cells), np.full(cells, self.expected_overlap))


Answer = ConstantNumber | ConstantLabel | ConstantText


def _fit_answer(table: Table, column: Column, among: np.ndarray) -> Answer:
    known = table.is_known(column.name)
    rows = np.flatnonzero(known & among if (known & among).any() else known)
    if column.scale is not None:
        unit = column.scale.unit
        numbers = (column.numbers(table)[rows] / unit).clip(column.scale.low, column.scale.high)
        edges = np.quantile(numbers, np.linspace(0, 1, SEGMENTS + 1), method="nearest")
        return ConstantNumber(float(numbers.mean().clip(edges[0], edges[-1]) * unit), edges * unit, len(rows))
    if column.labels is not None:
        return ConstantLabel(np.bincount(column.indexes(table)[rows], minlength=len(column.labels)) + 0.1)
    assert column.privacy is not None
    texts = table[column.name].take(rows)
    common = most_common(texts)[0][:100]
    short = common.filter(pc.less_equal(pc.utf8_length(common), MAX_TEXT_CHARACTERS))
    shareable = without_blanks(column.privacy.keep_own_details(short, [])).drop_null()
    if not len(shareable):
        return ConstantText(None, 0)
    compared = texts[:COMPARED_TEXTS]
    return ConstantText(
        shareable[0].as_py(), main_score("text", pa.repeat(shareable[0], len(compared)), compared)[1].value
    )


class Constant(Predictor):
    is_simple = True
    folds: list[dict[str, Answer]]  # by target; a single fold once it is finished

    @classmethod
    def suits(cls, task: Task, target: str) -> bool:
        return True

    @classmethod
    def fit(cls, task: Task) -> Steps[Self]:
        yield from ()
        return cls([cls._answers(task, task.split.training(fold)) for fold in range(len(task.split.folds))])

    def finish(self, task: Task) -> Steps[Self]:
        yield from ()
        return type(self)([self._answers(task, np.ones(len(task.table), bool))])

    @staticmethod
    def _answers(task: Task, among: np.ndarray) -> dict[str, Answer]:
        return {target: _fit_answer(task.table, task.columns[target], among) for target in task.targets}

    def predict(self, query: Query) -> Steps[dict[str, Estimate]]:
        yield from ()
        answers = self.folds[query.fold or 0]
        return {target: answers[target].estimate(len(rows)) for target, rows in query.rows.items() if target in answers}
