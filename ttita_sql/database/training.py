"""`ttita_train`: trains a new version, unless a stored one still serves."""

import warnings
from typing import Any

from msgspec.structs import replace

from ..errors import NothingToFill, UnlearnableColumn
from ..imputer.selection import select_columns
from ..imputer.training import Trained, TrainingPlan, plan_training
from ..imputer.training import train as train_model
from ..options import TrainOptions
from ..steps import Progress, Steps, on_compute_thread
from ..store.serializing import store_model
from .history import History, serving_versions
from .jobs import Rows, Source
from .managing import prune, version_rows
from .registry import Version
from .retraining import find_serving, identify, retired_columns, row_prints
from .sessions import Call
from .summaries import summarize


def train(call: Call, source: Source) -> Steps[Rows]:
    history, options = History.find(call), TrainOptions.parse(call.options())
    training = Training(call, source, options)
    try:
        version = yield from training.run(history)
    except NothingToFill:
        # A night without gaps is no reason to stop a scheduled run, nor to give up the model.
        if options.retrain != "grown" or not (serving := serving_versions(history.versions)):
            raise
        version = max(serving.values(), key=lambda each: each.version)
    if options.prune:
        prune(history.registry, history.name)
    for name, reason in version.summary.get("skipped", {}).items():
        warnings.warn(f"Model {history.name!r} does not fill {name!r}. {reason}", stacklevel=1)
    return version_rows(version)


class Training:
    def __init__(self, call: Call, source: Source, options: TrainOptions) -> None:
        self.call, self.source, self.options = call, source, options
        self.skipped: dict[str, str] = {}  # by named target, why it cannot be learned

    def run(self, history: History) -> Steps[Version]:
        plan = self._plan()
        identity, retired = identify(plan, self.source), retired_columns(history, plan, self.source)
        if kept := (yield from find_serving(history, plan, self.source, identity, retired)):
            return kept
        history.registry.require_writable()
        trained = yield from self._train(plan)
        stored = store_model(trained.model)
        trained_names = {name.lower() for name in trained.reports}
        facts: dict[str, Any] = {
            "options": self.call.options("retrain", "prune"),
            "size_bytes": len(stored.spec) + len(stored.weights),
            "skipped": self.skipped | trained.skipped,
            "retired": [name for name in retired if name not in trained_names],
            "origin": history.origin and history.origin.identity,
            "zones": self.call.arguments.get("zones", {}),
        }
        summary = identity | summarize(plan, trained, identity["known"]) | facts
        yield Progress("Storing", 1)
        return history.registry.add(history.name, summary, stored, row_prints(plan).tobytes())

    def _plan(self) -> TrainingPlan:
        while True:
            try:
                selection = select_columns(self.source.table(), self.source.sql_types, self.options)
                return plan_training(selection, self.options, may_download=self.call.may_download())
            except UnlearnableColumn as error:
                self._skip(error)

    def _train(self, plan: TrainingPlan) -> Steps[Trained]:
        while True:
            try:
                return (yield from on_compute_thread(train_model(plan)))
            except UnlearnableColumn as error:
                self._skip(error)
                plan = self._plan()

    def _skip(self, error: UnlearnableColumn) -> None:
        """A scheduled run goes on with the other named targets. Somebody at a prompt is told at once."""
        named = self.options.target or []
        others = [name for name in named if name.lower() != error.column.lower()]
        if self.options.retrain != "grown" or not 0 < len(others) < len(named):
            raise error
        self.skipped[error.column] = str(error)
        self.options = replace(self.options, target=others)
