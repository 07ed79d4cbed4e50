"""The dbt-duckdb plugin: `plugins: [{module: ttita_sql.dbt}]` in profiles.yml."""

from dbt.adapters.duckdb.plugins import BasePlugin
from duckdb import DuckDBPyConnection

from . import register


class Plugin(BasePlugin):
    def configure_connection(self, conn: DuckDBPyConnection) -> None:
        register(conn)

    def configure_cursor(self, cursor: DuckDBPyConnection) -> None:
        register(cursor)  # macros are temporary, so each of dbt's threads needs its own
