"""Puts the functions on a connection. Nothing heavy is imported until one of them is called."""

import threading
from collections.abc import Callable
from functools import cache
from importlib import import_module, resources
from string import Template
from typing import Any, NamedTuple

import duckdb

from ..options import options_of
from .sessions import open_session

FILLS = "STRUCT(value VARCHAR[], confidence DOUBLE[], low VARCHAR[], high VARCHAR[], method VARCHAR[])"
POOLED = "STRUCT(estimate DOUBLE, std_error DOUBLE, df DOUBLE, low DOUBLE, high DOUBLE, missing_information DOUBLE)"


class Udf(NamedTuple):
    module: str
    returns: str
    volatile: bool = True  # DuckDB neither runs it while planning nor repeats it


UDFS = {
    "open": Udf("jobs", "VARCHAR"),
    "listen": Udf("interrupts", "BOOLEAN", volatile=False),
    "feed": Udf("jobs", "BOOLEAN"),
    "advance": Udf("jobs", "VARCHAR"),
    "plan": Udf("scalar", "VARCHAR", volatile=False),
    "query": Udf("imputing", "VARCHAR", volatile=False),
    "is_stored": Udf("view_source", "VARCHAR", volatile=False),
    "fill_value": Udf("scalar", "VARCHAR"),
    "number_run": Udf("imputing", "INTEGER"),
    "begin": Udf("imputing", "INTEGER"),
    "fill_rows": Udf("imputing", "BOOLEAN"),
    "fills": Udf("imputing", FILLS),
    "pool": Udf("pooling", POOLED, volatile=False),
}
_lock = threading.Lock()


@cache
def _entry_point(name: str) -> Callable[..., Any]:
    """Cached for good: DuckDB goes on calling a function after the connection that registered it has freed it."""

    def call(*arguments: Any) -> Any:
        return _implementation(name)(*arguments)

    return call


@cache
def _implementation(name: str) -> Callable[..., Any]:
    return getattr(import_module(f".{UDFS[name].module}", __package__), f"{name}_udf")


@cache
def _macros() -> str:
    """macros.sql, with each function's options written out as parameters, struct fields or arguments."""
    forms = {"parameters": "{0} := NULL", "fields": "{0}: {0}", "arguments": "{0} := {0}"}
    lists = {
        f"{function}_{form}": ", ".join(pattern.format(option.name) for option in options_of(function))
        for function in ("missing", "train", "evaluate", "importance", "impute", "scalar", "materialize")
        for form, pattern in forms.items()
    }
    return Template(resources.files(__package__).joinpath("macros.sql").read_text("utf-8")).substitute(lists)


def register(connection: duckdb.DuckDBPyConnection) -> None:
    """Makes the ttita functions available on a connection or cursor. It is harmless to repeat."""
    with _lock:
        # Python functions belong to the database, and macros to the connection.
        if not _has_udfs(connection):
            for name, udf in UDFS.items():
                connection.create_function(  # type: ignore[call-overload]
                    f"__ttita_{name}",
                    _entry_point(name),
                    None,
                    duckdb.sqltype(udf.returns),
                    type="arrow",
                    null_handling="special",
                    side_effects=udf.volatile,
                )
        token = open_session(connection)
        connection.execute(f"CREATE OR REPLACE TEMP MACRO __ttita_connection() AS {token}; {_macros()}").fetchall()


def _has_udfs(connection: duckdb.DuckDBPyConnection) -> bool:
    # Calling one to see would abort the caller's transaction.
    return bool(
        connection.execute("SELECT 1 FROM duckdb_functions() WHERE function_name = '__ttita_pool' LIMIT 1").fetchall()
    )
