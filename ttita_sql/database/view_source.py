"""Where a materialized view and its source are, and how a side connection reads that source as the caller does."""

import duckdb
import pyarrow as pa

from ..errors import TtitaError
from .names import name_parts, quote
from .registration import register
from .registry import Registry
from .rows import first
from .sessions import Call
from .sources import Place, SourceName, binds_to, search_path

# The settings that can change what an expression or a view gives.
SETTINGS = (
    "TimeZone",
    "Calendar",
    "default_collation",
    "default_order",
    "default_null_order",
    "integer_division",
    "ieee_floating_point_ops",
    "file_search_path",
)


def is_stored_udf(calls: pa.ChunkedArray) -> pa.Array:
    """A query for whether the caller's source is the committed table or view of that name, and no CTE."""
    call = Call.parse(first(calls))
    matches = SourceName(call).matches
    if not matches:
        return pa.array(["SELECT false"])
    columns = Registry(call).read(
        "SELECT column_name FROM duckdb_columns() WHERE (database_name, schema_name, table_name) = (?, ?, ?) LIMIT 1",
        *matches[0],
    )
    return pa.array([f"SELECT {binds_to(call.source, matches[0], columns[0][0]) if columns else 'false'}"])


def find_source(call: Call) -> Place:
    matches = SourceName(call).matches
    if not matches or matches[0].database in ("temp", "system"):
        raise TtitaError(
            f"A stored view cannot refer to {call.source!r}, which is a temporary object, a CTE, a data frame or a "
            "file. Copy it to a table, or create a view over the file, first."
        )
    if not call.arguments["is_stored"]:
        raise TtitaError(
            f"A stored view cannot refer to {call.source!r}, which is not yet committed or is hidden by a CTE of that "
            "name. Commit it, or make the CTE a view."
        )
    return matches[0]


def place_view(view_name: str | None, source: Place) -> Place:
    if view_name is None:
        return source._replace(name=f"{source.name}_imputed")
    *qualifiers, name = name_parts(view_name)
    names_database = bool(qualifiers) and qualifiers[0].lower() == source.database.lower()
    if names_database and [each.lower() for each in qualifiers] != [source.schema.lower()]:
        qualifiers = qualifiers[1:] or ["main"]
    if len(qualifiers) > 1:
        raise TtitaError(f"The view must be in the database of its source, {source.database!r}.")
    view = Place(source.database, qualifiers[0] if qualifiers else source.schema, name)
    if view.lower() == source.lower():
        raise TtitaError(f"The view cannot take the name of its source, {name!r}.")
    return view


def name_in_view(place: Place, view: Place, databases: list[str]) -> str:
    """How a view's body names an object of its own database. Without that database's name, the file can be renamed."""
    if place.schema.lower() not in databases:
        return quote(place.schema, place.name)
    # DuckDB refuses a two-part name whose first part is both a schema and a database.
    return quote(place.name) if place.schema.lower() == view.schema.lower() else quote(*place)


def name_for_caller(view: Place, call: Call, databases: list[str]) -> str:
    if view.database != call.database or view.schema.lower() in databases:
        return ".".join(view)
    return view.name if view.schema == "main" else f"{view.schema}.{view.name}"


def imitate_caller(cursor: duckdb.DuckDBPyConnection, call: Call) -> None:
    register(cursor)  # the source may itself be a view that imputes
    cursor.execute("SET search_path = ?", [",".join(quote(*entry) for entry in search_path(call))])
    context = call.arguments["context"]
    own = dict(cursor.execute("SELECT name, value FROM duckdb_settings()").fetchall())
    for name, value in context["settings"]:
        if name in SETTINGS and own.get(name) != value:
            cursor.execute(f"SET SESSION {name} = ?", [value])
    for name, sql_type, value in context["variables"] or []:
        if value not in (None, "NULL"):  # an unset variable reads as NULL too
            cursor.execute(f"SET VARIABLE {quote(name)} = CAST(? AS {cursor.sqltype(sql_type)})", [value])


def require_committed(cursor: duckdb.DuckDBPyConnection, source: Place, sql_types: dict[str, str]) -> None:
    try:
        columns = cursor.sql(f"FROM {quote(*source)}").columns
    except duckdb.CatalogException as error:
        raise TtitaError(
            f"A stored view cannot refer to {source.name!r} until it, and all it reads, is committed: {error}"
        ) from None
    if columns != list(sql_types):
        raise TtitaError(f"The stored {source.name!r} has other columns than this query sees. Commit the change.")
