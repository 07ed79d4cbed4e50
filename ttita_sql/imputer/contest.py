"""How every predictor missed one target's validation cells, in a form that gives the loss of any blend of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..predictors import predictor_class
from ..predictors.base import Task
from ..table.column import Column
from .trials import Trial

TINY = 1e-300
WIDE_RANGE = 20  # the ratio of a column's large values to its small ones, beyond which relative errors count too


@dataclass
class Contest:
    """The loss is the squared error: of a number in standard deviations, or of the labels' probabilities."""

    names: list[str]  # P predictors
    fallback: str  # the best that never abstains, and whose answers stand in where another does
    errors: np.ndarray  # [P, cells, outputs]
    importance: np.ndarray  # [cells] the weight of each one's squared error
    true_labels: np.ndarray | None
    turn: float | None  # of an angle, the value at which it starts again

    @classmethod
    def of(cls, task: Task, target: str, trial: Trial) -> "Contest":
        names, column = trial.predictors, task.columns[target]
        turn = task.series.turns.get(target) if task.series else None
        truth = (column.numbers(task.table) if column.is_numeric else column.indexes(task.table))[trial.all_rows]
        reliable = [name for name in names if trial.is_complete(name) and not predictor_class(name).extrapolates]
        fallback = min(reliable, key=lambda name: (_errors(column, trial.alone(name, name), truth, turn) ** 2).sum())
        errors = np.array([_errors(column, trial.alone(name, fallback), truth, turn) for name in names])
        if not column.is_numeric:
            return cls(names, fallback, errors, np.ones(len(truth)), truth, None)
        best = int(np.abs(errors).mean((1, 2)).argmin())
        is_anchored = predictor_class(names[best]).extrapolates and turn is None
        return cls(names, fallback, errors, _importance(column, truth, errors[best, :, 0], is_anchored), None, turn)

    @cached_property
    def products(self) -> np.ndarray:
        """[cells, P, P], so that a cell's loss under the weights w is w @ products @ w."""
        return np.asarray(np.einsum("pco,qco->cpq", self.errors, self.errors) * self.importance[:, None, None])

    def losses(self, weights: Mapping[str, float]) -> np.ndarray:
        vector = self._vector(weights)
        return np.asarray(self.products @ vector @ vector)

    def mean_losses(self) -> dict[str, float]:
        return {name: float(self.products[:, i, i].mean()) for i, name in enumerate(self.names)}

    def hits(self, weights: Mapping[str, float]) -> np.ndarray:
        """1 where the blend's likeliest label is the true one. It is 0 elsewhere, and for numbers."""
        if self.true_labels is None:
            return np.zeros(len(self.importance))
        scores = np.tensordot(self._vector(weights), self.errors, 1)
        scores[np.arange(len(scores)), self.true_labels] += 1
        return np.asarray(scores.argmax(-1) == self.true_labels, float)

    def _vector(self, weights: Mapping[str, float]) -> np.ndarray:
        return np.array([weights.get(name, 0) for name in self.names])


def _errors(column: Column, estimates: list, truth: np.ndarray, turn: float | None) -> np.ndarray:
    """[cells, outputs] of one predictor."""
    if (scale := column.scale) is None:
        scores = np.concatenate([part.scores for part in estimates], dtype=np.float32)
        scores[np.arange(len(scores)), truth] -= 1
        return scores
    errors = np.concatenate([part.means for part in estimates]) / scale.unit - (truth / scale.unit).clip(
        scale.low, scale.high
    )
    if turn is not None:
        half = turn / scale.unit / 2
        errors = (errors + half) % (2 * half) - half
    return np.asarray(errors[:, None] / scale.deviation)


def _importance(column: Column, truth: np.ndarray, best_errors: np.ndarray, is_anchored: bool) -> np.ndarray:
    """Where sizes differ greatly, relative errors count as much as absolute ones. Else a few large rows would decide."""
    scale, equal = column.scale, np.ones(len(truth))
    if scale is None or scale.low <= 0 or column.kind != "number":
        return equal
    sizes = (truth / scale.unit + best_errors * scale.deviation).clip(scale.low, scale.high)
    small, large = np.quantile(sizes, [0.05, 0.95])
    if large < WIDE_RANGE * small and not is_anchored:
        return equal
    squares, relative = best_errors**2 + TINY, (small / sizes.clip(min=small / WIDE_RANGE)) ** 2
    return np.asarray(equal + relative * squares.mean() / max((squares * relative).mean(), TINY))
