"""Fills missing values in DuckDB tables and in data frames."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import duckdb

from .database.registration import register

if TYPE_CHECKING:
    from .estimator import Imputer
    from .frames import impute
    from .pooling import pool

__all__ = ["Imputer", "connect", "impute", "pool", "register"]
# Imported on first use, so that `connect` does not wait for pandas and scikit-learn.
_LAZY_MODULES = {"Imputer": "estimator", "impute": "frames", "pool": "pooling"}


def connect(*args: Any, **kwargs: Any) -> duckdb.DuckDBPyConnection:
    """`duckdb.connect`, with the ttita functions registered."""
    connection = duckdb.connect(*args, **kwargs)
    register(connection)
    return connection


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_LAZY_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
