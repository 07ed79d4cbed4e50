"""`ttita_materialize`: stores fills in a table, under a view that joins them to the source by a digest of each row."""

import hashlib
import json
from dataclasses import replace

import duckdb
import numpy as np
import pyarrow as pa

from ..errors import TtitaError
from ..options import FillOptions
from ..steps import Progress, Steps, part_of
from .batches import MOST_BATCH_CELLS, as_structs, fill_rows, fill_type
from .jobs import Rows, Source
from .names import quote
from .plan import Plan
from .refresh_query import Refresh
from .registry import SCHEMA, Registry
from .sessions import Call
from .sources import Place
from .view_query import ViewLayout
from .view_source import find_source, imitate_caller, name_for_caller, name_in_view, place_view, require_committed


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
        yield from _predict(cursor, refresh)
        (new_counts,) = cursor.execute(refresh.counts("__ttita_predicted")).fetchall()
        new_gaps = cursor.execute(refresh.new_gaps()).fetchall()[0][0] if plan.once_complete else []
        yield Progress("Storing", 1)
        cursor.execute(f"USE {quote(origin.database, origin.schema)}")
        with registry.transaction(cursor):
            _require_ours(registry, view)
            cursor.execute(refresh.store())
            cursor.execute(f"CREATE OR REPLACE VIEW {quote(*view)} AS {body}")
            _record(cursor, registry, view, fills.name, plan)
            (counts,) = cursor.execute(refresh.counts(refresh.fills)).fetchall()
    shown = name_for_caller(view, call, databases)
    outcomes = {
        target.name: (new, filled - new, gaps - filled)
        for target, (new, _), (filled, gaps) in zip(plan.targets, new_counts, counts, strict=True)
    }
    outcomes |= {name: (0, 0, left) for name, left in zip(plan.once_complete, new_gaps, strict=True) if left}
    return [
        {"view_name": shown, "target": name, "filled": filled, "reused": reused, "left_null": left}
        for name, (filled, reused, left) in outcomes.items()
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


def _predict(cursor: duckdb.DuckDBPyConnection, refresh: Refresh) -> Steps[None]:
    """Fills the rows of `__ttita_new` into `__ttita_predicted`, a batch at a time."""
    plan = refresh.plan
    fill_types = {f"fill_{i}": fill_type(plan) for i in range(len(plan.targets))}
    schema = pa.schema({"key": pa.binary(), "basis": pa.binary()} | fill_types)
    cursor.register("__ttita_batch", schema.empty_table())
    cursor.execute(f"CREATE TEMP TABLE __ttita_predicted AS {refresh.typed('__ttita_batch')}")
    ((total,),) = cursor.execute("SELECT count(*) FROM __ttita_new").fetchall()
    parts, size = plan.parts() if total else [], max(1, MOST_BATCH_CELLS // len(plan.columns))
    for start in range(0, total, size):
        yield Progress("Imputing", start / total)
        rows = cursor.sql(refresh.batch(start + 1, start + size)).to_arrow_table()
        if not len(rows):  # a long series began in an earlier batch
            continue
        steps = fill_rows(plan, parts, rows)
        filled = yield from part_of(steps, "Imputing", start / total, (start + len(rows)) / total)
        new = np.flatnonzero(rows["is_new"].to_numpy())
        fills = [as_structs(plan, target, filled[target.name], new) for target in plan.targets]
        cursor.register(
            "__ttita_batch", pa.table([rows["key"].take(new), rows["basis"].take(new), *fills], schema.names)
        )
        cursor.execute(f"INSERT INTO __ttita_predicted {refresh.typed('__ttita_batch')}")
    cursor.execute("DROP TABLE __ttita_new")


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
