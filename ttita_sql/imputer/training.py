"""From a table to a model: predictors compete, the winners are calibrated and scored, and then learn from every row."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..errors import UnlearnableColumn
from ..options import TrainOptions
from ..predictors import PREDICTORS
from ..predictors.base import Task
from ..predictors.relevance import find_telling_gaps
from ..predictors.vicinity import Vicinity
from ..rules import Rules
from ..steps import Progress, Steps, part_of
from ..store.schema import Model, Target
from ..table.column import Column
from ..table.slips import learn_usual
from . import drift
from .calibration import calibrate
from .competing import Outcome, compete, finish_chosen
from .localizing import find_vicinities, nearest_to_validation
from .planning import TrainingPlan, plan_training
from .preparing import Prepared, prepare
from .reporting import Report, report_targets

__all__ = ["Trained", "TrainingPlan", "plan_training", "train"]

DRAW_ROUNDS = 16
CHECKED_CELLS = 2_000
RESTING_SHARE = (
    0.05  # of the bounded cells. So many on a bound would fall outside every interval that stops short of it.
)


class Trained(NamedTuple):
    model: Model
    reports: dict[str, Report]  # by target
    skipped: dict[str, str]  # by column with gaps that turned out not to be learnable, the reason
    device: str
    task: Task  # what the predictors learned from


def train(plan: TrainingPlan) -> Steps[Trained]:
    skipped: dict[str, str] = {}
    while True:
        try:
            model, reports, task = yield from _train(plan)
            return Trained(model, reports, skipped, _device(model, plan.options), task)
        except UnlearnableColumn as error:
            others = [name for name in plan.selection.targets if name != error.column]
            if plan.options.target or not others:
                raise
            skipped[error.column] = str(error)
            plan = replace(plan, selection=replace(plan.selection, targets=others))


def _train(plan: TrainingPlan) -> Steps[tuple[Model, dict[str, Report], Task]]:
    prepared = yield from part_of(prepare(plan), "Reading", 0, 0.03)
    task = prepared.task
    outcome = yield from part_of(compete(task, plan.settings, prepared.derived_shares), "Training", 0.03, 0.71)
    vicinities = (
        (yield from part_of(find_vicinities(task, outcome), "Scoring", 0.71, 0.71)) if plan.settings.rivals else {}
    )
    model = yield from part_of(_assemble(plan, prepared, outcome, vicinities), "Scoring", 0.72, 0.73)
    reporting = report_targets(model.as_scored(), prepared.test, prepared.truth, outcome)
    reports = yield from part_of(reporting, "Scoring", 0.73, 0.75)
    finishing = finish_chosen(replace(task, deadline=plan.deadline()), outcome)
    model.predictors = yield from part_of(finishing, "Training", 0.75, 1)
    model.scored_predictors = {name: outcome.predictors[name] for name in model.predictors}
    model.columns = _needed_columns(model)
    return model, reports, task


def _assemble(
    plan: TrainingPlan, prepared: Prepared, outcome: Outcome, vicinities: dict[str, Vicinity]
) -> Steps[Model]:
    """The model before its predictors are finished, with each target's blend calibrated."""
    task = prepared.task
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
    has_plain_rows = plan.settings.rivals and task.series is None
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


def _needed_columns(model: Model) -> dict[str, Column]:
    """All but the keys that nothing reads, such as a row's id, which a new table may then lack."""
    read = {*model.targets, *model.rules.columns, *(model.series.names if model.series else ())}
    read |= {name for predictor in model.predictors.values() for name in predictor.quoted_keys}
    read |= {name for target in model.targets.values() for name in target.inapplicable}
    return {name: c for name, c in model.columns.items() if c.kind != "key" or c.labels is not None or name in read}


def _device(model: Model, options: TrainOptions) -> str:
    """Where the costly predictors ran, if any was kept. The others always run on the CPU."""
    if not any(PREDICTORS[name].is_costly for name in model.predictors):
        return "cpu"
    from ..predictors.transformer.devices import choose_device

    return str(choose_device(options.device))
