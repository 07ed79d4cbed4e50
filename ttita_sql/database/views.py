"""`ttita_materialize`: stores fills in a table, under a view that joins them to the source by a digest of each row."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import replace

import duckdb
import numpy as np
import pyarrow as pa

from ..errors import TtitaError
from ..options import FillOptions
from ..steps import Progress, Steps, part_of
from ..table.values import plain, to_mask
from .imputing import CELL, as_cells, fill_table, wanted_masks
from .jobs import Rows, Source
from .names import quote
from .plan import Plan
from .refresh_query import Refresh
from .registry import SCHEMA, Registry
from .rows import to_table
from .sessions import Call
from .sources import Place
from .view_query import ViewLayout
from .view_source import find_source, imitate_caller, name_for_caller, name_in_view, place_view, require_committed

BATCH_GROUPS = 8_192  # rows, or a panel's entities


def materialize(call: Call, source: Source) -> Steps[Rows]:
    options = call.options("context", "is_stored", "view_name")
    origin = find_source(call)
    view = place_view(FillOptions.parse({"view_name": call.arguments.get("view_name")}).view_name, origin)
    names = {name: value for name, value in call.arguments.items() if name in ("source", "objects", "model")}
    plan = Plan.make(replace(call, arguments=options | names))
    registry = Registry(call, origin.database)
    registry.require_writable()
    setup = json.dumps(
        [origin[1:], view[1:], plan.model_ids, options | {"device": None}, source.sql_types], sort_keys=True
    )
    fills = Place(origin.database, SCHEMA, "fills_" + hashlib.sha256(setup.encode()).hexdigest()[:24])
    layout = ViewLayout(plan, source.sql_types)
    refresh = Refresh(layout, quote(*origin), quote(*fills))
    databases = [name for (name,) in registry.read("SELECT lower(database_name) FROM duckdb_databases()")]
    body = layout.view(name_in_view(origin, view, databases), name_in_view(fills, view, databases))
    _require_ours(registry, view)
    with call.cursor() as cursor:
        imitate_caller(cursor, call)
        require_committed(cursor, origin, source.sql_types)
        cursor.execute(f"CREATE TEMP TABLE __ttita_gaps AS {refresh.gaps()}")
        has_fills = bool(registry.read(f"FROM {registry.table('views')} WHERE fills = ?", fills.name))
        cursor.execute(f"CREATE TEMP TABLE __ttita_new AS {refresh.unfilled(has_fills)}")
        predicted = yield from _predict(cursor, plan)
        yield Progress("Storing", 1)
        cursor.execute(f"USE {quote(origin.database, origin.schema)}")
        with registry.transaction(cursor):
            _require_ours(registry, view)
            cursor.register("__ttita_predicted", predicted)
            cursor.execute(refresh.store())
            cursor.execute(f"CREATE OR REPLACE VIEW {quote(*view)} AS {body}")
            _record(cursor, registry, view, fills.name, plan)
            counts = [cursor.execute(refresh.counts(i)).fetchall()[0] for i in range(len(plan.targets))]
    shown = name_for_caller(view, call, databases)
    return [
        {"view_name": shown, "target": target.name, "filled": filled, "reused": reused, "left_null": left}
        for target, (filled, reused, left) in zip(plan.targets, counts, strict=True)
    ]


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
    schema = pa.schema({"key": pa.large_string(), "basis": pa.large_string(), "cells": pa.list_(CELL)})
    parts = [schema.empty_table()]
    for start, end, rows in _batches(cursor):
        yield Progress("Imputing", start)
        steps = fill_table(plan, to_table(rows.field("cells")), wanted_masks(rows.field("wanted")))
        filled = yield from part_of(steps, "Imputing", start, end)
        table = pa.table([rows.field("key"), rows.field("basis"), as_cells(plan, filled)], schema=schema)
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
