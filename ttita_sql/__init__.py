"""DuckDB SQL functions that fill missing values with transformers."""

from typing import Any

import duckdb

from .database.registration import register

__all__ = ["connect", "register"]


def connect(*args: Any, **kwargs: Any) -> duckdb.DuckDBPyConnection:
    """`duckdb.connect`, with the ttita functions registered."""
    connection = duckdb.connect(*args, **kwargs)
    register(connection)
    return connection
