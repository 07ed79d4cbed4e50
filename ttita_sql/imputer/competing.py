"""Fits every predictor that suits a target, and keeps those that the validation cells choose."""

import math
from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from ..predictors import PREDICTORS, predictor_class
from ..predictors.base import Predictor, Task
from ..steps import Steps, part_of
from ..store.schema import Blend
from .blending import members
from .choosing import Choice, choose
from .settings import Settings
from .trials import Trials

# A costly predictor is not tried where the others leave less than this share of the variance unexplained.
SOLVED = 1e-4
SOLVED_BY_ANCHOR = 0.01  # it works on the column's overall scale, so it cannot match a good anchor
SOLVED_TEXT = 0.1  # of the word overlap
COVERED = 0.98  # nor where rules fill this share of the cells
LEAST_RELEARNING_BUDGET = 0.75
COSTLY_TIME = 10  # for the progress bar: how much longer a costly predictor takes than another


class Outcome(NamedTuple):
    predictors: dict[str, Predictor]
    choices: dict[str, Choice]
    trials: Trials


def entrants(task: Task, settings: Settings) -> dict[str, list[str]]:
    """By predictor, the targets that it suits. One that the user chose for a target has no costly rival there."""
    demanded = {t: [name for name in PREDICTORS if predictor_class(name).is_demanded(task, t)] for t in task.targets}

    def enters(name: str, target: str) -> bool:
        if demanded[target] and PREDICTORS[name].is_costly:
            return name in demanded[target]
        return predictor_class(name).suits(task, target) if settings.rivals else name in ("constant", "transformer")

    entered = {name: [target for target in task.targets if enters(name, target)] for name in PREDICTORS}
    return {name: targets for name, targets in entered.items() if targets}


def compete(task: Task, settings: Settings, derived_shares: Mapping[str, float]) -> Steps[Outcome]:
    """`derived_shares` has the share of each target's cells that rules fill."""
    trials, predictors, entered = Trials(task), {}, entrants(task, settings)
    order = sorted(entered, key=lambda name: PREDICTORS[name].is_costly)
    times = [COSTLY_TIME if PREDICTORS[name].is_costly else 1 for name in order]
    for place, name in enumerate(order):
        targets, unexplained = entered[name], 1.0
        if PREDICTORS[name].is_costly and settings.rivals:
            so_far = choose(task, {t: trials.by_target[t] for t in targets if derived_shares.get(t, 0) < COVERED})
            open_targets = [target for target, choice in so_far.items() if _has_room(task, target, choice)]
            targets = [t for t in targets if t in open_targets or predictor_class(name).is_demanded(task, t)]
            unexplained = fmean([so_far[target].unexplained for target in open_targets] or [1])
        if targets:
            start, end = (sum(times[:stop]) / sum(times) for stop in (place, place + 1))
            fitting = predictor_class(name).fit(replace(task, targets=targets, unexplained=unexplained))
            predictors[name] = yield from part_of(fitting, "Training", start, end)
            yield from part_of(trials.run(name, predictors[name], targets), "Scoring", end, end)
    choices = choose(task, trials.by_target)
    for target, choice in choices.items():
        demanded = [name for name in predictors if predictor_class(name).is_demanded(task, target)]
        if demanded or not settings.fallback:
            name = demanded[0] if demanded else "transformer"
            choices[target] = choice._replace(blend=Blend({name: 1.0}, name))
    return Outcome(predictors, choices, trials)


def _has_room(task: Task, target: str, choice: Choice) -> bool:
    leader = next(iter(choice.blend.weights))
    if task.columns[target].kind == "text":
        return leader == "constant" or choice.unexplained > SOLVED_TEXT
    return choice.unexplained > (SOLVED_BY_ANCHOR if predictor_class(leader).extrapolates else SOLVED)


def finish_chosen(task: Task, outcome: Outcome) -> Steps[dict[str, Predictor]]:
    """Only the predictors that some blend uses, once they have learned from the held-out rows too."""
    finished = {}
    blends = {target: choice.blend for target, choice in outcome.choices.items()}
    for place, (name, predictor) in enumerate(outcome.predictors.items()):
        targets = [t for t, blend in blends.items() if name in (*members(blend), blend.fallback, "constant")]
        # Where rules fill most gaps, growing whole forests again for a few more rows is not worth the time.
        has_time = PREDICTORS[name].is_costly or task.budget > LEAST_RELEARNING_BUDGET
        own_task = replace(task, targets=targets, deadline=task.deadline if has_time else -math.inf)
        if targets:
            start, end = place / len(outcome.predictors), (place + 1) / len(outcome.predictors)
            finished[name] = yield from part_of(predictor.finish(own_task), "Training", start, end)
    return finished
