"""Says what was filled, by which method and how well."""

from collections import Counter
from typing import Any

import duckdb

from ..database.calls import call
from ..database.names import quote
from ..database.plan import Plan, Target
from ..database.registry import Registry
from .filling import EXACT_KINDS, Methods
from .formats import FILLED, SOURCE

SHOWN_RULES = 10
PHRASES = {"lookup": "by lookup", "formula": "by formula", "model": "estimated", "constant": "with one value for all"}


def rules_of(connection: duckdb.DuckDBPyConnection, plan: Plan) -> list[dict[str, Any]]:
    """The rules of the plan's targets, each once with all its `targets`. Exact ones come first, and bounds last."""
    wanted = [target.name for target in plan.targets]
    rules: dict[tuple[str, str], dict[str, Any]] = {}
    listed = connection.sql(f"FROM {call('ttita_rules', plan.model, {'version': plan.options.version})}")
    for row in listed.to_arrow_table().to_pylist():
        if row["target"] in wanted or row["kind"] == "series":
            rule = rules.setdefault((row["kind"], row["rule"]), row | {"targets": []})
            rule["targets"] += filter(None, [row["target"]])
    return sorted(rules.values(), key=lambda rule: (rule["kind"] == "bound", rule["kind"] not in EXACT_KINDS))


def target_lines(connection: duckdb.DuckDBPyConnection, plan: Plan, methods: Methods) -> list[str]:
    reports = {
        (version.id, row["target"]): row
        for version in Registry(plan.call).versions(plan.model)
        if version.id in plan.model_ids
        for row in version.summary["targets"]
    }
    counts = ", ".join(f"count(*) FILTER ({target.is_gap(quote(target.name))})" for target in plan.targets)
    (before,), (after,) = (
        connection.execute(f"SELECT count(*), {counts} FROM {rows}").fetchall() for rows in (SOURCE, FILLED)
    )
    copies = plan.options.draws or 1
    added_rows = after[0] // copies - before[0]
    lines = []
    for target, missing, left in zip(plan.targets, before[1:], after[1:], strict=True):
        report, gaps = reports[target.model_id, target.name], missing + added_rows
        filled = f"{target.name} ({target.kind}): filled {gaps - left // copies:,} of {gaps:,} cells"
        sentences = [
            f"{filled}{by_method(methods.get(target.name, Counter()), copies)}.",
            _score(report),
            report["note"],
        ]
        lines.append(" ".join(filter(None, sentences)))
    return lines


def by_method(counts: Counter[str], copies: int = 1) -> str:
    if not counts.keys() & EXACT_KINDS:
        return ""
    return "".join(f", {count // copies:,} {PHRASES[method]}" for method, count in counts.most_common())


def short_number(number: float) -> str:
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e15 else f"{number:.4g}"


def _score(report: dict[str, Any]) -> str:
    if report["score"] is None or report["baseline_score"] is None:
        return ""
    score, baseline = short_number(report["score"]), short_number(report["baseline_score"])
    return f"Held-out {report['metric']} {score}, against {baseline} for the baseline ({report['baseline']})."


def rule_lines(rules: list[dict[str, Any]]) -> list[str]:
    lines = [f"  {rule['kind'].replace('_', ' ')}: {rule['rule']}{_evidence(rule)}" for rule in rules[:SHOWN_RULES]]
    if len(rules) > SHOWN_RULES:
        lines.append(f"  and {len(rules) - SHOWN_RULES:,} more, which ttita report lists")
    return ["Rules:", *lines] if lines else []


def _evidence(rule: dict[str, Any]) -> str:
    if rule["kind"] == "series" or not rule["support"]:
        return ""
    share = "all" if rule["holds"] == 1 else f"{min(rule['holds'], 0.999):.1%} of"
    return f" (in {share} {rule['support']:,} rows that test it)"


def column_notes(connection: duckdb.DuckDBPyConnection, training: dict[str, Any], targets: list[Target]) -> list[str]:
    """Why a gap was left, and which values look like codes for a missing one."""
    profile = call("ttita_missing", SOURCE, {name: training[name] for name in ("kinds", "missing_values")})
    rows = connection.execute(f"SELECT column_name, missing, note FROM {profile} WHERE note IS NOT NULL").fetchall()
    filled = {target.name for target in targets}
    return [
        f"{name}: {note.replace('list them in missing_values', 'name them with --missing-value or --na')}"
        for name, missing, note in rows
        if "missing_values" in note or (missing and not (name in filled and note.startswith("Not ")))
    ]
