"""Decides whether a stored version still serves, and which columns a new one takes from the older."""

import json
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..errors import TtitaError
from ..evaluation.rescoring import score_rows
from ..imputer.scoring import Scored
from ..imputer.training import TrainingPlan
from ..options import TrainOptions
from ..steps import Steps, on_compute_thread, part_of
from ..table.hashing import hash_rows, uniform
from ..table.kinds import FILLABLE
from ..table.metrics import LOWER_IS_BETTER
from .history import History, serving_versions
from .jobs import Source
from .registry import Registry, Version

GROWTH = 1.25
# A model has become worse if its score on new rows is off by this many standard errors, and by this share of itself.
# The first keeps chance from retraining a table of many columns every few nights, and the second a very large table.
WORSE_ERRORS = 3
WORSE_SHARE = 0.1
FEWEST_NEW_ROWS = 10
MOST_NEW_ROWS = 1_000
SERIES_SHARE = 0.2  # of a series' new rows are scored, so that most of them keep their neighbours


def identify(plan: TrainingPlan, source: Source) -> dict[str, Any]:
    """What decides whether training again would change anything."""
    selection = plan.selection
    columns = {name: profile.sql_type for name, profile in selection.profiles.items()}
    options = plan.options.changed() | {"target": sorted(selection.targets) or None}
    return {
        "setup": json.dumps([options, columns, sorted(selection.inapplicable)], sort_keys=True),
        "keys": sorted(selection.keys),
        "data": plan.digest,
        # A sample says nothing of growth, so a large source goes by its cells that are not missing.
        "known": {
            name: source.rows - source.missing[name] if source.rows > len(profile.known) else profile.known_count
            for name, profile in selection.profiles.items()
            if name in selection.targets + selection.keys
        },
    }


def row_prints(plan: TrainingPlan) -> np.ndarray:
    """A short hash of each row, by which a later night can tell the rows that this training never saw."""
    columns = [profile.known for _, profile in sorted(plan.selection.profiles.items())]
    return hash_rows(columns, len(columns[0])).astype("<u4")


def retired_columns(history: History, plan: TrainingPlan, source: Source) -> list[str]:
    """The earlier targets that this training excludes, may not guess or does not find, and those retired before."""
    kinds = plan.options.kinds | {name: profile.kind for name, profile in plan.selection.profiles.items()}
    unfillable = {name.lower(): kind for name, kind in kinds.items() if kind not in FILLABLE}
    present = _lowered(source.sql_types) - _lowered(plan.options.exclude or [])
    kept = _lowered(plan.selection.targets)
    for name, version in serving_versions(history.versions).items():
        (kind,) = (row["kind"] for row in version.summary["targets"] if row["target"].lower() == name)
        if name in present and unfillable.get(name, kind) == kind:  # a key that was one before is filled by a rule
            kept.add(name)
    return sorted(_lowered(name for each in history.versions for name in each.targets) - kept)


def find_serving(
    history: History, plan: TrainingPlan, source: Source, identity: dict[str, Any], retired: list[str]
) -> Steps[Version | None]:
    """The stored version that makes this training needless, if there is one."""
    serving, retrain = serving_versions(history.versions), plan.options.retrain
    if retrain == "always" or not serving.keys().isdisjoint(retired):
        return None
    whole = [v for v in history.versions if v.targets and all(serving.get(name.lower()) is v for name in v.targets)]
    version = next((each for each in reversed(whole) if _has_same_setup(each.summary, identity)), None)
    if version is None or version.summary["data"] == identity["data"]:
        return version
    known_before = version.summary["known"]
    has_grown = any(count >= GROWTH * known_before.get(name, math.inf) for name, count in identity["known"].items())
    if retrain == "changed" or has_grown:
        return None
    checking = on_compute_thread(_has_become_worse(history.registry, version, plan, source))
    return None if (yield from part_of(checking, "Checking", 0, 0)) else version


def _has_same_setup(summary: dict[str, Any], identity: dict[str, Any]) -> bool:
    """Options at their defaults are left out, so that those of a later release change nothing."""

    def comparable(setup: str) -> list[Any]:
        options, *columns = json.loads(setup)
        return [TrainOptions.parse(options | {"retrain": None, "prune": None}).changed(), *columns]

    same_keys = summary.get("keys", identity["keys"]) == identity["keys"]  # format 1 filled none
    return same_keys and comparable(summary["setup"]) == comparable(identity["setup"])


def _has_become_worse(registry: Registry, version: Version, plan: TrainingPlan, source: Source) -> Steps[bool]:
    try:
        model = registry.load(version.id)
    except TtitaError:  # it is damaged
        return True
    if (seen := registry.seen_rows(version)) is None:
        return False
    is_new = ~np.isin(row_prints(plan), np.frombuffer(seen, "<u4"))
    share = min(SERIES_SHARE if model.series else 1, MOST_NEW_ROWS / max(1, int(is_new.sum())))
    among = is_new & (uniform(plan.keys) < share)
    if among.sum() < FEWEST_NEW_ROWS:
        return False
    scores = yield from score_rows(
        model, source.table(), version.targets, among, plan.options.device, plan.may_download
    )
    return any(_is_worse(scores[row["target"]], row) for row in version.summary["targets"] if row["target"] in scores)


def _is_worse(now: Scored, trained: dict[str, Any]) -> bool:
    if trained["score"] is None or now.score.cells is None or len(now.score.cells) < FEWEST_NEW_ROWS:
        return False
    change = now.score.value - trained["score"]
    loss = change if now.metric in LOWER_IS_BETTER else -change
    noise = math.hypot(now.score.std_error or 0, trained["std_error"] or 0)
    return bool(loss > max(WORSE_ERRORS * noise, WORSE_SHARE * abs(trained["score"])))


def _lowered(names: Iterable[str]) -> set[str]:
    return {name.lower() for name in names}
