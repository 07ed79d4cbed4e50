"""`ttita_models`, `ttita_rules` and `ttita_drop`, and the pruning of old versions."""

import re
from typing import TYPE_CHECKING, Any

from ..errors import TtitaError
from ..options import FillOptions
from ..steps import Steps
from .history import History, serving_versions
from .jobs import Rows, Source
from .names import literal, readable
from .registry import Registry, Version
from .sessions import Call

if TYPE_CHECKING:
    from ..store.schema import Model

RULE_COLUMNS = ("target", "kind", "rule", "support", "holds", "declared")


def version_rows(version: Version) -> Rows:
    shared = _name_of(version)
    shared |= {key: version.summary[key] for key in ("options", "device", "seconds", "size_bytes")}
    return [shared | row | {"predictors": version.predictors(row["target"])} for row in version.summary["targets"]]


def _name_of(version: Version) -> dict[str, Any]:
    return {"model": version.model, "version": version.version, "trained_at": version.trained_at}


def models(call: Call, source: Source) -> Steps[Rows]:
    yield from ()
    rows = []
    for version in Registry(call).versions():
        try:
            rows += version_rows(version)
        except TtitaError as error:  # it is still listed, so that it can be found and dropped
            rows.append(_name_of(version) | {"note": str(error)})
            continue
        for name, reason in version.summary.get("skipped", {}).items():
            rows.append(_name_of(version) | {"target": name, "note": f"Not filled. {reason}"})
    return rows


def rules(call: Call, source: Source) -> Steps[Rows]:
    """The rules of the versions that imputing would use. Where two have the same one, the newer is listed."""
    yield from ()
    history, listed = History.find(call), {}
    for version, targets in history.resolve(FillOptions.parse(call.options()).version, None):
        for row in _rules_of(history.registry.load(version.id), version):
            if row["target"] in targets or row["target"] not in version.targets:
                listed[row["target"], row["kind"], row["rule"]] = row
    return list(listed.values())


def _rules_of(model: "Model", version: Version) -> Rows:
    entries = list(model.series.listing()) if model.series else []
    counts = version.summary.get("inapplicable_rows", {})  # format 1 did not count them
    for target, fitted in model.targets.items():
        for name, labels in fitted.inapplicable.items():
            rule = f"{readable(name)} NOT IN ({', '.join(map(literal, labels))}) OR {readable(target)} IS NULL"
            entries.append((target, "not_applicable", rule, counts.get(target, {}).get(name), 1.0, False))
    return [*model.rules.listing(), *(dict(zip(RULE_COLUMNS, entry, strict=True)) for entry in entries)]


def drop(call: Call, source: Source) -> Steps[Rows]:
    yield from ()
    history = History.find(call)
    versions = history.require(FillOptions.parse(call.options()).version)
    history.registry.drop(versions)
    return [{"model": each.model, "version": each.version} for each in versions]


def prune(registry: Registry, name: str) -> None:
    """Drops the versions that fill no column by default, and that no view needs."""
    versions = registry.versions(name)
    used = {each.id for each in serving_versions(versions).values()}
    for origin in {each.origin for each in versions} - {None}:  # two files of one name keep a version each
        used |= {each.id for each in serving_versions([v for v in versions if v.origin in (origin, None)]).values()}
    used |= {model_id for (model_id,) in registry.read(f"SELECT unnest(model_ids) FROM {registry.table('views')}")}
    live_views = " ".join(
        sql for (sql,) in registry.read("SELECT sql FROM duckdb_views() WHERE sql ILIKE '%ttita_impute%'")
    )
    pinned = {int(number) for number in re.findall(r'(?i)version"?\s*(?::=|=>)\s*([0-9]+)', live_views)}
    if unused := [each for each in versions if each.id not in used and each.version not in pinned]:
        registry.drop(unused)
