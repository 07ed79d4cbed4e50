"""How every predictor missed one target's validation cells, in a form that gives the loss of any blend of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..predictors import predictor_class
from ..predictors.base import Task
from ..table.column import Column
from .trials import Trial

TINY = 1e-300
# These two were chosen on the benchmark's mixed tables.
PRIOR_CELLS = 60  # what the table's other targets show of the predictors counts as this many cells
HANDICAP = 0.3  # in standard errors of the loss, for a predictor that a table of this size has usually outgrown
MAX_USUAL_LOSS = 2  # so that the other targets cannot overrule a clear lead on this one
WIDE_RANGE = 20  # the ratio of a column's large values to its small ones, beyond which relative errors count too


@dataclass
class Contest:
    """The loss is the squared error: of a number in standard deviations, or of the labels' probabilities."""

    names: list[str]  # P predictors
    fallback: str  # the best that never abstains, and whose answers stand in where another does
    errors: np.ndarray  # [P, cells, outputs]
    importance: np.ndarray  # [cells] the weight of each one's squared error
    products: np.ndarray  # [cells, P, P], so that a cell's loss under the weights w is w @ products @ w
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
        importance, best = np.ones(len(truth)), int(np.abs(errors).mean((1, 2)).argmin())
        if column.is_numeric:
            is_anchored = predictor_class(names[best]).extrapolates and turn is None
            importance = _importance(column, truth, errors[best, :, 0], is_anchored)
        products = np.einsum("pco,qco->cpq", errors, errors) * importance[:, None, None]
        return cls(names, fallback, errors, importance, products, None if column.is_numeric else truth, turn)

    def steadied(self, usual: "UsualProducts", is_small_table: bool) -> "Contest":
        """The same, with what is known beforehand standing in for the cells that it lacks.

        A few wild errors can outweigh hundreds of cells, so their effective number is what counts.
        """
        best = self.losses({min(self.names, key=self.mean_losses().__getitem__): 1}) + TINY
        cells = 1 / ((best / best.sum()) ** 2).sum()
        prior = best.mean() * np.array([[usual[first, second] for second in self.names] for first in self.names])
        # What is usual is clipped, so it would flatter a predictor that is far behind on this target.
        own = self.products.mean(0)
        is_far_behind = own.diagonal() > MAX_USUAL_LOSS * best.mean()
        prior = np.where(is_far_behind[:, None] | is_far_behind, own, prior)
        share = PRIOR_CELLS / (PRIOR_CELLS + cells)
        is_outgrown = np.array([predictor_class(name).is_for_few_rows and not is_small_table for name in self.names])
        handicaps = np.where(is_outgrown, HANDICAP * best.mean() / np.sqrt(cells), 0)
        return replace(
            self, products=(1 - share) * self.products + share * prior + (handicaps[:, None] + handicaps) / 2
        )

    def losses(self, weights: Mapping[str, float]) -> np.ndarray:
        vector = self._vector(weights)
        return np.asarray(self.products @ vector @ vector)

    def squared_error(self, weights: Mapping[str, float]) -> float:
        """The plain mean, in which no cell counts more than another."""
        return float((np.tensordot(self._vector(weights), self.errors, 1) ** 2).mean())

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


UsualProducts = Mapping[tuple[str, str], float]


def usual_products(contests: Iterable[Contest]) -> UsualProducts:
    """For each pair of predictors, the median over a table's targets of their errors' product, beside the best one's loss."""
    found: dict[tuple[str, str], list[float]] = {}
    for contest in contests:
        means = contest.products.mean(0)
        relative = (means / max(means.diagonal().min(), TINY)).clip(-MAX_USUAL_LOSS, MAX_USUAL_LOSS)
        for (i, j), product in np.ndenumerate(relative):
            found.setdefault((contest.names[i], contest.names[j]), []).append(product)
    return {pair: float(np.median(products)) for pair, products in found.items()}


def _errors(column: Column, estimates: list, truth: np.ndarray, turn: float | None) -> np.ndarray:
    """[cells, outputs] of one predictor."""
    if (scale := column.scale) is None:
        scores = np.concatenate([part.scores for part in estimates], dtype=np.float32)
        scores[np.arange(len(scores)), truth] -= 1
        return scores
    guesses = np.concatenate([part.means for part in estimates]) / scale.unit
    errors = guesses - (truth / scale.unit).clip(scale.low, scale.high)
    if turn is not None:
        half = turn / scale.unit / 2
        errors = (errors + half) % (2 * half) - half
    return np.asarray(errors[:, None] / scale.deviation)


def _importance(column: Column, truth: np.ndarray, best_errors: np.ndarray, is_anchored: bool) -> np.ndarray:
    """Where sizes differ greatly, relative errors count as much as absolute ones. Else a few large rows would decide."""
    scale, equal = column.scale, np.ones(len(truth))
    if scale is None or column.kind != "number" or not (is_anchored or scale.low > 0):
        return equal
    sizes = np.abs((truth / scale.unit + best_errors * scale.deviation).clip(scale.low, scale.high))
    small, large = np.quantile(sizes[sizes > 0] if sizes.any() else equal, [0.05, 0.95])
    if large < WIDE_RANGE * small and not is_anchored:
        return equal
    # Where a column holds zeros or changes its sign, a size near zero says nothing of the error to expect.
    least = small / WIDE_RANGE if scale.low > 0 else max(small, np.median(np.abs(best_errors)) * scale.deviation)
    squares, relative = best_errors**2 + TINY, (small / sizes.clip(min=least)) ** 2
    return np.asarray(equal + relative * squares.mean() / max((squares * relative).mean(), TINY))
