"""From a table to a model: predictors compete, the winners are calibrated and scored, and then learn from every row."""

from dataclasses import replace
from typing import NamedTuple

from ..errors import UnlearnableColumn
from ..options import TrainOptions
from ..predictors import PREDICTORS
from ..predictors.base import Task
from ..steps import Steps, part_of
from ..store.schema import Model
from ..table.column import Column
from .assembling import assemble
from .competing import compete, finish_chosen
from .planning import TrainingPlan, plan_training
from .preparing import prepare
from .reporting import Report, report_targets

__all__ = ["Trained", "TrainingPlan", "plan_training", "train"]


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
    model = yield from part_of(assemble(plan, prepared, outcome), "Scoring", 0.71, 0.73)
    reporting = report_targets(model.as_scored(), prepared.test, prepared.truth, outcome)
    reports = yield from part_of(reporting, "Scoring", 0.73, 0.75)
    finishing = finish_chosen(replace(task, deadline=plan.deadline()), outcome)
    model.predictors = yield from part_of(finishing, "Training", 0.75, 1)
    model.scored_predictors = {name: outcome.predictors[name] for name in model.predictors}
    model.columns = _needed_columns(model)
    return model, reports, task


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
