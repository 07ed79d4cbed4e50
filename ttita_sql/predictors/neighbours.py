"""The weighted vote of the most similar training rows."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import geometric_mean

import numpy as np

from ..table.column import Column
from ..table.table import Table
from .base import Task
from .features import Features
from .learner import Guessed, Learner, LearnerPredictor, Lesson, suits_few_rows
from .one_hot import one_hot

MAX_COLUMNS = 16
MAX_DONORS = 2**14
MAX_LABELS = 2_000
NEIGHBOURS = 32
DECAYS = np.array([0.5, 1.5, 4, 10, 30])  # the number of places over which a neighbour's weight falls by e
LEAST_RELEVANCE = 0.01  # a column that says nothing alone may still matter together with others
# Coordinates are whole numbers of this many steps to a standard deviation. Distances are then exact, so the same
# neighbours are found in any batch.
STEPS = 30
PRIOR_WEIGHT = 0.05  # of the labels' overall shares, in a vote whose weights sum to 1
CACHED_DISTANCES = 2**18


class NeighbourLearner(Learner):
    features: Features
    centers: np.ndarray  # [F]
    weights: np.ndarray  # [F] steps for each unit of a feature
    donors: np.ndarray  # [donors, F] int8, with the lowest value for missing
    truth: np.ndarray  # [donors]
    decay: float
    label_shares: np.ndarray | None = None

    @classmethod
    def fit(cls, lesson: Lesson) -> "NeighbourLearner":
        learner = cls._remember(lesson, DECAYS[-1])
        if len(lesson.validation):
            found = learner._nearest(learner.features.read(lesson.table, lesson.columns, lesson.validation))
            truth = lesson.truth(lesson.validation)
            losses = [learner._squared_error(learner._vote(found, decay), truth) for decay in DECAYS]
            learner.decay = float(DECAYS[np.argmin(losses)])
        return learner

    @classmethod
    def refit(cls, lesson: Lesson, earlier: Sequence["NeighbourLearner"]) -> "NeighbourLearner":
        return cls._remember(lesson, geometric_mean(each.decay for each in earlier))

    @classmethod
    def _remember(cls, lesson: Lesson, decay: float) -> "NeighbourLearner":
        features, matrix = Features.fit(lesson, MAX_COLUMNS)
        relevance = np.array([lesson.relevance[part.column] for part in features.parts]) + LEAST_RELEVANCE
        weights = np.repeat(np.sqrt(relevance / relevance.max()), [part.width for part in features.parts]) * STEPS
        centers = np.nansum(matrix, 0) / (~np.isnan(matrix)).sum(0).clip(min=1)
        donors = np.nan_to_num(_coordinates(matrix[:MAX_DONORS], centers, weights), nan=-128).astype(np.int8)
        truth = lesson.truth(lesson.training[:MAX_DONORS])
        shares = None if lesson.target.is_numeric else lesson.label_shares()
        return cls(features, centers, weights, donors, truth, float(decay), shares)

    @cached_property
    def _donor_terms(self) -> np.ndarray:
        """[2F + 1, donors], so that one product gives each donor's squared distance, with its number as a fraction."""
        missing = self.donors == -128
        values = np.where(missing, 0.0, self.donors)
        squares = np.where(missing, np.rint(self.weights**2), values**2)  # a missing value is expected to be typical
        return np.hstack([-2 * values, squares, np.arange(len(values))[:, None] / MAX_DONORS]).T.copy()

    def _nearest(self, matrix: np.ndarray) -> np.ndarray:
        """The donors [rows, NEIGHBOURS], nearest first, over the features that each row has."""
        points, count = _coordinates(matrix, self.centers, self.weights), min(NEIGHBOURS, len(self.donors))
        terms = np.hstack([np.nan_to_num(points), ~np.isnan(points), np.ones((len(points), 1))])
        nearest, size = np.empty((len(points), count)), max(1, CACHED_DISTANCES // len(self.donors))
        for start in range(0, len(points), size):
            distances = terms[start : start + size] @ self._donor_terms
            distances.partition(count - 1)
            nearest[start : start + size] = distances[:, :count]
        return (np.sort(nearest) % 1 * MAX_DONORS).astype(np.int64)

    def _vote(self, found: np.ndarray, decay: float) -> np.ndarray:
        weights = np.exp(-np.arange(found.shape[1]) / decay)
        weights /= weights.sum()
        if self.label_shares is None:
            return np.asarray((self.truth[found] * weights).sum(1))
        rows, labels = len(found), len(self.label_shares)
        places = self.truth[found] + labels * np.arange(rows)[:, None]
        votes = np.bincount(places.ravel(), np.tile(weights, rows), rows * labels).reshape(rows, labels)
        return np.asarray((1 - PRIOR_WEIGHT) * votes + PRIOR_WEIGHT * self.label_shares)

    def _squared_error(self, votes: np.ndarray, truth: np.ndarray) -> float:
        wanted = truth if self.label_shares is None else one_hot(truth, votes.shape[1])
        return float(((votes - wanted) ** 2).sum())

    def guess(self, table: Table, columns: Mapping[str, Column], rows: np.ndarray) -> Guessed:
        matrix = self.features.read(table, columns, rows)
        found = self._nearest(matrix)
        spreads = None if self.label_shares is not None else self.truth[found].std(1) + self.truth.std() / 10 + 1e-12
        return Guessed(self._vote(found, self.decay), spreads)


def _coordinates(matrix: np.ndarray, centers: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.rint((matrix - centers) * weights).clip(-127, 127)


class Neighbours(LearnerPredictor[NeighbourLearner]):
    learner = NeighbourLearner
    is_for_few_rows = True

    @classmethod
    def suits(cls, task: Task, target: str) -> bool:
        return suits_few_rows(task, target, MAX_LABELS)
