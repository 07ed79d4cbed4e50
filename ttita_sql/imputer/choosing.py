"""Chooses each target's blend of predictors on the validation cells."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..predictors import PREDICTORS, predictor_class
from ..predictors.base import Task
from ..store.schema import Blend
from ..table.metrics import main_score
from .contest import TINY, Contest, UsualProducts, usual_products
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
CLEAR_LEAD = 0.7  # the weight that such a leader needs. Near a half, chance would decide which member leads.
# An anchor that leaves only this share of the variance has far more to lose on later rows, even if it does not lead.
CLOSE_ANCHOR, LEAST_GAIN_BESIDE_CLOSE_ANCHOR = 0.02, 0.25
SPREAD_LEVELS = np.array([[0.05, 0.25, 0.5, 0.75, 0.95]])


class Choice(NamedTuple):
    blend: Blend
    baseline: str  # the best simple predictor
    unexplained: float  # the blend's loss as a share of the mean's or the mode's, or the overlap that its texts lack


def leads(gains: np.ndarray, standard_errors: float) -> bool:
    """Whether the cells' mean gain is beyond their noise. With no difference at all it is not."""
    return bool(gains.mean() > standard_errors * gains.std() / np.sqrt(len(gains)))


def choose(task: Task, trials: Mapping[str, Trial]) -> dict[str, Choice]:
    """A choice for each target of `trials`."""
    tried = {target: trial for target, trial in trials.items() if trial.rows}
    contests = {t: Contest.of(task, t, trial) for t, trial in tried.items() if task.columns[t].kind != "text"}
    usual, choices = usual_products(contests.values()), {}
    for target, trial in trials.items():
        if target in contests:
            choices[target] = _choose_blend(task, target, trial, contests[target], usual)
        elif target in tried:
            choices[target] = _choose_writer(task, target, trial)
        else:  # too few known cells to hold any out
            choices[target] = Choice(Blend({"constant": 1.0}, "constant"), "constant", 1)
    return choices


def _choose_writer(task: Task, target: str, trial: Trial) -> Choice:
    truth, overlaps = task.table[target].take(trial.all_rows), {}
    for name in dict.fromkeys(["constant", *trial.predictors]):
        texts = pa.concat_arrays([estimate.point() for estimate in trial.alone(name, "constant")])
        overlaps[name] = np.asarray(main_score("text", texts, truth)[1].cells)
    writer = max(
        (name for name in overlaps if name != "constant"), key=lambda name: overlaps[name].mean(), default="constant"
    )
    is_better = leads(overlaps[writer] - overlaps["constant"], REQUIRED_LEAD) or not trial.is_complete("constant")
    return Choice(Blend({writer if is_better else "constant": 1.0}, writer), "constant", 1 - overlaps[writer].mean())


def _choose_blend(task: Task, target: str, trial: Trial, contest: Contest, usual: UsualProducts) -> Choice:
    names, losses = contest.names, contest.mean_losses()
    baseline = min((name for name in names if predictor_class(name).is_simple), key=losses.__getitem__)
    rivals = [name for name in names if name != "constant"]
    weights = {baseline: 1.0}
    if rivals:
        steadied = contest.steadied(usual, is_small_table=len(task.split.folds) > 1)
        # The mean of two bearings either side of north would be south.
        blended = {min(rivals, key=losses.__getitem__): 1.0} if contest.turn else _fit_weights(steadied, rivals)
        is_less_accurate = leads(contest.hits(weights) - contest.hits(blended), 1)
        if leads(contest.losses(weights) - contest.losses(blended), REQUIRED_LEAD) and not is_less_accurate:
            weights = blended
    # Draws from a constant would wipe out the target's weak relations, so another predictor gives them if any can.
    cheap = [name for name in rivals if not PREDICTORS[name].is_costly] or rivals or names
    candidates = cheap if "constant" in weights else list(weights)
    spread = None
    if task.columns[target].is_numeric:
        spread = _best_spread(task, target, trial, candidates, contest)
    elif "constant" in weights:
        spread = min(candidates, key=losses.__getitem__)
    may_abstain = any(predictor_class(name).extrapolates for name in [*weights, spread] if name)
    blend = Blend(weights, spread, contest.fallback if may_abstain else "constant")
    return Choice(blend, baseline, float(contest.losses(weights).mean() / max(losses["constant"], TINY)))


def _fit_weights(contest: Contest, names: list[str]) -> dict[str, float]:
    """The heaviest first. Members that gain too little to be worth their time are left out."""
    weights = _select(contest, names)
    if anchored := [name for name in names if predictor_class(name).extrapolates]:
        alone = _select(contest, anchored)
        is_close = contest.squared_error(alone) < CLOSE_ANCHOR * contest.squared_error({"constant": 1})
        loss = contest.losses(alone).mean()
        if is_close and contest.losses(weights).mean() > (1 - LEAST_GAIN_BESIDE_CLOSE_ANCHOR) * loss:
            weights = alone
    followers = list(weights)[1:]
    for member in reversed(followers):  # the lightest first
        if member not in weights or len(weights) == 1:
            continue
        without, leader = _select(contest, [name for name in weights if name != member]), next(iter(weights))
        gain = 1 - contest.losses(weights).mean() / max(contest.losses(without).mean(), TINY)
        is_anchored = predictor_class(leader).extrapolates and weights[leader] > CLEAR_LEAD
        holds_back = is_anchored and not predictor_class(member).extrapolates and gain < LEAST_GAIN_BESIDE_ANCHOR
        if holds_back or weights[member] < (2 * LEAST_WEIGHT if gain < LEAST_GAIN else LEAST_WEIGHT):
            weights = without
    return weights


def _select(contest: Contest, names: list[str]) -> dict[str, float]:
    """Greedy ensemble selection (Caruana et al. 2004), averaged over resamples of the cells so that a few do little harm."""
    places = [contest.names.index(name) for name in names]
    products = contest.products[:, places][:, :, places]
    resamples = np.random.default_rng(0).exponential(size=(RESAMPLES, len(products)))
    grams = np.tensordot(resamples, products, 1)  # [resamples, P, P]
    picks = np.zeros((RESAMPLES, len(names)))  # [resamples, P]
    for _ in range(BLEND_STEPS):
        added_losses = 2 * np.einsum("rpq,rq->rp", grams, picks) + np.einsum("rpp->rp", grams)
        picks[np.arange(RESAMPLES), added_losses.argmin(1)] += 1
    weights = picks.mean(0) / BLEND_STEPS
    return {names[i]: float(weights[i]) for i in np.argsort(-weights, kind="stable") if weights[i]}


def _best_spread(task: Task, target: str, trial: Trial, names: list[str], contest: Contest) -> str:
    """The predictor whose quantiles have the least pinball loss."""
    column = task.columns[target]
    if len(names) == 1 or column.scale is None:
        return names[0]
    truth, losses = column.standardized(task.table)[trial.all_rows, None], {}
    for name in names:
        quantiles = np.concatenate(
            [part.histogram.quantiles(SPREAD_LEVELS) for part in trial.alone(name, contest.fallback)]
        )
        misses = truth - column.scale.standardize(quantiles)
        pinball_losses = np.maximum(SPREAD_LEVELS * misses, (SPREAD_LEVELS - 1) * misses).sum(1)
        losses[name] = pinball_losses @ np.sqrt(contest.importance)
    return min(losses, key=losses.__getitem__)
