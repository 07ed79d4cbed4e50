"""Chooses each target's blend of predictors on the validation cells."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..predictors import PREDICTORS, predictor_class
from ..predictors.base import Task
from ..store.schema import Blend
from ..table.metrics import main_score
from .trials import Trial

# A lead within the noise is as likely to be a loss on new rows, so a blend must lead the best simple method by this
# many standard errors.
REQUIRED_LEAD = 0.5
RESAMPLES = 24
BLEND_STEPS = 10
LEAST_WEIGHT = 0.12
LEAST_GAIN = 0.002  # of the loss, for which a member is worth its time in every fill
# A member that cannot follow a table beyond its training range must gain this much, to join a leader that can.
LEAST_GAIN_BESIDE_ANCHOR = 0.05
WIDE_RANGE = 20  # the ratio of a column's large values to its small ones, beyond which relative errors count too
SPREAD_LEVELS = np.array([[0.05, 0.25, 0.5, 0.75, 0.95]])


class Choice(NamedTuple):
    blend: Blend
    baseline: str  # the best simple predictor
    unexplained: float  # the blend's loss as a share of the mean's or the mode's


def leads(gains: np.ndarray, standard_errors: float) -> bool:
    """Whether the cells' mean gain is beyond their noise. With no difference at all it is not."""
    return bool(gains.mean() > standard_errors * gains.std() / np.sqrt(len(gains)))


def choose(task: Task, target: str, trial: Trial) -> Choice:
    if not trial.rows:  # too few known cells to hold any out
        return Choice(Blend({"constant": 1.0}, "constant"), "constant", 1)
    return (_choose_writer if task.columns[target].kind == "text" else _choose_blend)(task, target, trial)


def _choose_writer(task: Task, target: str, trial: Trial) -> Choice:
    truth, overlaps = task.table[target].take(trial.all_rows), {}
    for name in dict.fromkeys(["constant", *trial.predictors]):
        texts = pa.concat_arrays([estimate.point() for estimate in trial.alone(name, "constant")])
        overlaps[name] = np.asarray(main_score("text", texts, truth)[1].cells)
    writer = max(
        (name for name in overlaps if name != "constant"), key=lambda name: overlaps[name].mean(), default="constant"
    )
    is_better = leads(overlaps[writer] - overlaps["constant"], REQUIRED_LEAD) or not trial.is_complete("constant")
    return Choice(Blend({writer if is_better else "constant": 1.0}, writer), "constant", 1)


def _choose_blend(task: Task, target: str, trial: Trial) -> Choice:
    names, column = trial.predictors, task.columns[target]
    classes = [predictor_class(name) for name in names]
    plain = (_errors(task, target, trial, names, "constant") ** 2).sum(-1).mean(-1)
    reliable = [i for i, name in enumerate(names) if trial.is_complete(name) and not classes[i].extrapolates]
    fallback = names[min(reliable, key=plain.__getitem__)]
    errors = _errors(task, target, trial, names, fallback)  # [predictors, cells, outputs]
    importance = _cell_importance(task, target, trial, errors, [each.extrapolates for each in classes])
    products = np.einsum("pco,qco->cpq", errors, errors) * importance[:, None, None]  # a blend's loss is w @ this @ w
    losses = np.einsum("cpp->pc", products)
    simple = min((i for i, each in enumerate(classes) if each.is_simple), key=lambda i: losses[i].mean())
    rivals = [i for i, name in enumerate(names) if name != "constant"]
    weights = np.eye(len(names))[simple]
    if rivals:
        blended = np.zeros(len(names))
        blended[rivals] = _fit_weights(products[:, rivals][:, :, rivals], [classes[i].extrapolates for i in rivals])
        gains = losses[simple] - products @ blended @ blended
        is_less_accurate = not column.is_numeric and leads(
            _hits(task, target, trial, errors, weights) - _hits(task, target, trial, errors, blended), 1
        )
        if leads(gains, REQUIRED_LEAD) and not is_less_accurate:
            weights = blended
    chosen = {names[i]: float(weights[i]) for i in np.argsort(-weights, kind="stable") if weights[i]}
    # Draws from a constant would wipe out the target's weak relations, so another predictor gives them if any can.
    cheap = [names[i] for i in rivals if not PREDICTORS[names[i]].is_costly] or [names[i] for i in rivals] or names
    candidates = cheap if "constant" in chosen else list(chosen)
    if column.is_numeric:
        spread: str | None = _best_spread(task, target, trial, candidates, fallback, importance)
    else:
        spread = min(candidates, key=lambda name: losses[names.index(name)].mean()) if "constant" in chosen else None
    if not any(classes[names.index(name)].extrapolates for name in [*chosen, spread] if name):
        fallback = "constant"  # nothing here abstains, so no other predictor need be stored
    unexplained = (products @ weights @ weights).mean() / max(losses[names.index("constant")].mean(), 1e-300)
    return Choice(Blend(chosen, spread, fallback), names[simple], float(unexplained))


def _errors(task: Task, target: str, trial: Trial, names: list[str], fallback: str) -> np.ndarray:
    """[predictors, cells, outputs]: of a number in standard deviations, or of each label's probability."""
    column = task.columns[target]
    if column.scale is None:
        scores = np.array(
            [np.concatenate([part.scores for part in trial.alone(name, fallback)]) for name in names], np.float32
        )
        scores[:, np.arange(scores.shape[1]), column.indexes(task.table)[trial.all_rows]] -= 1
        return scores
    means = np.array([np.concatenate([part.means for part in trial.alone(name, fallback)]) for name in names])
    truth = (column.numbers(task.table)[trial.all_rows] / column.scale.unit).clip(column.scale.low, column.scale.high)
    return ((means / column.scale.unit - truth) / column.scale.deviation)[..., None]


def _hits(task: Task, target: str, trial: Trial, errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """1 where the blend's likeliest label is the true one, and else 0."""
    scores, truth = np.tensordot(weights, errors, 1), task.columns[target].indexes(task.table)[trial.all_rows]
    scores[np.arange(len(truth)), truth] += 1
    return np.asarray(scores.argmax(-1) == truth, float)


def _cell_importance(task: Task, target: str, trial: Trial, errors: np.ndarray, extrapolates: list[bool]) -> np.ndarray:
    """The weight of each cell's squared error. Where sizes differ greatly, a small row's relative error counts too."""
    column, equal = task.columns[target], np.ones(errors.shape[1])
    if column.scale is None or column.scale.low <= 0 or column.kind != "number":
        return equal
    best = int(np.abs(errors).mean((1, 2)).argmin())
    truth = column.numbers(task.table)[trial.all_rows] / column.scale.unit
    sizes = (truth + errors[best, :, 0] * column.scale.deviation).clip(column.scale.low, column.scale.high)
    small, large = np.quantile(sizes, [0.05, 0.95])
    if large < WIDE_RANGE * small and not extrapolates[best]:
        return equal
    squares, relative = errors[best, :, 0] ** 2 + 1e-300, (small / sizes.clip(min=small / WIDE_RANGE)) ** 2
    return np.asarray(equal + relative * squares.mean() / (squares * relative).mean())


def _fit_weights(products: np.ndarray, extrapolates: list[bool]) -> np.ndarray:
    """Greedy ensemble selection (Caruana et al. 2004), averaged over resamples of the cells so that few cells do little harm."""
    cells, count = products.shape[:2]
    resamples = np.random.default_rng(0).exponential(size=(RESAMPLES, cells))
    grams, whole = np.tensordot(resamples, products, 1), products.mean(0)  # [resamples, P, P] and [P, P]

    def select(allowed: np.ndarray) -> np.ndarray:
        picks = np.zeros((RESAMPLES, count))
        for _ in range(BLEND_STEPS):
            added_losses = 2 * np.einsum("rpq,rq->rp", grams, picks) + np.einsum("rpp->rp", grams)
            picks[np.arange(RESAMPLES), np.where(allowed, added_losses, np.inf).argmin(1)] += 1
        return np.asarray(picks.mean(0) / BLEND_STEPS)

    weights = select(np.ones(count, bool))
    for member in np.argsort(weights)[:-1]:  # the lightest first
        if (weights > 0).sum() == 1 or not weights[member]:
            continue
        without = select((weights > 0) & (np.arange(count) != member))
        beside_anchor = extrapolates[int(weights.argmax())] and not extrapolates[member] and weights.max() > 0.5
        gain = 1 - (weights @ whole @ weights) / max(without @ whole @ without, 1e-300)
        is_slight = gain < LEAST_GAIN and weights[member] < 2 * LEAST_WEIGHT
        if weights[member] < LEAST_WEIGHT or is_slight or (beside_anchor and gain < LEAST_GAIN_BESIDE_ANCHOR):
            weights = without
    return weights


def _best_spread(task: Task, target: str, trial: Trial, names: list[str], fallback: str, importance: np.ndarray) -> str:
    """The predictor whose quantiles have the least pinball loss."""
    column = task.columns[target]
    if len(names) == 1 or column.scale is None:
        return names[0]
    truth, losses = column.standardized(task.table)[trial.all_rows, None], {}
    for name in names:
        quantiles = np.concatenate([part.histogram.quantiles(SPREAD_LEVELS) for part in trial.alone(name, fallback)])
        misses = truth - column.scale.standardize(quantiles)
        losses[name] = np.maximum(SPREAD_LEVELS * misses, (SPREAD_LEVELS - 1) * misses).sum(1) @ np.sqrt(importance)
    return min(losses, key=losses.__getitem__)
