"""From a table to a model: describe its columns, find its series and rules, let predictors compete, and score."""

import math
import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..errors import UnlearnableColumn
from ..options import TrainOptions
from ..predictors import PREDICTORS
from ..predictors.base import Predictor, Task
from ..predictors.relevance import measure_relevance
from ..rules import Rules, find_rules
from ..steps import Progress, Steps, part_of
from ..store.schema import Model, Target
from ..table.column import Column
from ..table.series import Series
from ..table.series_finding import find_series
from ..table.series_study import study_series
from ..table.table import Table
from ..table.values import to_mask
from . import drift
from .calibration import calibrate
from .competing import compete, entrants, finish_chosen
from .describing import describe_columns, measured, without_private_details
from .reporting import Report, report_targets
from .sampling import draw_sample, shared_gaps, shuffle_keys, split_rows
from .selection import Selection, not_fillable, nothing_fillable
from .settings import Settings, require_device

TRAINING_SHARE = 0.85  # the part of max_seconds that fitting may take. Scoring needs the rest.
FIRST_FIT_SHARE = 0.9  # of that, before the predictors learn from the held-out rows
# A table with too few rows to spare for validation is cross-validated, unless a costly predictor takes part.
FOLDS = 4
CROSS_VALIDATED_CELLS = {"fast": 1_000, "normal": 20_000, "best": 20_000}  # rows times targets
DRAW_ROUNDS = 16


@dataclass
class TrainingPlan:
    """Enough to tell whether an earlier model already is what training would give."""

    options: TrainOptions
    selection: Selection
    settings: Settings
    keys: np.ndarray  # a random one for each row
    digest: str  # of the source's rows, as a set
    started: float
    may_download: bool

    def deadline(self, share: float = 1) -> float:
        limit = self.options.max_seconds
        return math.inf if limit is None else self.started + share * TRAINING_SHARE * limit


class Trained(NamedTuple):
    model: Model
    reports: dict[str, Report]  # by target
    skipped: dict[str, str]  # by column with gaps that turned out not to be learnable, the reason
    device: str
    task: Task  # what the predictors learned from


def plan_training(selection: Selection, options: TrainOptions, may_download: bool = True) -> TrainingPlan:
    """Without `may_download`, no pretrained model is fetched or read from a folder."""
    started = time.monotonic()
    require_device(options.device)
    settings = Settings.of(options, any(selection.profiles[name].kind == "text" for name in selection.targets))
    return TrainingPlan(options, selection, settings, *shuffle_keys(selection, options.seed), started, may_download)


def train(plan: TrainingPlan) -> Steps[Trained]:
    skipped = {}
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
    selection, options = plan.selection, plan.options
    yield Progress("Reading", 0)
    source = Table({name: profile.known for name, profile in selection.profiles.items()})
    columns = describe_columns(selection)
    kinds, readable = {name: column.kind for name, column in columns.items()}, measured(source, columns)
    series = selection.series or (find_series(readable, kinds, selection.targets) if plan.settings.rivals else None)
    entity, candidates = series.entity if series else None, selection.targets + selection.keys
    finding = find_rules(source, kinds, candidates, options.rules, plan.settings.find_rules, entity)
    rules = yield from part_of(finding, "Finding rules", 0.01, 0.03)
    targets = _keep_targets(plan, rules)

    sample = draw_sample(readable, targets, series, plan.keys, plan.settings.max_rows)
    if series is not None:
        series = study_series(series, sample.of(readable, series), kinds, selection.targets)
    truth = sample.of(source, series)
    table = without_private_details(sample.of(readable, series), columns, selection.targets)
    gaps = {name: profile.gaps for name, profile in selection.profiles.items()}
    open_gaps = _left_by_rules(rules, source, gaps, targets)
    task = _plan_task(plan, table, columns, sample.keys, targets, shared_gaps(open_gaps, targets))
    derived_shares = {name: 1 - open_gaps[name].sum() / gaps[name].sum() for name in targets if gaps[name].any()}

    outcome = yield from part_of(compete(task, plan.settings, derived_shares), "Training", 0.03, 0.72)
    fitted = {name: Target(None, inapplicable=selection.inapplicable.get(name, {})) for name in targets}
    for name, choice in outcome.choices.items():
        fitted[name].blend, fitted[name].drift = choice.blend, drift.watch(task, name, choice.blend)
        fitted[name].calibration = calibrate(
            task, name, source[name].type, choice.blend, outcome.trials.by_target[name]
        )
        yield Progress("Scoring", 0.72)
    is_published = options.preset == "paper"
    model = Model(
        columns,
        fitted,
        outcome.predictors,
        scored_predictors={},
        rules=rules,
        series=series,
        held_out=plan.settings.held_out,
        folds=len(task.split.folds),
        has_distributions=not is_published,
        joint=not is_published,
        draw_rounds=DRAW_ROUNDS,
    )
    test = replace(task, targets=targets, shared_gaps=shared_gaps(gaps, targets))
    reports = yield from part_of(report_targets(model, test, truth, outcome), "Scoring", 0.72, 0.75)

    finishing = finish_chosen(replace(task, deadline=plan.deadline()), outcome)
    model.predictors = yield from part_of(finishing, "Training", 0.75, 1)
    model.scored_predictors = {name: outcome.predictors[name] for name in model.predictors}
    model.columns = _needed_columns(model, list(model.predictors.values()))
    return model, reports, task


def _keep_targets(plan: TrainingPlan, rules: Rules) -> list[str]:
    """The targets, with the keys that a rule determines."""
    selection = plan.selection
    undetermined = [selection.profiles[name] for name in selection.keys if not rules.derives(name)]
    if undetermined and plan.options.target:
        raise not_fillable(undetermined[0])
    if not (targets := selection.targets + [name for name in selection.keys if rules.derives(name)]):
        raise nothing_fillable(undetermined)
    return targets


def _left_by_rules(
    rules: Rules, source: Table, gaps: dict[str, np.ndarray], targets: list[str]
) -> dict[str, np.ndarray]:
    """The gaps that predictors will meet. A total is left to them only where its price is missing too."""
    derived = rules.derive(source, {name: gaps[name] for name in targets})
    return gaps | {name: gaps[name] & ~to_mask(each.values.is_valid()) for name, each in derived.items()}


def _plan_task(
    plan: TrainingPlan,
    table: Table,
    columns: dict[str, Column],
    keys: np.ndarray,
    targets: list[str],
    shared: dict[str, dict[str, float]],
) -> Task:
    predicted, split = plan.selection.targets, split_rows(table, targets, keys, plan.settings.held_out)
    relevance = measure_relevance(table, columns, predicted, ~split.test)
    task = Task(
        table,
        columns,
        predicted,
        split,
        plan.options,
        table.series,
        shared,
        relevance,
        plan.deadline(FIRST_FIT_SHARE),
        plan.may_download,
    )
    is_small = len(table) * max(len(predicted), 4) <= CROSS_VALIDATED_CELLS[plan.options.effort]
    if is_small and not any(PREDICTORS[name].is_costly for name in entrants(task, plan.settings)):
        return replace(task, split=split_rows(table, targets, keys, plan.settings.held_out, FOLDS))
    return task


def _needed_columns(model: Model, predictors: list[Predictor]) -> dict[str, Column]:
    """All but the keys that nothing reads, such as a row's id, which a new table may then lack."""
    series: Series | None = model.series
    read = {*model.targets, *model.rules.columns, *(series.names if series else ())}
    read |= {name for predictor in predictors for name in predictor.quoted_keys}
    read |= {name for target in model.targets.values() for name in target.inapplicable}
    return {name: c for name, c in model.columns.items() if c.kind != "key" or c.labels is not None or name in read}


def _device(model: Model, options: TrainOptions) -> str:
    """Where the costly predictors ran, if any was kept. The others always run on the CPU."""
    if not any(PREDICTORS[name].is_costly for name in model.predictors):
        return "cpu"
    from ..predictors.transformer.devices import choose_device

    return str(choose_device(options.device))
