"""`ttita_materialize`: stores fills in a table, under a view that joins them to the source by a digest of each row."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from ..errors import TtitaError
from ..options import FillOptions
from ..steps import Progress, Steps, part_of
from ..table.values import plain, to_mask
from .imputing import CELL, as_cells, fill_table, wanted_masks
from .jobs import Rows, Source
from .names import name_parts, quote
from .plan import Plan
from .registration import register
from .registry import SCHEMA, Registry
from .rows import to_table
from .sessions import Call
from .view_query import ViewQueries

BATCH_GROUPS = 8_192  # rows, or a panel's entities


class Place(NamedTuple):
    database: str
    schema: str
    name: str


def materialize(call: Call, source: Source) -> Steps[Rows]:
    given, options = call.arguments, call.options("found", "schema", "view_name")
    origin = _find_source(given["source"], given.get("found", []), call.database, given["schema"])
    view = _place_view(FillOptions.parse({"view_name": given.get("view_name")}).view_name, origin)
    plan = Plan.make(replace(call, arguments=options | {"model": given.get("model", given["source"])}))
    registry = Registry(call, origin.database)
    registry.require_writable()
    setup = json.dumps(
        [origin[1:], view[1:], plan.model_ids, options | {"device": None}, source.sql_types], sort_keys=True
    )
    fills = "fills_" + hashlib.sha256(setup.encode()).hexdigest()[:24]
    queries = ViewQueries(plan, quote(*origin[1:]), quote(SCHEMA, fills), source.sql_types)
    _require_ours(registry, view)
    with call.cursor() as cursor:
        register(cursor)  # the source may itself be a view that imputes
        cursor.execute(f"USE {quote(origin.database, origin.schema)}")
        _require_committed(cursor, origin, source.sql_types)
        cursor.execute(f"CREATE TEMP TABLE __ttita_gaps AS {queries.gaps()}")
        has_fills = bool(registry.read(f"FROM {registry.table('views')} WHERE fills = ?", fills))
        cursor.execute(f"CREATE TEMP TABLE __ttita_new AS {queries.unfilled(has_fills)}")
        predicted = yield from _predict(cursor, plan)
        yield Progress("Storing", 1)
        with registry.transaction(cursor):
            _require_ours(registry, view)
            cursor.register("__ttita_predicted", predicted)
            cursor.execute(queries.refresh())
            cursor.execute(f"CREATE OR REPLACE VIEW {quote(*view[1:])} AS {queries.view()}")
            _record(cursor, registry, view, fills, plan)
            counts = [cursor.execute(queries.counts(i)).fetchall()[0] for i in range(len(plan.targets))]
    shown = ".".join(view[0 if view.database != call.database else 1 if view.schema != "main" else 2 :])
    return [
        {"view_name": shown, "target": target.name, "filled": filled, "reused": reused, "left_null": left}
        for target, (filled, reused, left) in zip(plan.targets, counts, strict=True)
    ]


def _find_source(source: str, found: list[list[str]], database: str, schema: str) -> Place:
    *qualifiers, name = (part.lower() for part in name_parts(source))
    candidates = []
    for *names, in_path in found:
        place = Place(*names)
        its_database, its_schema, its_name = (part.lower() for part in place)
        by_schema = qualifiers == [its_schema] and place.database in (database, "temp")
        by_database = qualifiers == [its_database] and its_schema == "main"
        if its_name == name and (
            qualifiers == [its_database, its_schema]
            or by_schema
            or by_database
            or (not qualifiers and in_path == "true")
        ):
            candidates.append(place)
    # The order in which DuckDB looks.
    candidates.sort(key=lambda place: (place.database != "temp", place.database != database, place.schema != schema))
    if not candidates or candidates[0].database in ("temp", "system"):
        raise TtitaError(
            f"A stored view cannot refer to {source!r}, which is a temporary object, a CTE, a data frame or a file. "
            "Copy it to a table, or create a view over the file, first."
        )
    return candidates[0]


def _place_view(view_name: str | None, origin: Place) -> Place:
    if view_name is None:
        return origin._replace(name=f"{origin.name}_imputed")
    *qualifiers, name = name_parts(view_name)
    if qualifiers[:1] and qualifiers[0].lower() == origin.database.lower():
        qualifiers = qualifiers[1:] or ["main"]
    if len(qualifiers) > 1:
        raise TtitaError(f"The view must be in the database of its source, {origin.database!r}.")
    view = Place(origin.database, qualifiers[0] if qualifiers else origin.schema, name)
    if [part.lower() for part in view] == [part.lower() for part in origin]:
        raise TtitaError(f"The view cannot take the name of its source, {name!r}.")
    return view


def _require_committed(cursor: duckdb.DuckDBPyConnection, origin: Place, sql_types: dict[str, str]) -> None:
    try:
        columns = cursor.sql(f"FROM {quote(*origin)}").columns
    except duckdb.CatalogException as error:
        raise TtitaError(
            f"A stored view cannot refer to {origin.name!r} until it, and all it reads, is committed: {error}"
        ) from None
    if columns != list(sql_types):
        raise TtitaError(
            f"The stored {origin.name!r} has other columns than this query sees. Commit it, or rename the CTE that hides it."
        )


def _require_ours(registry: Registry, view: Place) -> None:
    existing = registry.read(
        """SELECT sql FROM (SELECT database_name, schema_name, view_name, sql FROM duckdb_views()
                            UNION ALL SELECT database_name, schema_name, table_name, '' FROM duckdb_tables())
           WHERE database_name = ? AND lower(schema_name) = lower(?) AND lower(view_name) = lower(?)""",
        *view,
    )
    ours = registry.read(
        f"SELECT fills FROM {registry.table('views')} WHERE lower(view_schema) = lower(?) AND lower(view_name) = lower(?)",
        *view[1:],
    )
    if existing and not any(fills in existing[0][0] for (fills,) in ours):
        raise TtitaError(
            f"{view.name!r} already exists, and ttita_materialize did not create it. Drop it, or choose a view_name."
        )


def _batches(cursor: duckdb.DuckDBPyConnection) -> Iterator[tuple[float, float, pa.Array]]:
    """The rows to predict, with the stretch of the whole that each batch is."""
    ((total,),) = cursor.execute("SELECT count(*) FROM __ttita_new").fetchall()
    for start in range(0, total, BATCH_GROUPS):
        groups = cursor.sql(f"SELECT rows FROM __ttita_new WHERE number BETWEEN {start + 1} AND {start + BATCH_GROUPS}")
        yield start / total, min(1, (start + BATCH_GROUPS) / total), plain(groups.to_arrow_table()["rows"]).flatten()


def _predict(cursor: duckdb.DuckDBPyConnection, plan: Plan) -> Steps[pa.Table]:
    schema = pa.schema({"key": pa.large_string(), "cells": pa.list_(CELL)})
    parts = [schema.empty_table()]
    for start, end, rows in _batches(cursor):
        yield Progress("Imputing", start)
        steps = fill_table(plan, to_table(rows.field("cells")), wanted_masks(rows.field("wanted")))
        filled = yield from part_of(steps, "Imputing", start, end)
        table = pa.table([rows.field("key"), as_cells(plan, filled)], schema=schema)
        parts.append(table.take(np.flatnonzero(to_mask(rows.field("key").is_valid()))))
    return pa.concat_tables(parts)


def _record(cursor: duckdb.DuckDBPyConnection, registry: Registry, view: Place, fills: str, plan: Plan) -> None:
    """Notes the view's table of fills, and drops the tables that no view reads any more."""
    views = registry.table("views")
    cursor.execute(
        f"INSERT INTO {views} SELECT ?, ?, ?, ? WHERE ? NOT IN (SELECT fills FROM {views})",
        [*view[1:], fills, plan.model_ids, fills],
    )
    read = "FROM duckdb_views() WHERE database_name = ? AND contains(sql, fills)"
    for (unused,) in cursor.execute(
        f"DELETE FROM {views} WHERE NOT EXISTS ({read}) RETURNING fills", [view.database]
    ).fetchall():
        cursor.execute(f"DROP TABLE IF EXISTS {registry.table(unused)}")
