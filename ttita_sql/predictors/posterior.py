"""The uncertainty of a predictor's parameters, which draws need for valid standard errors.

A Bayesian linear model is fitted to the predictor's residuals. Its mean undoes the shrinkage that early stopping
leaves, which would bias means and slopes. Every draw takes its own sample of it, and shifts all its cells by that.
"""

import numpy as np

from ..stored import Stored
from ..table.hashing import mix, uniform
from .one_hot import one_hot

# These four were chosen on the simulated tables of benchmarks/coverage.py.
PRIOR_PRECISION = 20.0
WEAK_PRIOR = 3.0  # scales the intercept and the row's numbers up, so that the prior hardly shrinks their weights
MAX_SHIFT = 1.0  # for a row unlike any in the fit, where more would make absurd values likely
MAX_STANDARD_DEVIATIONS = 4

MAX_CORRECTED_LABELS = 128


def weakly_shrunk(numbers: np.ndarray) -> np.ndarray:
    """Standardized numbers [rows, N], with NaN for missing, and an intercept, as columns of a design matrix."""
    clipped = np.nan_to_num(numbers).clip(-MAX_STANDARD_DEVIATIONS, MAX_STANDARD_DEVIATIONS)
    return WEAK_PRIOR * np.column_stack([clipped, np.ones(len(numbers))])


def label_residuals(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    commonest = probabilities[:, :MAX_CORRECTED_LABELS]
    return np.asarray(one_hot(truth, commonest.shape[1]) - commonest)


def normal(key: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    radius, angle = uniform(mix(key, np.arange(2 * np.prod(shape)))).reshape(2, *shape)
    return np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)


class Posterior(Stored):
    """Of weights [D, outputs]. A number has one output, in units of its own spread, and labels have a logit each."""

    eigenvalues: np.ndarray  # [D] of the design's Gram matrix
    eigenvectors: np.ndarray  # [D, D]
    means: np.ndarray  # [corrected outputs, D] in that basis
    information: np.ndarray  # [outputs] what one row tells of each: 1 for a number, and a label's share of the rows

    @classmethod
    def fit(cls, design: np.ndarray, residuals: np.ndarray, information: np.ndarray) -> "Posterior":
        """From `design` [rows, D] and `residuals` [rows, corrected outputs]."""
        eigenvalues, eigenvectors = np.linalg.eigh(design.T @ design)
        eigenvalues = eigenvalues.clip(min=0)
        precision = eigenvalues[:, None] * information[: residuals.shape[1]] + PRIOR_PRECISION
        means = eigenvectors.T @ (design.T @ residuals) / precision  # one Newton step from no change
        return cls(
            eigenvalues.astype(np.float32), eigenvectors.astype(np.float32), means.T.astype(np.float32), information
        )

    def shifts(self, design: np.ndarray, key: np.ndarray) -> np.ndarray:
        """How far the draw with this key moves each cell's outputs, [rows, outputs]."""
        precision = self.eigenvalues[:, None] * self.information + PRIOR_PRECISION
        weights = normal(key, precision.shape) / np.sqrt(precision)
        weights[:, : len(self.means)] += self.means.T
        return np.asarray((design @ (self.eigenvectors @ weights)).clip(-MAX_SHIFT, MAX_SHIFT))
