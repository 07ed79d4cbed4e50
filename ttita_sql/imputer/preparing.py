"""Everything that comes before the predictors: columns, series, rules, and the rows to learn from and to hold out."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..predictors import PREDICTORS
from ..predictors.base import Task
from ..predictors.relevance import measure_relevance
from ..rules import Rules, find_rules
from ..steps import Progress, Steps, part_of
from ..table.column import Column
from ..table.series_finding import find_series
from ..table.series_study import study_series
from ..table.table import Table
from ..table.values import to_mask
from .competing import entrants
from .describing import describe_columns, measured, without_private_details
from .planning import TrainingPlan
from .sampling import draw_sample, shared_gaps, split_rows
from .selection import not_fillable, nothing_fillable

FIRST_FIT_SHARE = 0.9  # of the time for fitting, before the predictors learn from the held-out rows
# A table with too few rows to spare for validation is cross-validated. Costly predictors are tried on the first fold
# only, so where one has cheap rivals, all are judged on that fold alone.
FOLDS = 4
CROSS_VALIDATED_CELLS = {"fast": 1_000, "normal": 20_000, "best": 20_000}  # rows times targets
FULL_BUDGET_SHARE = 0.7  # of the gaps. If rules leave fewer, the budget shrinks in proportion.
LEAST_BUDGET = 1 / 3


class Prepared(NamedTuple):
    task: Task  # for the predictors
    test: Task  # the same, with the keys among its targets and the gaps as they are before rules fill any
    truth: Table  # the task's rows as the source has them
    rules: Rules
    derived_shares: dict[str, float]  # of each target's gaps, the share that rules fill


def prepare(plan: TrainingPlan) -> Steps[Prepared]:
    selection = plan.selection
    yield Progress("Reading", 0)
    source = Table({name: profile.known for name, profile in selection.profiles.items()})
    columns = describe_columns(selection)
    kinds, readable = {name: column.kind for name, column in columns.items()}, measured(source, columns)
    series = selection.series or (find_series(readable, kinds, selection.targets) if plan.settings.rivals else None)

    entity, candidates = series.entity if series else None, selection.targets + selection.keys
    finding = find_rules(source, kinds, candidates, plan.options.rules, plan.settings.find_rules, entity)
    rules = yield from part_of(finding, "Finding rules", 0.3, 1)
    targets = _keep_targets(plan, rules)
    gaps = {name: profile.gaps for name, profile in selection.profiles.items()}
    open_gaps = _left_by_rules(rules, source, gaps, targets)
    derived_shares = {name: 1 - open_gaps[name].sum() / gaps[name].sum() for name in targets if gaps[name].any()}

    sample = draw_sample(readable, targets, series, plan.keys, plan.settings.max_rows)
    if series is not None:
        series = study_series(series, sample.of(readable, series), kinds, selection.targets)
    table = without_private_details(sample.of(readable, series), columns, selection.targets)
    task = _plan_task(plan, table, columns, sample.keys, targets, shared_gaps(open_gaps, targets))
    task = replace(task, budget=_budget(task, gaps, open_gaps))
    test = replace(task, targets=targets, shared_gaps=shared_gaps(gaps, targets))
    return Prepared(task, test, sample.of(source, series), rules, derived_shares)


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


def _budget(task: Task, gaps: dict[str, np.ndarray], open_gaps: dict[str, np.ndarray]) -> float:
    """Where rules fill most gaps, the rest is worth less training. Texts need all of theirs, however few they are."""
    total, left = (sum(masks[name].sum() for name in task.targets) for masks in (gaps, open_gaps))
    if not total or any(task.columns[name].kind == "text" for name in task.targets):
        return 1
    return float(np.clip(left / total / FULL_BUDGET_SHARE, LEAST_BUDGET, 1))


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
    costly = {
        t for name, entered in entrants(task, plan.settings).items() if PREDICTORS[name].is_costly for t in entered
    }
    cheap = [target for target in predicted if columns[target].kind != "text"]
    if is_small and cheap and costly.isdisjoint(cheap):
        return replace(task, split=split_rows(table, targets, keys, plan.settings.held_out, FOLDS))
    return task
