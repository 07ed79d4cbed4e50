"""A linear model that takes missing inputs in its stride, as it treats the row as jointly normal.

It needs the fewest rows of any predictor that reads the row.
"""

from collections.abc import Mapping

import numpy as np

from ..table.column import Column
from ..table.table import Table
from .base import Task
from .features import Features
from .learner import Guessed, Learner, LearnerPredictor, Lesson, suits_few_rows
from .one_hot import one_hot
from .residuals import sharpened

MAX_COLUMNS = 16
MAX_ROWS = 2_000
MAX_LABELS = 32
EM_STEPS = 4
LEAST_PENALTY = 0.1  # in rows. It keeps a covariance invertible.
LEAST_SIGNAL = (
    0.02  # the share of variance that the features are taken to explain, even where they seem to explain none
)
LEAST_PROBABILITY = 0.02  # as a share of an even split, since a line can fall below zero
CACHED_ROWS = 1_024


def complete(centered: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gives each NaN in `centered` [rows, F] its expectation under a normal distribution.

    Also gives the covariance that remains for each pattern of gaps [patterns, F, F], and each row's pattern.
    """
    missing, precision = np.isnan(centered), np.linalg.inv(covariance)
    packed = np.ascontiguousarray(np.packbits(missing, axis=1))
    _, firsts, patterns = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    both_missing = missing[firsts, :, None] & missing[firsts, None, :]
    remaining = np.linalg.inv(np.where(both_missing, precision, np.eye(len(precision)))) * both_missing
    known = np.nan_to_num(centered)
    return known - np.einsum("rij,rj->ri", remaining[patterns], known @ precision), remaining, patterns


def fit_normal(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of `rows` [rows, F] with NaN for missing, by expectation maximization."""
    count, width = rows.shape
    mean = np.nansum(rows, 0) / (~np.isnan(rows)).sum(0).clip(min=1)
    completed, unexplained = np.nan_to_num(rows - mean), np.diag(np.isnan(rows).sum(0))
    for _ in range(EM_STEPS):
        covariance = (completed.T @ completed + unexplained + LEAST_PENALTY * np.eye(width)) / count
        completed, remaining, patterns = complete(rows - mean, covariance)
        unexplained = np.tensordot(np.bincount(patterns), remaining, 1)
        mean, completed = mean + completed.mean(0), completed - completed.mean(0)
    return mean, (completed.T @ completed + unexplained) / count


def _ridge_penalty(covariance: np.ndarray, width: int, rows: int) -> float:
    """The ratio of noise to each feature's share of the signal, which is the best penalty if slopes are random."""
    inputs, cross = covariance[:width, :width] + LEAST_PENALTY / rows * np.eye(width), covariance[:width, width:]
    explained = np.trace(cross.T @ np.linalg.solve(inputs, cross)) / max(np.trace(covariance[width:, width:]), 1e-12)
    noise = np.clip((1 - explained) * rows / max(1, rows - width - 1), 0, 1 - LEAST_SIGNAL)
    return float(max(LEAST_PENALTY, width * noise / (1 - noise)) / rows)


class LinearLearner(Learner):
    features: Features
    mean: np.ndarray  # [F + outputs] of the features, and then of the number or of an indicator for each label
    covariance: np.ndarray
    penalty: float  # added to the features' variances
    is_numeric: bool

    @classmethod
    def fit(cls, lesson: Lesson) -> "LinearLearner":
        features, matrix = Features.fit(lesson, min(MAX_COLUMNS, 1 + len(lesson.training) // 4))
        mean, covariance = fit_normal(np.hstack([matrix[:MAX_ROWS], _outcomes(lesson, lesson.training[:MAX_ROWS])]))
        penalty = _ridge_penalty(covariance, matrix.shape[1], min(len(matrix), MAX_ROWS))
        return cls(features, mean, covariance, penalty, lesson.target.is_numeric)

    def _regress(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The expected outcomes [rows, outputs], and the variance of the first [rows]."""
        width = matrix.shape[1]
        inputs, cross = self.covariance[:width, :width] + self.penalty * np.eye(width), self.covariance[:width, width:]
        slopes = np.linalg.solve(inputs, cross)
        noise = max(self.covariance[width, width] - cross[:, 0] @ slopes[:, 0], 1e-12)
        expected, variances = np.empty((len(matrix), slopes.shape[1])), np.empty(len(matrix))
        for start in range(0, len(matrix), CACHED_ROWS):
            batch = slice(start, start + CACHED_ROWS)
            completed, remaining, patterns = complete(matrix[batch] - self.mean[:width], inputs)
            expected[batch] = self.mean[width:] + completed @ slopes
            variances[batch] = noise + (remaining @ slopes[:, 0] @ slopes[:, 0])[patterns]
        # Rounded far below the model's error, so that a product's last digits cannot differ between batches.
        return np.rint(expected * 2**20) / 2**20, variances

    def guess(self, table: Table, columns: Mapping[str, Column], rows: np.ndarray) -> Guessed:
        matrix = self.features.read(table, columns, rows)
        expected, variances = self._regress(matrix)
        if self.is_numeric:
            return Guessed(expected[:, 0], np.sqrt(variances))
        return Guessed(sharpened(expected.clip(min=LEAST_PROBABILITY / expected.shape[1]), 1))


def _outcomes(lesson: Lesson, rows: np.ndarray) -> np.ndarray:
    truth, labels = lesson.truth(rows), lesson.target.labels
    return truth[:, None] if labels is None else one_hot(truth, len(labels)).astype(float)


class Linear(LearnerPredictor[LinearLearner]):
    learner = LinearLearner
    is_for_few_rows = True

    @classmethod
    def suits(cls, task: Task, target: str) -> bool:
        return suits_few_rows(task, target, MAX_LABELS)
