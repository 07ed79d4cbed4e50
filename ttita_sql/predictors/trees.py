"""Boosted trees on the row's numbers, times and labels."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..table.column import Column
from ..table.table import Table
from .base import Task
from .features import Features
from .forest import Boosting, Forest
from .learner import Guessed, Learner, LearnerPredictor, Lesson
from .starting import Start

MIN_KNOWN = 60  # with fewer, trees can only find what a line or the neighbours do
MAX_COLUMNS = 40
MAX_LABELS = 32  # each has trees of its own, so the rarer ones count as one
MIN_LABEL_SHARE = 0.004
MIN_ROWS_PER_LABEL = 20
MIN_COVERED_SHARE = 0.6  # of the rows, by the labels that have trees
# What a tree of 31 leaves takes on one core, fitted to timings of scikit-learn 1.9.
TREE_SECONDS = 0.0012
CELL_SECONDS = 5e-9
# The rounds that a learning rate needs are about this number divided by it.
RATE_TIMES_ROUNDS = 12
# A smaller table gets less than the effort's time, as its trees soon stop gaining.
CELLS_PER_SECOND = 6_000
LEAST_SECONDS = 1
ROWS_PER_BIN, FEWEST_BINS = 10, 63  # finer bins only cost a small table time
LEAST_SIGNAL = 0.1  # columns that say nothing of a target alone may still explain this share of it together
SPREAD_BOOSTING = Boosting("poisson", rounds=12, learning_rate=0.3, leaves=8, min_leaf_rows=50, bins=31)
SPREAD_ROWS = range(1_000, 6_000)


class Effort(NamedTuple):
    seconds: float  # of one core, for all targets together
    least_rate: float
    leaves: int  # the most
    bins: int


EFFORTS = {"fast": Effort(1.5, 0.2, 16, 63), "normal": Effort(7, 0.08, 31, 255), "best": Effort(200, 0.03, 31, 255)}


class TreeLearner(Learner):
    features: Features
    forest: Forest
    learning_rate: float
    start: Start
    spread_forest: Forest | None = None  # the logarithm of the error that a number's guess can expect
    # For each label: the forest's output that stands for it, and its share of that output's probability.
    outputs: np.ndarray | None = None
    shares: np.ndarray | None = None

    @classmethod
    def fit(cls, lesson: Lesson) -> "TreeLearner":
        return cls._grow(lesson, None)

    @classmethod
    def refit(cls, lesson: Lesson, earlier: Sequence["TreeLearner"]) -> "TreeLearner":
        by_rounds = sorted(earlier, key=lambda each: each.forest.rounds)
        return cls._grow(lesson, by_rounds[len(earlier) // 2])

    @classmethod
    def _grow(cls, lesson: Lesson, earlier: "TreeLearner | None") -> "TreeLearner":
        (features, matrix), start = Features.fit(lesson, MAX_COLUMNS, calendar=True), Start.fit(lesson)
        begun, checked_begun = (
            start.read(lesson.table, lesson.columns, rows) for rows in (lesson.training, lesson.validation)
        )
        matrix = np.hstack([matrix, begun.features])
        checked = np.hstack([features.read(lesson.table, lesson.columns, lesson.validation), checked_begun.features])
        truth, checked_truth = lesson.truth(lesson.training), lesson.truth(lesson.validation)
        outputs, shares = (None, None) if lesson.target.is_numeric else _group_labels(lesson)
        trees_per_round = 1 if outputs is None or outputs.max() < 2 else outputs.max() + 1
        boosting = _plan_boosting(lesson, matrix, trees_per_round, start)
        if earlier is not None:
            boosting = boosting._replace(rounds=earlier.forest.rounds, learning_rate=earlier.learning_rate)
        if outputs is not None:
            validation = (checked, outputs[checked_truth]) if outputs.any() else None
            forest = Forest.fit(matrix, outputs[truth], boosting._replace(loss="log_loss"), validation)
            return cls(features, forest, boosting.learning_rate, start, None, outputs, shares)
        truth = begun.rest(truth)
        forest = Forest.fit(matrix, truth, boosting, (checked, checked_begun.rest(checked_truth)))
        learner = cls(features, forest, boosting.learning_rate, start)
        if earlier is not None and earlier.spread_forest is None:
            return learner
        if len(truth) >= SPREAD_ROWS.start:
            sample = slice(SPREAD_ROWS.stop)
            guessed = forest.predict(matrix[sample])
            errors = np.abs(truth[sample] - guessed[:, 0])
            # The floor keeps a few exact guesses from making a spread of almost zero.
            floored = errors + errors.mean() / 20 + 1e-12
            learner.spread_forest = Forest.fit(np.hstack([matrix[sample], guessed]), floored, SPREAD_BOOSTING)
        return learner

    def guess(self, table: Table, columns: Mapping[str, Column], rows: np.ndarray) -> Guessed:
        begun = self.start.read(table, columns, rows)
        matrix = np.hstack([self.features.read(table, columns, rows), begun.features])
        if self.outputs is not None:
            return Guessed(self.forest.probabilities(matrix)[:, self.outputs] * self.shares)
        rest, spreads = self.forest.predict(matrix), begun.stretches
        if self.spread_forest is not None:
            spreads = spreads * np.exp(self.spread_forest.predict(np.hstack([matrix, rest]))[:, 0])
        return Guessed(begun.guesses + begun.stretches * rest[:, 0], spreads)


def _group_labels(lesson: Lesson) -> tuple[np.ndarray, np.ndarray]:
    """Each label's output and its share of it. The rare labels share the last output."""
    shares = lesson.label_shares()
    ranks = np.argsort(np.argsort(-shares, kind="stable"))
    seen = len(np.unique(lesson.truth(lesson.training)))
    common = min(int((shares >= MIN_LABEL_SHARE).sum()), MAX_LABELS, seen - 1)
    outputs = np.minimum(ranks, common)
    return outputs, shares / np.bincount(outputs, shares)[outputs]


def _plan_boosting(lesson: Lesson, matrix: np.ndarray, trees_per_round: int, start: Start) -> Boosting:
    """Small steps where there is time for many, and small trees for few rows or a noisy number.

    It reads no clock, so training repeats.
    """
    effort, rows = EFFORTS[lesson.options.effort], len(matrix)
    may_be_noisy = lesson.target.is_numeric and not start.has_guess
    signal = float(np.clip(sum(lesson.relevance.values()), LEAST_SIGNAL, 1)) if may_be_noisy else 1
    leaves = int(np.clip(np.sqrt(rows * signal) / 4, 4, effort.leaves))
    tree_seconds = TREE_SECONDS * (0.15 + leaves / 36) + CELL_SECONDS * matrix.size
    # A target of many labels takes more than its share, as early stopping ends most others before their time.
    seconds = np.clip(len(lesson.table) * len(lesson.columns) / CELLS_PER_SECOND, LEAST_SECONDS, effort.seconds)
    affordable = seconds * lesson.share / (tree_seconds * trees_per_round**0.7)
    rate = float(np.clip(RATE_TIMES_ROUNDS / affordable, effort.least_rate, 0.3))
    return Boosting(
        rounds=int(np.clip(affordable, 15, 3 * RATE_TIMES_ROUNDS / rate)),
        learning_rate=rate,
        leaves=leaves,
        min_leaf_rows=int(np.clip(rows // 40, 5, 20 / signal)),
        regularization=3,
        feature_share=0.5 if matrix.shape[1] >= 8 else 1.0,
        patience=int(np.ceil(1 / rate)),
        seed=lesson.options.seed,
        bins=int(np.clip(rows // ROWS_PER_BIN, FEWEST_BINS, effort.bins)),
    )


class Trees(LearnerPredictor[TreeLearner]):
    learner = TreeLearner

    @classmethod
    def suits(cls, task: Task, target: str) -> bool:
        column, known = task.columns[target], task.table.is_known(target).sum()
        if column.labels is not None:
            common = column.labels.counts[:MAX_LABELS]
            if common.sum() < max(MIN_COVERED_SHARE * column.labels.counts.sum(), MIN_ROWS_PER_LABEL * len(common)):
                return False
        return column.kind != "text" and bool(task.relevance[target]) and known >= MIN_KNOWN
