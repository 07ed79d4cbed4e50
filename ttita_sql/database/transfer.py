"""Stored models as Python callers meet them: what a call would use, and a copy for another process."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import duckdb

from .plan import Plan, SeriesIndex
from .registry import Registry
from .sessions import Call, open_session


def _call(connection: duckdb.DuckDBPyConnection, arguments: dict[str, Any]) -> Call:
    ((database, path),) = connection.execute("SELECT current_database(), current_setting('search_path')").fetchall()
    return Call("impute", arguments, open_session(connection), database, path)


def plan_for(connection: duckdb.DuckDBPyConnection, model: str, options: Mapping[str, Any]) -> Plan:
    """What `ttita_impute` would do with these options."""
    return Plan.make(_call(connection, {"model": model, **options}))


@dataclass
class ModelCopy:
    name: str
    rows: list[tuple[Any, ...]]  # of the table of models
    columns: list[str]
    series: SeriesIndex | None

    @classmethod
    def read(cls, connection: duckdb.DuckDBPyConnection, model: str, options: Mapping[str, Any]) -> "ModelCopy":
        """The versions that imputing with these options needs."""
        plan = plan_for(connection, model, options)
        registry = Registry(plan.call)
        rows = registry.read(f"FROM {registry.table('models')} WHERE list_contains(?, id)", plan.model_ids)
        return cls(plan.model, rows, plan.columns, plan.series)

    def install(self, connection: duckdb.DuckDBPyConnection) -> None:
        registry = Registry(_call(connection, {}))
        with connection.cursor() as cursor, registry.transaction(cursor):
            for row in self.rows:
                registry.insert(cursor, row)
