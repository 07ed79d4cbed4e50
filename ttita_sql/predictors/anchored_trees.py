"""Boosted trees that start from a nearby value: a number's anchor, or the neighbours of a label in a series."""

import time
from functools import partial
from typing import Self

import numpy as np
from msgspec.structs import replace

from ..steps import Steps, in_parallel
from ..stored import Stored
from .anchors import Cells, choose_anchor
from .anchors.clues import ClueReader
from .anchors.lessons import Examples
from .anchors.offsets import Fitted, OffsetLearner, Tried
from .anchors.slots import SlotLearner
from .base import Predictor, Query, Task
from .estimates import Estimate, LabelEstimate, NumberEstimate
from .learner import MAX_PROBABILITIES
from .residuals import LabelResiduals, NumberResiduals

MAX_CHOOSING_CELLS = 3_000
FEWEST_VALIDATION_CELLS = 60  # to tell how a number's guesses miss
MOST_LOG_VARIANCE = 0.5  # beyond this, the mean of a ratio rests on its rarest values


class AnchoredNumber(Stored, tag="number"):
    folds: list[OffsetLearner]  # a single one once it is finished
    residuals: NumberResiduals

    @classmethod
    def fit(cls, task: Task, target: str) -> "AnchoredNumber | None":
        table, training, seed = task.table, task.split.training(0), task.options.seed
        if (anchoring := choose_anchor(table, task.columns, target, training, seed)) is None:
            return None
        sample = Examples.of(task, target, training, anchoring.anchors, True, MAX_CHOOSING_CELLS).cells
        reader = ClueReader.fit(anchoring, sample, task.columns, list(task.relevance[target]))
        fits: list[Fitted] = []
        for fold in range(len(task.split.folds)):
            if (fitted := OffsetLearner.fit(task, target, reader, fold, fits[0].learner if fits else None)) is None:
                return None
            fits.append(fitted)
        parts = [fitted.validated for fitted in fits]
        # Without trees, cross-validation measured the very same estimates. With them it errs on the wide side.
        has_few = (table.is_known(target) & np.any(task.split.folds, 0)).sum() < FEWEST_VALIDATION_CELLS
        if len(fits) == 1 and (has_few or fits[0].learner.forest is None):
            parts.append(fits[0].crossed)
        tried = Tried.join(parts)
        return cls([fitted.learner for fitted in fits], NumberResiduals.fit(*tried)) if len(tried.truth) else None

    def finish(self, task: Task, target: str) -> "AnchoredNumber":
        earlier = self.folds[0]
        fitted = OffsetLearner.fit(task, target, earlier.reader, None, earlier)
        return replace(self, folds=[fitted.learner if fitted else earlier])

    def estimate(self, cells: Cells, query: Query) -> NumberEstimate:
        learner = self.folds[query.fold or 0]
        inputs, anchoring = learner.read(cells, query.columns), learner.reader.anchoring
        guesses, bases = learner.guess(inputs), inputs.clues.bases
        estimate = self.residuals.estimate(guesses)
        if anchoring.measure.kind == "ratio" and guesses.spreads is not None:
            # The mean of a log-normal lies above its median, by half the variance of its logarithm.
            variances = (np.median(self.residuals.deviations) * guesses.spreads * learner.unit) ** 2
            lifts = variances.clip(max=MOST_LOG_VARIANCE) / 2 / learner.unit
            estimate = NumberEstimate(estimate.means + lifts, estimate.distribute)
        lowest, highest = learner.ranges[bases.chosen].T[:, :, None]
        offsets = estimate.mapped(lambda counted: counted.clip(lowest, highest) * learner.unit)
        return anchoring.restore(offsets, bases.levels, inputs.clues.typical)


class AnchoredLabel(Stored, tag="label"):
    folds: list[SlotLearner]
    residuals: LabelResiduals

    @classmethod
    def fit(cls, task: Task, target: str) -> "AnchoredLabel | None":
        learners: list[SlotLearner] = []
        parts, column = [], task.columns[target]
        assert column.labels is not None
        for fold, validating in enumerate(task.split.folds):
            if (learner := SlotLearner.fit(task, target, fold, learners[0] if learners else None)) is None:
                return None
            most = MAX_PROBABILITIES // len(column.labels)
            cells = Examples.of(task, target, validating, [], is_training=False, most=most).cells
            learners.append(learner)
            parts.append(Tried(learner.guess(cells, task.columns), column.indexes(cells.row)))
        tried = Tried.join(parts)
        return cls(learners, LabelResiduals.fit(*tried)) if len(tried.truth) else None

    def finish(self, task: Task, target: str) -> "AnchoredLabel":
        return replace(self, folds=[SlotLearner.fit(task, target, None, self.folds[0]) or self.folds[0]])

    def estimate(self, cells: Cells, query: Query) -> LabelEstimate:
        return self.residuals.estimate(self.folds[query.fold or 0].guess(cells, query.columns))


class AnchoredTrees(Predictor):
    extrapolates = True
    targets: dict[str, AnchoredNumber | AnchoredLabel]

    @classmethod
    def suits(cls, task: Task, target: str) -> bool:
        column, series = task.columns[target], task.table.series
        if series is not None and target in series.constants:
            return False
        return column.is_numeric or (column.kind == "category" and series is not None and target not in series.names)

    @classmethod
    def fit(cls, task: Task) -> Steps[Self]:
        def learn(target: str) -> AnchoredNumber | AnchoredLabel | None:
            if time.monotonic() > task.deadline:
                return None
            return (AnchoredNumber if task.columns[target].is_numeric else AnchoredLabel).fit(task, target)

        learned = yield from in_parallel("Training", [partial(learn, target) for target in task.targets])
        return cls({target: each for target, each in zip(task.targets, learned, strict=True) if each is not None})

    def finish(self, task: Task) -> Steps[Self]:
        def relearn(target: str) -> AnchoredNumber | AnchoredLabel:
            learned = self.targets[target]
            if time.monotonic() > task.deadline:
                return replace(learned, folds=learned.folds[:1])
            return learned.finish(task, target)

        learned = yield from in_parallel("Training", [partial(relearn, target) for target in task.targets])
        return type(self)(dict(zip(task.targets, learned, strict=True)))

    def predict(self, query: Query) -> Steps[dict[str, Estimate]]:
        def estimate(target: str) -> Estimate:
            return self.targets[target].estimate(Cells.of(query.table, target, query.rows[target]), query)

        return query.by_target(self.targets, estimate)
