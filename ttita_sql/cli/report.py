"""`ttita report`: one self-contained HTML page."""

from collections import Counter
from importlib import resources
from pathlib import Path
from typing import Any

import duckdb
import jinja2
import numpy as np
import pyarrow as pa

from .. import connect
from ..database.calls import call
from ..database.names import literal, name_parts, quote
from ..files import atomic_output
from ..table.metrics import LOWER_IS_BETTER
from ..table.values import as_numbers, as_text, from_numbers, gaps, learnable, plain
from ..table.words import words
from .flags import Flags, filling_options, training_options
from .formats import SOURCE, read_file

BARS = 10
SAMPLES = 6
CONTEXT_COLUMNS = 5


def write_report(source: Path, output: Path, table: str | None, flags: Flags) -> None:
    with atomic_output(output, [source]) as partial, connect() as connection:
        connection.execute("SET enable_progress_bar = false")  # ours says more
        training = training_options(flags)
        if table:
            connection.execute(f"ATTACH {literal(str(source.resolve()))} AS given (READ_ONLY)")
            connection.execute(f"CREATE TEMP VIEW {SOURCE} AS FROM {quote('given', *name_parts(table))}")
        else:
            training = read_file(connection, source, flags).completed(training)
        template = resources.files(__package__).joinpath("report.html").read_text("utf-8")
        page = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(template)
        partial.write_text(page.render(title=table or source.name, **_facts(connection, training, flags)), "utf-8")
    print(f"Wrote {output}")


def _facts(connection: duckdb.DuckDBPyConnection, training: dict[str, Any], flags: Flags) -> dict[str, Any]:
    def fetch(function: str, options: dict[str, Any]) -> pa.Table:
        return connection.sql(f"FROM {call(function, SOURCE, options)}").to_arrow_table()

    columns = fetch("ttita_missing", {name: training[name] for name in ("kinds", "missing_values")}).to_pylist()
    trained, scores = fetch("ttita_train", training).to_pylist(), fetch("ttita_evaluate", training).to_pylist()
    importance = fetch("ttita_importance", {"device": flags["device"]}).to_pylist()
    before, after = connection.table(SOURCE).to_arrow_table(), fetch("ttita_impute", filling_options(flags))
    codes = {name.lower(): values for name, values in training["missing_values"].items()}
    targets = []
    for row in trained:
        name, own_codes = row["target"], codes.get(row["target"].lower(), [])
        given, filled = plain(before[name]), plain(after[name])
        rows = np.flatnonzero(gaps(name, given, own_codes) & ~gaps(name, filled, own_codes))
        inputs = [each for each in importance if each["target"] == name]
        context = [each["column_name"] for each in inputs if each["column_name"] != name][:CONTEXT_COLUMNS]
        shown = rows[:: max(1, len(rows) // SAMPLES)][:SAMPLES]
        samples = [as_text(array.take(shown)).to_pylist() for array in (filled, *(plain(before[c]) for c in context))]
        targets.append(
            row
            | {
                "filled": len(rows),
                "scores": _score_table([each for each in scores if each["target"] == name]),
                "bars": _distributions(row["kind"], learnable(name, given, own_codes).drop_null(), filled.take(rows)),
                "importance": inputs[:BARS],
                "context": context,
                "samples": list(zip(*samples, strict=True)),
            }
        )
    return {"rows": len(before), "columns": columns, "targets": targets}


def _score_table(scores: list[dict[str, Any]]) -> dict[str, Any]:
    metrics, methods = (list(dict.fromkeys(each[key] for each in scores)) for key in ("metric", "method"))
    cells = {(each["method"], each["metric"]): each for each in scores}
    best = {m: (min if m in LOWER_IS_BETTER else max)(cells[method, m]["score"] for method in methods) for m in metrics}
    return {
        "metrics": metrics,
        "methods": methods,
        "cells": cells,
        "best": best,
        "count": scores[0]["cells"] if scores else 0,
    }


def _distributions(kind: str, observed: pa.Array, imputed: pa.Array) -> list[tuple[str, float, float]]:
    """Labels, each with its share of the observed and of the imputed cells. Text is compared by its length in words."""
    if kind == "category":
        seen, made = (Counter(as_text(array).to_pylist()) for array in (observed, imputed))
        return [
            (label, seen[label] / len(observed), made[label] / max(1, len(imputed)))
            for label, _ in seen.most_common(BARS)
        ]
    if kind == "text":
        observed, imputed = (
            pa.array([len(words(t)) for t in array[:20_000].to_pylist()], pa.int64()) for array in (observed, imputed)
        )
    values = [as_numbers(array) for array in (observed, imputed)]
    low, high = np.quantile(values[0], [0.005, 0.995], method="nearest")
    steps = np.linspace(low, high, BARS, endpoint=False)
    edges = from_numbers(steps, observed.type).unique()
    labels = [f"{edge:.4g}" if isinstance(edge, float) else str(edge)[:19] for edge in edges.to_pylist()]
    bins = [np.searchsorted(as_numbers(edges)[1:], each, "right") for each in values]
    shares = [np.bincount(each, minlength=len(edges)) / max(1, len(each)) for each in bins]
    return list(zip((f"from {label}{' words' * (kind == 'text')}" for label in labels), *shares, strict=True))
