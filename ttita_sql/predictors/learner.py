"""Makes a predictor from a learner, which only has to guess one target from its row.

This module fits one for each target and fold, and turns its guesses into estimates with intervals and draws.
"""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from ..options import TrainOptions
from ..steps import Steps, in_parallel
from ..stored import Stored
from ..table.column import Column
from ..table.hashing import hash_text, mix, uniform
from ..table.table import Table
from .base import Predictor, Query, Task, shuffled
from .estimates import Estimate
from .one_hot import one_hot
from .related import Related
from .residuals import Guesses, LabelResiduals, NumberResiduals

MAX_TRAINING_ROWS = {"fast": 25_000, "normal": 100_000, "best": 500_000}
MAX_SEEN_ROWS = 3_000  # of training, whose residuals are looked at
MAX_PROBABILITIES = 2**22  # cells times labels
# A real gap often lacks other cells too. In a draw those may have been drawn already, so training meets both cases.
SHARED_GAP_STRENGTH = 0.6
# New rows may lack an input that training always had, or bring an unseen label. So the most relevant inputs are
# hidden in a few training rows, where the table can spare them.
GUARDED_INPUTS = 3
GUARDED_ROWS = 1_000
LEAST_GAP_SHARE = 0.03
CORRECTED_COLUMNS = 12
# Gaps often gather at one end of an input, where a predictor flattens out. So the first few are corrected by a curve.
CURVED_COLUMNS = 4
SQUARE_DIVISOR = 3  # keeps a square within the range to which inputs are clipped
CORRECTED_LABELS = 2  # of each, the commonest
ROWS_PER_CORRECTION = 10
MIN_REFIT_GAIN = 1.15  # learning again is not worth its time for fewer than this many times the rows
# By effort. In a larger table, lines and neighbours add little to the trees and the networks.
FEW_ROWS = {"fast": 1_000, "normal": 3_000, "best": math.inf}


@dataclass(frozen=True)
class Lesson:
    """One target to learn from some rows."""

    table: Table
    columns: Mapping[str, Column]
    target: Column
    training: np.ndarray  # rows in random order, so that the first few are a sample
    validation: np.ndarray  # none when refitting
    relevance: Mapping[str, float]  # of the other columns, highest first
    options: TrainOptions
    share: float  # of the predictor's time, which all its lessons divide among them
    find_related: Callable[[], list[Related]] = list

    @classmethod
    def of(cls, task: Task, target: str, fold: int | None) -> "Lesson":
        """With no fold, every known row trains."""
        column, known = task.columns[target], task.table.is_known(target)
        validating = np.zeros(len(known), bool) if fold is None else task.split.folds[fold]
        training = known if fold is None else known & task.split.training(fold)
        hidden = task.shared_gap_masks(target, SHARED_GAP_STRENGTH)
        for name in list(task.relevance[target])[:GUARDED_INPUTS]:
            if (~task.table.is_known(name)).mean() < LEAST_GAP_SHARE and len(known) >= GUARDED_ROWS:
                luck = uniform(mix(np.arange(len(known), dtype=np.uint64), hash_text(name)))
                hidden[name] = hidden.get(name, False) | (luck < LEAST_GAP_SHARE) & ~validating
        table = task.table.hiding(hidden)
        rows = shuffled(training)[: MAX_TRAINING_ROWS[task.options.effort]]
        share = 1 / (len(task.targets) * len(task.split.folds))
        checked = shuffled(known & validating)[: _most_cells(column)]
        related = partial(task.related, fold or 0)
        return cls(table, task.columns, column, rows, checked, task.relevance[target], task.options, share, related)

    def truth(self, rows: np.ndarray) -> np.ndarray:
        """Standardized numbers, or indexes of labels."""
        target = self.target
        return (target.standardized(self.table) if target.is_numeric else target.indexes(self.table))[rows]

    def label_shares(self) -> np.ndarray:
        """Each label's share of the training rows. One that only held-out rows have is rare, but not impossible."""
        assert self.target.labels is not None
        counts = np.bincount(self.truth(self.training), minlength=len(self.target.labels)) + 0.1
        return np.asarray(counts / counts.sum())


def _most_cells(column: Column) -> int:
    return MAX_PROBABILITIES // (len(column.labels) if column.labels is not None else 1)


class Guessed(NamedTuple):
    values: np.ndarray  # [cells] standardized numbers, or [cells, labels] probabilities
    spreads: np.ndarray | None = None  # [cells] in proportion to the error that each number can expect


class Learner(Stored):
    @classmethod
    def fit(cls, lesson: Lesson) -> Self:
        raise NotImplementedError

    @classmethod
    def refit(cls, lesson: Lesson, earlier: Sequence[Self]) -> Self:
        """Learns from more rows. Settings that need validation rows come from the `earlier` learners, one for each fold."""
        return cls.fit(lesson)

    def guess(self, table: Table, columns: Mapping[str, Column], rows: np.ndarray) -> Guessed:
        raise NotImplementedError


class Learned[AnyLearner: Learner](Stored):
    """One target's learners, and how they miss."""

    folds: list[AnyLearner]  # a single one once it is finished
    corrected: list[str]  # the most relevant columns. A draw corrects the target's slope on each.
    number_residuals: NumberResiduals | None = None
    label_residuals: LabelResiduals | None = None

    def guess(self, fold: int, table: Table, columns: Mapping[str, Column], rows: np.ndarray) -> Guesses:
        inputs = [np.empty((len(rows), 0))]
        for place, column in enumerate(columns[name] for name in self.corrected):
            if column.is_numeric:
                numbers = column.standardized(table)[rows, None]
                inputs += [numbers, numbers**2 / SQUARE_DIVISOR] if place < CURVED_COLUMNS else [numbers]
            else:
                inputs.append(one_hot(column.indexes(table)[rows], CORRECTED_LABELS))
        values, spreads = self.folds[fold].guess(table, columns, rows)
        return Guesses(values, np.hstack(inputs), spreads)


def suits_few_rows(task: Task, target: str, max_labels: int) -> bool:
    """Whether the table is small, and the target is no text, has relevant inputs and few enough labels."""
    column = task.columns[target]
    if len(task.table) > FEW_ROWS[task.options.effort]:
        return False
    return column.kind != "text" and bool(task.relevance[target]) and len(column.labels or ()) <= max_labels


class LearnerPredictor[AnyLearner: Learner](Predictor):
    learner: ClassVar[type[Learner]]
    targets: dict[str, Learned[AnyLearner]]

    @classmethod
    def fit(cls, task: Task) -> Steps[Self]:
        learned = yield from in_parallel("Training", [partial(cls._learn, task, target) for target in task.targets])
        return cls({target: each for target, each in zip(task.targets, learned, strict=True) if each is not None})

    @classmethod
    def _learn(cls, task: Task, target: str) -> Learned | None:
        lessons = [Lesson.of(task, target, fold) for fold in range(len(task.split.folds))]
        if time.monotonic() > task.deadline or not all(len(lesson.training) for lesson in lessons):
            return None
        truth = np.concatenate([lesson.truth(lesson.validation) for lesson in lessons])
        if not len(truth):
            return None
        corrected = list(task.relevance[target])[
            : min(CORRECTED_COLUMNS, len(lessons[0].training) // ROWS_PER_CORRECTION)
        ]
        learned = Learned([cls.learner.fit(lesson) for lesson in lessons], corrected)
        like_real_gaps = task.table.hiding(task.shared_gap_masks(target))
        guesses = Guesses.join(
            [learned.guess(fold, like_real_gaps, task.columns, each.validation) for fold, each in enumerate(lessons)]
        )
        seen = None
        if len(lessons) == 1:  # with several folds, most rows have been validation rows
            (lesson,) = lessons
            rows = lesson.training[: min(MAX_SEEN_ROWS, _most_cells(lesson.target))]
            seen = learned.guess(0, lesson.table, task.columns, rows), lesson.truth(rows)
        if task.columns[target].is_numeric:
            return replace(learned, number_residuals=NumberResiduals.fit(guesses, truth, seen))
        return replace(learned, label_residuals=LabelResiduals.fit(guesses, truth, seen))

    def finish(self, task: Task) -> Steps[Self]:
        targets = [target for target in task.targets if target in self.targets]
        learned = yield from in_parallel("Training", [partial(self._relearn, task, target) for target in targets])
        return type(self)(dict(zip(targets, learned, strict=True)))

    def _relearn(self, task: Task, target: str) -> Learned:
        learned, lesson = self.targets[target], Lesson.of(task, target, None)
        learner, rows_before = learned.folds[0], (task.table.is_known(target) & task.split.training(0)).sum()
        has_time = time.monotonic() < task.deadline and (task.options.effort != "fast" or len(learned.folds) > 1)
        if has_time and len(lesson.training) >= MIN_REFIT_GAIN * rows_before:
            learner = learner.refit(lesson, learned.folds)
        return replace(learned, folds=[learner])

    def predict(self, query: Query) -> Steps[dict[str, Estimate]]:
        return query.by_target(self.targets, partial(self._estimate, query))

    def _estimate(self, query: Query, target: str) -> Estimate:
        learned, scale = self.targets[target], query.columns[target].scale
        guesses = learned.guess(query.fold or 0, query.table, query.columns, query.rows[target])
        if learned.label_residuals is not None:
            return learned.label_residuals.estimate(guesses)
        assert learned.number_residuals is not None and scale is not None
        return learned.number_residuals.estimate(guesses).mapped(scale.restore)
