"""Puts a model together from the chosen predictors, with all that filling must know of each target."""

import numpy as np

from ..predictors.relevance import find_telling_gaps
from ..rules import Rules
from ..steps import Progress, Steps, part_of
from ..store.schema import Model, Target
from ..table.slips import learn_usual
from . import drift
from .calibration import calibrate
from .competing import Outcome
from .localizing import find_vicinities, nearest_to_validation
from .planning import TrainingPlan
from .preparing import Prepared

DRAW_ROUNDS = 16
CHECKED_CELLS = 2_000
# If this share of the bounded cells lies right on a bound, intervals that stop short of it miss too many.
RESTING_SHARE = 0.05


def assemble(plan: TrainingPlan, prepared: Prepared, outcome: Outcome) -> Steps[Model]:
    """The model before its predictors are finished, with each target's blend calibrated."""
    task = prepared.task
    has_plain_rows = plan.settings.rivals and task.series is None
    vicinities = (yield from part_of(find_vicinities(task, outcome), "Scoring", 0, 0)) if has_plain_rows else {}
    targets = {
        name: Target(None, inapplicable=_inapplicable(plan, prepared.rules, name)) for name in prepared.test.targets
    }
    for done, (name, choice) in enumerate(outcome.choices.items()):
        target, trial = targets[name], outcome.trials.by_target[name]
        target.blend, target.drift = choice.blend, drift.watch(task, name, choice.blend)
        target.rests_on_bounds = _rests_on_bounds(prepared, name)
        target.vicinity, estimates = vicinities.get(name), trial.blended(choice.blend)
        if target.vicinity is not None:
            nearest = nearest_to_validation(task, name, target.vicinity, trial.all_rows)
            estimates = [target.vicinity.corrected(estimates[0], task.columns[name], nearest)]
        target.calibration = calibrate(task, name, prepared.truth[name].type, estimates, trial)
        yield Progress("Scoring", done / len(outcome.choices))
    derivable = [name for name in targets if prepared.rules.derives(name)]
    is_published = plan.options.preset == "paper"
    return Model(
        dict(task.columns),
        targets,
        outcome.predictors,
        scored_predictors=outcome.predictors,
        held_out=plan.settings.held_out,
        folds=len(task.split.folds),
        rules=prepared.rules,
        series=task.series,
        usual=learn_usual(task.table, task.columns) if has_plain_rows else {},
        telling_gaps=find_telling_gaps(task.table, task.columns, derivable, task.targets) if has_plain_rows else [],
        has_distributions=not is_published,
        joint=not is_published,
        draw_rounds=DRAW_ROUNDS,
    )


def _rests_on_bounds(prepared: Prepared, target: str) -> bool:
    column, rules = prepared.task.columns[target], prepared.rules
    if column.grid is None or not column.grid.is_plain or target not in rules.columns or rules.calculates(target):
        return False
    rows = np.flatnonzero(prepared.truth.is_known(target))[:CHECKED_CELLS]
    (low, high), numbers = rules.bounds(prepared.truth, target, rows), column.numbers(prepared.task.table)[rows]
    has_room = (np.isfinite(low) | np.isfinite(high)) & (low < high)
    is_on_bound = np.minimum(np.abs(numbers - low), np.abs(numbers - high)) <= column.grid.step / 2
    return bool((is_on_bound & has_room).sum() > RESTING_SHARE * has_room.sum())


def _inapplicable(plan: TrainingPlan, rules: Rules, target: str) -> dict[str, list[str]]:
    """A declared rule that ties the target to a column says that it does apply there, as 'detected OR amount < limit' does."""
    explained = {
        name for rule in rules.constraints if rule.declared and target in rule.columns for name in rule.columns
    }
    return {
        name: labels for name, labels in plan.selection.inapplicable.get(target, {}).items() if name not in explained
    }
