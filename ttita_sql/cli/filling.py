"""Fills a file's rows, and counts the fills of each method."""

from collections import Counter
from typing import Any

import duckdb

from ..database.calls import call
from ..database.plan import Plan
from .formats import FILLED

Methods = dict[str, Counter[str]]  # for each target, how many fills each method made
METHODS = "__ttita_methods"
EXACT_KINDS = ("lookup", "formula")


def fill_rows(
    connection: duckdb.DuckDBPyConnection, rows: str, plan: Plan, rules: list[dict[str, Any]], options: dict[str, Any]
) -> Methods:
    """Makes the table FILLED from the view `rows`."""
    if any(rule["kind"] in EXACT_KINDS for rule in rules):
        return _fill_and_count(connection, rows, plan, options)
    # Every fill is an estimate, so the details would cost time and tell nothing.
    connection.execute(f"CREATE TEMP TABLE {FILLED} AS FROM {call('ttita_impute', rows, options)}")
    return {}


def _fill_and_count(connection: duckdb.DuckDBPyConnection, rows: str, plan: Plan, options: dict[str, Any]) -> Methods:
    """The details that name each fill's method stay in FILLED only if the user asked for them."""
    detailed = call("ttita_impute", rows, options | {"details": True})
    # By position, since the file may have a column of its own with a name such as price_method.
    own_count, count = len(connection.table(rows).columns), len(connection.sql(f"FROM {detailed}").columns)
    position, methods = own_count, []
    for target in plan.targets:
        position += 1 + len(target.details)
        methods.append(f"#{position}")
    kept = ["*"] if options["details"] else [f"#{i}" for i in range(1, count + 1) if not own_count < i <= position]
    connection.execute(
        f"CREATE TEMP TABLE {FILLED} AS SELECT {', '.join(kept)}, [{', '.join(methods)}] AS {METHODS} FROM {detailed}"
    )
    histograms = ", ".join(f"histogram({METHODS}[{i}])" for i in range(1, len(methods) + 1))
    (counts,) = connection.execute(f"SELECT {histograms} FROM {FILLED}").fetchall()
    connection.execute(f"ALTER TABLE {FILLED} DROP {METHODS}")
    return {target.name: Counter(each) for target, each in zip(plan.targets, counts, strict=True)}
