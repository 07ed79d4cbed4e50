"""The report's section on one filled column."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ...table.metrics import LOWER_IS_BETTER
from ...table.values import as_numbers, as_text, from_numbers, plain
from ...table.words import words
from ..summary import by_method, short_number

BARS = 10
SAMPLES = 6
CONTEXT_COLUMNS = 5
MEASURED_TEXTS = 20_000


@dataclass
class Fills:
    """One column before and after, with the details of its fills."""

    name: str
    kind: str
    known: pa.Array  # NULL in the gaps
    filled: pa.Array
    details: dict[str, pa.Array]  # by suffix, such as 'method'

    @property
    def rows(self) -> np.ndarray:
        return np.flatnonzero(self.details["imputed"])


def describe_target(
    fills: Fills, source: pa.Table, scores: list[dict[str, Any]], inputs: list[dict[str, Any]]
) -> dict[str, Any]:
    """`scores` and `inputs` are the column's rows of ttita_evaluate and ttita_importance."""
    others = [each["column_name"] for each in inputs if each["column_name"] != fills.name]
    context, rows = others[:CONTEXT_COLUMNS], fills.rows
    return {
        "name": fills.name,
        "kind": fills.kind,
        "filled": len(rows),
        "methods": by_method(Counter(fills.details["method"].take(rows).to_pylist())),
        "metric": scores[0]["metric"] if scores else "score",
        "scores": _score_table(scores),
        "bars": _distributions(fills.kind, fills.known.drop_null(), fills.filled.take(rows)),
        "importance": inputs[:BARS],
        "context": context,
        "samples": _samples(fills, source.select(context)),
    }


def _samples(fills: Fills, context: pa.Table) -> list[dict[str, Any]]:
    """Fills from all over the table, with at least one of each method."""
    rows = fills.rows
    _, firsts = np.unique(fills.details["method"].take(rows).to_pylist(), return_index=True)
    spread = rows[:: max(1, len(rows) // SAMPLES)]
    shown = sorted(list(dict.fromkeys([*rows[firsts], *spread]))[:SAMPLES])

    def cell(column: pa.Array | pa.ChunkedArray, row: int) -> str | None:
        return as_text(plain(column.slice(row, 1)))[0].as_py()

    return [
        {
            "fill": cell(fills.filled, row),
            "method": fills.details["method"][row].as_py(),
            "confidence": fills.details["confidence"][row].as_py(),
            "context": [cell(column, row) for column in context.columns],
        }
        for row in shown
    ]


def _score_table(scores: list[dict[str, Any]]) -> dict[str, Any]:
    scores = [each for each in scores if each["score"] is not None]
    metrics, methods = (list(dict.fromkeys(each[key] for each in scores)) for key in ("metric", "method"))
    best = {
        metric: (min if metric in LOWER_IS_BETTER else max)(
            each["score"] for each in scores if each["metric"] == metric
        )
        for metric in metrics
    }
    cells = {(each["method"], each["metric"]): each for each in scores}
    count = scores[0]["cells"] if scores else 0
    return {"metrics": metrics, "methods": methods, "cells": cells, "best": best, "count": count}


def _distributions(kind: str, observed: pa.Array, imputed: pa.Array) -> list[tuple[str, float, float]]:
    """Labels, each with its share of the observed and of the imputed cells. Text is compared by its length in words."""
    if kind == "key":
        return []
    if kind == "category":
        seen, made = (Counter(as_text(array).to_pylist()) for array in (observed, imputed))
        return [
            (label, seen[label] / len(observed), made[label] / max(1, len(imputed)))
            for label, _ in seen.most_common(BARS)
        ]
    if kind == "text":
        observed, imputed = (
            pa.array([len(words(t)) for t in array[:MEASURED_TEXTS].to_pylist()], pa.int64())
            for array in (observed, imputed)
        )
    values = [as_numbers(array) for array in (observed, imputed)]
    low, high = np.quantile(values[0], [0.005, 0.995], method="nearest")
    steps = np.linspace(low, high, BARS, endpoint=False)
    edges = from_numbers(steps, observed.type).unique()
    labels = [short_number(edge) if isinstance(edge, int | float) else str(edge)[:19] for edge in edges.to_pylist()]
    bins = [np.searchsorted(as_numbers(edges)[1:], each, "right") for each in values]
    shares = [np.bincount(each, minlength=len(edges)) / max(1, len(each)) for each in bins]
    unit = " words" if kind == "text" else ""
    return list(zip((f"from {label}{unit}" for label in labels), *shares, strict=True))
