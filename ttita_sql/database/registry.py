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

from ..errors import TtitaError
from ..options import TrainOptions
from ..store.envelope import StoredModel, checksum, require_format
from .names import quote
from .sessions import Call

if TYPE_CHECKING:
    from ..store.schema import Model

SCHEMA = "_ttita"
# Loaded models are kept up to this stored size. Each counts as at least a 64th of it, which bounds their number too.
CACHE_BYTES = 2**28
# No primary keys: with one, DuckDB 2.0 takes ten times as long to write a large BLOB.
TABLES = {
    "models": "id VARCHAR, model VARCHAR, version INTEGER, trained_at TIMESTAMP, summary VARCHAR, summary_checksum VARCHAR, "
    "format INTEGER, spec VARCHAR, weights BLOB, checksum VARCHAR",
    "issued": "model VARCHAR, version INTEGER",  # outlives a drop, so that no number is issued twice
    "seen": "id VARCHAR, prints BLOB",  # a hash of each row that a version was trained on
    "views": "view_schema VARCHAR, view_name VARCHAR, fills VARCHAR, model_ids VARCHAR[]",
}
# Two transactions that both create the schema, or both take the next version, would conflict.
_write_lock = threading.RLock()
_cache_lock = threading.Lock()
_cache: OrderedDict[str, tuple["Model", int]] = OrderedDict()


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

    def require_intact(self) -> None:
        _ = self.summary

    @cached_property
    def _readable_summary(self) -> dict[str, Any]:
        """Empty for a damaged version, which then fills nothing and stands in no other version's way."""
        try:
            return self.summary
        except TtitaError:
            return {}

    @property
    def targets(self) -> list[str]:
        return [row["target"] for row in self._readable_summary.get("targets", [])]

    def predictors(self, target: str) -> dict[str, float]:
        """Each one's weight in the target's blend. Format 1 said in a note where the network had lost."""
        (row,) = (row for row in self.summary["targets"] if row["target"] == target)
        only_one = "constant" if (row["note"] or "").startswith("Filled with the") else "transformer"
        return row.get("predictors", {only_one: 1.0})

    @property
    def origin(self) -> str | None:
        """The identity of its source, if the model was named after that."""
        return self._readable_summary.get("origin")

    @property
    def retired(self) -> list[str]:
        """The columns, in lower case, that earlier versions no longer fill. Format 1 noted only those excluded."""
        summary = self._readable_summary
        excluded = TrainOptions.parse({"exclude": summary.get("options", {}).get("exclude")}).exclude
        return [name.lower() for name in summary.get("retired", excluded or [])]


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
            "WHERE model = coalesce(?, model) ORDER BY model ASC, version ASC",
            model,
        )
        return [Version(*row) for row in rows]

    def add(self, model: str, summary: dict[str, Any], stored: StoredModel, seen_rows: bytes) -> Version:
        with self.call.cursor() as cursor, self.transaction(cursor):
            both = " UNION ALL ".join(f"SELECT model, version FROM {self.table(name)}" for name in ("issued", "models"))
            ((number,),) = cursor.execute(
                f"SELECT coalesce(max(version), 0) + 1 FROM ({both}) WHERE model = ?", [model]
            ).fetchall()
            packed, now = json.dumps(summary), datetime.now(UTC).replace(tzinfo=None)
            listing = (uuid.uuid4().hex, model, number, now, packed, checksum(packed))
            self.insert(cursor, (*listing, *stored))
            cursor.execute(f"INSERT INTO {self.table('seen')} VALUES (?, ?)", [listing[0], seen_rows])
        return Version(*listing, stored.format)

    def insert(self, cursor: duckdb.DuckDBPyConnection, row: tuple[Any, ...]) -> None:
        cursor.execute(f"INSERT INTO {self.table('models')} VALUES ({', '.join('?' * len(row))})", row)

    def drop(self, versions: list[Version]) -> None:
        with self.call.cursor() as cursor, self.transaction(cursor):
            for each in versions:
                cursor.execute(f"INSERT INTO {self.table('issued')} VALUES (?, ?)", [each.model, each.version])
                for table in ("models", "seen"):
                    cursor.execute(f"DELETE FROM {self.table(table)} WHERE id = ?", [each.id])

    def seen_rows(self, version: Version) -> bytes | None:
        """None for a version of format 1, or one that was copied from another database."""
        rows = self.read(f"SELECT prints FROM {self.table('seen')} WHERE id = ?", version.id)
        return rows[0][0] if rows else None

    def load(self, model_id: str) -> "Model":
        from ..store.serializing import load_model

        with _cache_lock:
            if model_id not in _cache:
                rows = self.read(
                    f"SELECT model, format, spec, weights, checksum FROM {self.table('models')} WHERE id = ?", model_id
                )
                if not rows:
                    raise TtitaError("The model was dropped after this query was prepared. Run the query again.")
                stored = StoredModel(*rows[0][1:])
                model = load_model(stored, rows[0][0])
                _cache[model_id] = model, max(len(stored.spec) + len(stored.weights), CACHE_BYTES // 64)
            _cache.move_to_end(model_id)
            while len(_cache) > 1 and sum(size for _, size in _cache.values()) > CACHE_BYTES:
                _cache.popitem(last=False)
            return _cache[model_id][0]
