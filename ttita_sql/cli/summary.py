"""What `ttita impute` prints when it is done."""

from typing import Any

import duckdb

from ..database.calls import call
from ..database.names import quote
from ..database.registry import Registry
from ..database.transfer import plan_for
from .formats import FILLED, SOURCE


def summarize(
    connection: duckdb.DuckDBPyConnection, model: str, training: dict[str, Any], filling: dict[str, Any]
) -> list[str]:
    plan = plan_for(connection, model, filling)
    scores = {
        row["target"]: row
        for version in Registry(plan.call).versions()
        if version.id in plan.model_ids
        for row in version.summary["targets"]
    }
    counts = ", ".join(f"count(*) FILTER ({target.is_gap(quote(target.name))})" for target in plan.targets)
    copies = plan.options.draws or 1
    (before,), (after,) = (
        connection.execute(f"SELECT count(*), {counts} FROM {rows}").fetchall() for rows in (SOURCE, FILLED)
    )
    added = after[0] // copies - before[0]
    lines = []
    for target, missing, left in zip(plan.targets, before[1:], after[1:], strict=True):
        row = scores[target.name]
        lines.append(
            f"{target.name} ({target.kind}): filled {missing + added - left // copies:,} of {missing + added:,} cells."
            + (
                f" Held-out {row['metric']} {row['score']:.4g}, against {row['baseline_score']:.4g} for the {row['baseline']}."
                if row["score"] is not None
                else ""
            )
            + (f" {row['note']}" if row["note"] else "")
        )
    return lines + _column_notes(connection, training)


def _column_notes(connection: duckdb.DuckDBPyConnection, training: dict[str, Any]) -> list[str]:
    """Why a gap was left, and which values look like codes for a missing one."""
    profile = call("ttita_missing", SOURCE, {name: training[name] for name in ("kinds", "missing_values")})
    notes = connection.execute(f"""
        SELECT column_name || ': ' || note FROM {profile}
        WHERE note IS NOT NULL AND (missing > 0 OR contains(note, 'missing_values'))""").fetchall()
    return [note for (note,) in notes]
