"""The models of a database, in its schema `_ttita`."""

import json
import threading
import uuid
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

import duckdb

from ..errors import TtitaError, unknown
from ..store.envelope import StoredModel, checksum, require_format
from .names import quote
from .sessions import Call

if TYPE_CHECKING:
    from ..imputer.model import Model

SCHEMA = "_ttita"
CACHED_MODELS = 8
# No primary keys: with one, DuckDB 2.0 takes ten times as long to write a large BLOB.
TABLES = {
    "models": "id VARCHAR, model VARCHAR, version INTEGER, trained_at TIMESTAMP, summary VARCHAR, summary_checksum VARCHAR, "
    "format INTEGER, spec VARCHAR, weights BLOB, checksum VARCHAR",
    "issued": "model VARCHAR, version INTEGER",  # outlives a drop, so that no number is issued twice
    "views": "view_schema VARCHAR, view_name VARCHAR, fills VARCHAR, model_ids VARCHAR[]",
}
# Two transactions that both create the schema, or both take the next version, would conflict.
_write_lock = threading.RLock()
_cache_lock = threading.Lock()
_cache: OrderedDict[str, "Model"] = OrderedDict()


@dataclass(frozen=True)
class Version:
    id: str  # unique across databases, so that a cache can never give another's model
    model: str
    version: int
    trained_at: datetime
    packed_summary: str
    summary_checksum: str
    format: int

    @cached_property
    def summary(self) -> dict[str, Any]:
        require_format(self.format, self.model)
        if checksum(self.packed_summary or "") != self.summary_checksum:
            raise TtitaError(f"Version {self.version} of model {self.model!r} is damaged. Drop it.")
        summary: dict[str, Any] = json.loads(self.packed_summary)
        return summary

    @property
    def targets(self) -> list[str]:
        return [row["target"] for row in self.summary["targets"]]


class Registry:
    def __init__(self, call: Call, database: str | None = None) -> None:
        self.call, self.database = call, database or call.database

    def table(self, name: str) -> str:
        return quote(self.database, SCHEMA, name)

    def read(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self.call.cursor() as cursor:
            try:
                return cursor.execute(sql, parameters).fetchall()
            except duckdb.CatalogException:  # nothing has been stored here yet
                return []

    def require_writable(self) -> None:
        if self.read("SELECT readonly FROM duckdb_databases() WHERE database_name = ?", self.database) == [(True,)]:
            raise TtitaError(
                f"The database {self.database!r} is read-only, so nothing can be stored in it. Open it for writing."
            )

    @contextmanager
    def transaction(self, cursor: duckdb.DuckDBPyConnection) -> Iterator[None]:
        """After an error, closing the cursor rolls everything back."""
        self.require_writable()
        with _write_lock:
            cursor.execute(f"BEGIN; CREATE SCHEMA IF NOT EXISTS {quote(self.database, SCHEMA)}")
            for name, columns in TABLES.items():
                cursor.execute(f"CREATE TABLE IF NOT EXISTS {self.table(name)} ({columns})")
            yield
            cursor.execute("COMMIT")

    def versions(self, model: str | None = None) -> list[Version]:
        """Oldest first."""
        rows = self.read(
            f"SELECT id, model, version, trained_at, summary, summary_checksum, format FROM {self.table('models')} "
            "WHERE model = coalesce(?, model) ORDER BY model, version",
            model,
        )
        return [Version(*row) for row in rows]

    def require(self, model: str, version: int | None = None) -> list[Version]:
        found = self.versions(model)
        if not found:
            hint = unknown("model", model, {each.model for each in self.versions()})
            raise TtitaError(f"{hint} ttita_train makes one in the current database ({self.database!r}).")
        chosen = [each for each in found if version in (None, each.version)]
        if not chosen:
            raise TtitaError(
                f"Model {model!r} has no version {version}. It has {', '.join(str(each.version) for each in found)}."
            )
        return chosen

    def resolve(self, model: str, version: int | None, targets: list[str] | None) -> list[tuple[Version, list[str]]]:
        """For each target the newest version that has it, grouped by version."""
        versions = self.require(model, version)
        newest = newest_by_target(versions)
        for name in targets or []:
            if name.lower() not in newest:
                raise unknown(
                    f"target of model {model!r} named", name, [target for each in versions for target in each.targets]
                )
        wanted = [name.lower() for name in targets] if targets else list(newest)
        parts = [
            (each, [t for t in each.targets if t.lower() in wanted and newest[t.lower()] is each]) for each in versions
        ]
        return [(each, names) for each, names in parts if names]

    def add(self, model: str, summary: dict[str, Any], stored: StoredModel) -> Version:
        with self.call.cursor() as cursor, self.transaction(cursor):
            both = " UNION ALL ".join(f"SELECT model, version FROM {self.table(name)}" for name in ("issued", "models"))
            ((number,),) = cursor.execute(
                f"SELECT coalesce(max(version), 0) + 1 FROM ({both}) WHERE model = ?", [model]
            ).fetchall()
            packed, now = json.dumps(summary), datetime.now(UTC).replace(tzinfo=None)
            listing = (uuid.uuid4().hex, model, number, now, packed, checksum(packed))
            self.insert(cursor, (*listing, *stored))
        return Version(*listing, stored.format)

    def insert(self, cursor: duckdb.DuckDBPyConnection, row: tuple[Any, ...]) -> None:
        cursor.execute(f"INSERT INTO {self.table('models')} VALUES ({', '.join('?' * len(row))})", row)

    def drop(self, versions: list[Version]) -> None:
        with self.call.cursor() as cursor, self.transaction(cursor):
            for each in versions:
                cursor.execute(f"INSERT INTO {self.table('issued')} VALUES (?, ?)", [each.model, each.version])
                cursor.execute(f"DELETE FROM {self.table('models')} WHERE id = ?", [each.id])

    def load(self, model_id: str) -> "Model":
        from ..imputer.model import Model

        with _cache_lock:
            if model_id not in _cache:
                rows = self.read(
                    f"SELECT model, format, spec, weights, checksum FROM {self.table('models')} WHERE id = ?", model_id
                )
                if not rows:
                    raise TtitaError("The model was dropped after this query was prepared. Run the query again.")
                _cache[model_id] = Model.load(StoredModel(*rows[0][1:]), rows[0][0])
            _cache.move_to_end(model_id)
            if len(_cache) > CACHED_MODELS:
                _cache.popitem(last=False)
            return _cache[model_id]


def newest_by_target(versions: list[Version]) -> dict[str, Version]:
    """Keyed by the target's name in lower case."""
    return {target.lower(): each for each in versions for target in each.targets}
