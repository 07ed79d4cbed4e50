"""A version's summary: what listing it and planning a query need, without loading the model."""

import time
from typing import Any

import numpy as np
import pyarrow as pa

from ..imputer.training import Trained, TrainingPlan
from ..table.kinds import FILLABLE
from ..table.labels import Labels
from ..table.values import TEXT


def summarize(plan: TrainingPlan, trained: Trained, known: dict[str, int]) -> dict[str, Any]:
    model, series, selection = trained.model, trained.model.series, plan.selection
    complete = [name for name, each in selection.profiles.items() if each.kind in FILLABLE and not each.gaps.any()]
    complete = [name for name in complete if not (selection.series and name in selection.series.names)]
    return {
        "targets": [_target_row(name, plan, trained, known[name]) for name in trained.reports],
        "columns": list(selection.profiles),  # with those, such as a row's id, that only decided the split
        "reads": list(model.columns),
        "missing_values": selection.missing_values,
        "series": series and {"entity": series.entity, "period": series.period, "declared": series.declared},
        "lookups": model.rules.source_lookups(),
        "complete": [] if plan.options.target else complete,  # no targets only for want of gaps
        "inapplicable_rows": {
            target: {name: _count_labels(selection.profiles[name].array, labels) for name, labels in groups.items()}
            for target, groups in selection.inapplicable.items()
        },
        "device": trained.device,
        "seconds": round(time.monotonic() - plan.started, 2),
    }


def _target_row(name: str, plan: TrainingPlan, trained: Trained, known: int) -> dict[str, Any]:
    model, report, profile, notes = trained.model, trained.reports[name], plan.selection.profiles[name], []
    if "constant" in report.predictors and not report.derived_share:
        notes.append(f"Filled with the {report.baseline}, as nothing else did better on held-out rows.")
    if known > min(profile.known_count, plan.settings.max_rows):
        notes.append(f"Learned from a sample of the {known:,} known rows.")
    notes += report.remarks
    inputs = [other for other in model.columns if other != name and (model.joint or other not in model.targets)]
    return {"target": name, "kind": profile.kind, "inputs": inputs, **report._asdict(), "note": " ".join(notes) or None}


def _count_labels(column: pa.Array, labels: list[str]) -> int:
    return int((Labels(pa.array(labels, TEXT), np.ones(len(labels))).encode(column) >= 0).sum())
