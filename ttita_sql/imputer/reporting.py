"""What a training tells its user of each target: its score on the test cells, beside the best simple method's."""

from typing import NamedTuple

from msgspec.structs import replace

from ..options import FillOptions
from ..predictors import PREDICTORS, predictor_class
from ..predictors.base import Task
from ..rules import Rules
from ..steps import Steps
from ..store.schema import Blend, Model
from ..table.metrics import LOWER_IS_BETTER, MAIN_METRICS
from ..table.table import Table
from .competing import Outcome
from .rehearsing import rehearse
from .scoring import Scored, score_rehearsals


class Report(NamedTuple):
    train_rows: int
    metric: str
    score: float | None  # None where no cell could be spared for the test
    std_error: float | None
    baseline: str
    baseline_score: float | None
    predictors: dict[str, float]  # each one's weight in the blend
    derived_share: float  # of the test cells, that rules filled
    remarks: list[str]  # why a predictor could not be tried


def report_targets(model: Model, task: Task, truth: Table, outcome: Outcome) -> Steps[dict[str, Report]]:
    """The model's predictors have not yet learned from the test rows. Its lookups have, so they are rebuilt without."""
    options = FillOptions(seed=task.options.seed, device=task.options.device, rounded=False)
    choices = outcome.choices
    rehearsals = rehearse(task, task.split.test)
    rules = model.rules.relearned(truth.hiding(dict.fromkeys(task.targets, task.split.test)))
    ours = yield from score_rehearsals(replace(model, rules=rules), truth, rehearsals, options, task.may_download)

    simple_targets = dict(model.targets)
    for name, choice in choices.items():
        blend_of_baseline = Blend({choice.baseline: 1.0}, choice.baseline)
        simple_targets[name] = replace(model.targets[name], blend=blend_of_baseline, vicinity=None)
    simple_model = replace(model, targets=simple_targets, rules=Rules())
    plain = yield from score_rehearsals(simple_model, truth, rehearsals, options, task.may_download)
    looked_up = {lookup[0] for lookup in rules.source_lookups()}
    with_rules = (
        (yield from score_rehearsals(replace(simple_model, rules=rules), truth, rehearsals, options, task.may_download))
        if looked_up
        else {}
    )

    reports = {}
    for name in task.targets:
        column, blend = model.columns[name], model.targets[name].blend
        baseline, theirs = choices[name].baseline if name in choices else "lookup", plain.get(name)
        if baseline == "constant":
            baseline = "mean" if column.is_numeric else "mode"
        if name in looked_up and _is_better(with_rules.get(name), theirs):
            baseline, theirs = "lookup", with_rules[name]
        learned = task.table.is_known(name) & task.split.training(0)
        scored = ours.get(name)
        reports[name] = Report(
            train_rows=int(learned.sum()),
            metric=MAIN_METRICS[column.answer],
            score=scored and scored.score.value,
            std_error=scored and scored.score.std_error,
            baseline=baseline,
            baseline_score=theirs and theirs.score.value,
            predictors={each: round(weight, 2) for each, weight in blend.weights.items()} if blend else {},
            derived_share=scored.derived_share if scored else 0,
            remarks=_remarks(task, name, outcome),
        )
    return reports


def _remarks(task: Task, target: str, outcome: Outcome) -> list[str]:
    untried = [predictor_class(name).why_not(task, target) for name in PREDICTORS]
    declined = [predictor.declined.get(target) for predictor in outcome.predictors.values()]
    return list(dict.fromkeys(remark for remark in untried + declined if remark))


def _is_better(first: Scored | None, second: Scored | None) -> bool:
    if first is None or second is None:
        return first is not None
    lower, higher = (first, second) if first.metric in LOWER_IS_BETTER else (second, first)
    return lower.score.value < higher.score.value
