"""`ttita_train`, `ttita_models` and `ttita_drop`."""

import json
import re
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..errors import TtitaError
from ..imputer.selection import select_columns
from ..options import FillOptions, TrainOptions
from ..steps import Progress, Steps, on_compute_thread
from ..table.kinds import FILLABLE
from .history import History, serving_versions
from .jobs import Rows, Source
from .registry import Registry, Version
from .sessions import Call

if TYPE_CHECKING:
    from ..imputer.training import Trained, TrainingPlan

GROWTH = 1.25


def train(call: Call, source: Source) -> Steps[Rows]:
    from ..imputer import training
    from ..store.serializing import store_model

    history, given = History.find(call), call.options("retrain", "prune")
    registry, name = history.registry, history.name
    options = TrainOptions.parse(call.options())
    plan = training.plan_training(select_columns(source.table(), source.sql_types, options), options)
    identity = _identity(plan, source)
    serving = serving_versions(history.versions)
    retired = _retired(history, plan, source)
    version, *others = (serving.get(target.lower()) for target in plan.selection.targets or plan.selection.keys)
    if (
        version is None
        or any(other is not version for other in others)
        or not serving.keys().isdisjoint(retired)
        or not _still_serves(version, identity, options.retrain)
    ):
        registry.require_writable()
        trained = yield from on_compute_thread(training.train(plan))
        stored = store_model(trained.model)
        summary = (
            identity
            | _summary(plan, trained, identity["known"])
            | {"options": given, "size_bytes": len(stored.spec) + len(stored.weights)}
            | {
                "retired": sorted(set(retired) - _lowered(trained.reports)),
                "origin": history.origin and history.origin.identity,
            }
        )
        yield Progress("Storing", 1)
        version = registry.add(name, summary, stored)
    if options.prune and (unused := _unused(registry, name)):
        registry.drop(unused)
    return _rows(version)


def _retired(history: History, plan: "TrainingPlan", source: Source) -> list[str]:
    """The earlier targets that this training excludes, cannot fill or does not find, and those retired before."""
    unfit = [name for name, profile in plan.selection.profiles.items() if profile.kind not in FILLABLE]
    unfit += [name for name, kind in plan.options.kinds.items() if kind not in FILLABLE]
    fit = _lowered(source.sql_types) - _lowered([*unfit, *(plan.options.exclude or [])])
    earlier = _lowered(name for each in history.versions for name in each.targets)
    return sorted(earlier - (serving_versions(history.versions).keys() & fit) - _lowered(plan.selection.targets))


def _lowered(names: Iterable[str]) -> set[str]:
    return {name.lower() for name in names}


def _identity(plan: "TrainingPlan", source: Source) -> dict[str, Any]:
    """What decides whether training again would change anything."""
    selection = plan.selection
    columns = {name: profile.sql_type for name, profile in selection.profiles.items()}
    return {
        "setup": json.dumps(
            [plan.options.changed() | {"target": sorted(selection.targets)}, columns, sorted(selection.inapplicable)],
            sort_keys=True,
        ),
        "data": plan.digest,
        # A sample says nothing of growth, so a large source goes by its cells that are not NULL.
        "known": {
            name: source.count(name) if source.rows > len(profile.known) else profile.known_count
            for name, profile in selection.profiles.items()
            if name in selection.targets + selection.keys
        },
    }


def _comparable(setup: str) -> list[Any]:
    """A stored setup without the options that are at their defaults, or that have no bearing on what is learned."""
    options, *columns = json.loads(setup)
    return [TrainOptions.parse(options | {"retrain": None, "prune": None}).changed(), *columns]


def _still_serves(version: Version, identity: dict[str, Any], retrain: str) -> bool:
    before = version.summary
    if retrain == "always" or _comparable(before["setup"]) != _comparable(identity["setup"]):
        return False
    if retrain == "grown":
        return all(count < GROWTH * before["known"][name] for name, count in identity["known"].items())
    return bool(before["data"] == identity["data"])


def _summary(plan: "TrainingPlan", trained: "Trained", known: dict[str, int]) -> dict[str, Any]:
    model, targets = trained.model, []
    for name, report in trained.reports.items():
        profile, notes = plan.selection.profiles[name], []
        if "constant" in report.predictors and not report.derived_share:
            notes.append(f"Filled with the {report.baseline}, as nothing else did better on held-out rows.")
        if known[name] > min(profile.known_count, plan.settings.max_rows):
            notes.append(f"Learned from a sample of the {known[name]:,} known rows.")
        inputs = [other for other in model.columns if other != name and (model.joint or other not in model.targets)]
        facts = {"target": name, "kind": profile.kind, "inputs": inputs}
        targets.append(facts | report._asdict() | {"note": " ".join(notes) or None})
    series = model.series
    return {
        "targets": targets,
        "skipped": trained.skipped,
        "columns": list(plan.selection.profiles),  # with those, such as a row's id, that only decided the split
        "reads": list(model.columns),
        "missing_values": plan.selection.missing_values,
        "panel": series.names if series and series.entity and series.declared else None,
        "series": series and {"entity": series.entity, "period": series.period, "declared": series.declared},
        "lookups": model.rules.source_lookups(),
        "device": trained.device,
        "seconds": round(time.monotonic() - plan.started, 2),
    }


def _unused(registry: Registry, name: str) -> list[Version]:
    """Versions that fill no column by default, and that no view needs."""
    versions = registry.versions(name)
    used = set()
    for origin in {None} | {each.origin for each in versions}:
        lineage = [each for each in versions if origin is None or each.origin in (origin, None)]
        used |= {each.id for each in serving_versions(lineage).values()}
    used |= {model_id for (model_id,) in registry.read(f"SELECT unnest(model_ids) FROM {registry.table('views')}")}
    live_views = " ".join(
        sql for (sql,) in registry.read("SELECT sql FROM duckdb_views() WHERE sql ILIKE '%ttita_impute%'")
    )
    pinned = {int(number) for number in re.findall(r'(?i)version"?\s*(?::=|=>)\s*([0-9]+)', live_views)}
    return [each for each in versions if each.id not in used and each.version not in pinned]


def _rows(version: Version) -> Rows:
    shared = {"model": version.model, "version": version.version, "trained_at": version.trained_at}
    try:
        summary = version.summary
    except TtitaError as error:  # it is still listed, so that it can be found and dropped
        return [shared | {"note": str(error)}]
    shared |= {key: summary[key] for key in ("options", "device", "seconds", "size_bytes")}
    return [shared | target for target in summary["targets"]]


def models(call: Call, source: Source) -> Steps[Rows]:
    yield from ()
    return [row for version in Registry(call).versions() for row in _rows(version)]


def drop(call: Call, source: Source) -> Steps[Rows]:
    yield from ()
    history = History.find(call)
    versions = history.require(FillOptions.parse(call.options()).version)
    history.registry.drop(versions)
    return [{"model": each.model, "version": each.version} for each in versions]
