"""Finds the connection that a call came from, without keeping it, or its file, open."""

import itertools
import json
import threading
import weakref
from collections import deque
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import duckdb

from ..errors import TtitaError


@dataclass
class Session:
    connection: "weakref.ref[duckdb.DuckDBPyConnection]"
    has_whole_source: bool = True  # false where each query sees one batch of a larger table
    query: int = -1
    jobs: dict[str, Any] = field(default_factory=dict)
    unread: set[Any] = field(default_factory=set)  # the jobs whose results the caller is still to fetch

    def enter(self, query: int) -> dict[str, Any]:
        """The state of this query. What an earlier one left, by failing or being interrupted, is let go."""
        with _lock:
            if query != self.query:
                self.query, self.jobs = query, {}
                self.unread.clear()
            return self.jobs


_sessions: dict[int, Session] = {}
_lock = threading.Lock()
_tokens = itertools.count(1)
# An Arrow reader can outlive its connection. Nothing tells when it is dropped in turn, so only the newest few are served.
_abandoned: deque[set[Any]] = deque(maxlen=4)


def open_session(connection: duckdb.DuckDBPyConnection) -> int:
    for token, session in list(_sessions.items()):
        if session.connection() is connection:
            return token
    token = next(_tokens)
    _sessions[token] = Session(weakref.ref(connection, partial(_close_session, token)))
    return token


def _close_session(token: int, _connection: object) -> None:
    if (session := _sessions.pop(token, None)) and session.unread:
        _abandoned.append(session.unread)


def find_session(token: int) -> Session:
    if token not in _sessions:
        raise TtitaError("The connection that registered the ttita functions is gone. Call ttita_sql.register again.")
    return _sessions[token]


@dataclass
class Call:
    """A call of a public function, as its macro packed it."""

    name: str
    arguments: dict[str, Any]
    connection: int
    database: str
    search_path: str = ""

    @classmethod
    def parse(cls, packed: str) -> "Call":
        call = cls(**json.loads(packed))
        call.arguments = {name: value for name, value in (call.arguments or {}).items() if value is not None}
        return call

    @property
    def source(self) -> str:
        return str(self.arguments["source"])

    @property
    def has_whole_source(self) -> bool:
        return find_session(self.connection).has_whole_source

    def options(self, *handled: str) -> dict[str, Any]:
        """The arguments that are the imputer's to parse: all but the names, and those already `handled`."""
        skipped = ("source", "objects", "zones", "model", *handled)
        return {name: value for name, value in self.arguments.items() if name not in skipped}

    def may_download(self) -> bool:
        with self.cursor() as cursor:
            return bool(cursor.execute("SELECT current_setting('enable_external_access')").fetchall()[0][0])

    def cursor(self) -> duckdb.DuckDBPyConnection:
        """A side connection, which commits on its own. The caller's is busy with the query that called us."""
        connection = find_session(self.connection).connection()
        assert connection is not None
        return connection.cursor()
