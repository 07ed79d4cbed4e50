"""Which table a source's name stands for, so that two tables of one name never share a model."""

import json
import os
import re
from pathlib import Path
from typing import NamedTuple

from .names import literal, model_name, name_parts, quote
from .sessions import Call

TEMP = ("temp", "main")
ABSENT = "{__ttita_absent: true}"  # of a type that no column has


class Place(NamedTuple):
    database: str
    schema: str
    name: str

    def lower(self) -> "Place":
        return Place(*(part.lower() for part in self))


class Origin(NamedTuple):
    """A source, as the models that are named after it know it."""

    model: str
    identity: str  # differs between two sources, even where their models' names agree


class SourceName:
    """The `source` of a call, looked up as DuckDB does."""

    def __init__(self, call: Call) -> None:
        self.call, self.written = call, call.source
        *self.qualifiers, self.name = (part.lower() for part in name_parts(self.written))
        with call.cursor() as cursor:
            paths = cursor.execute("SELECT lower(database_name), path FROM duckdb_databases()").fetchall()
            self.database_files: dict[str, str | None] = dict(paths)
            # A side connection sees no temporary or uncommitted object, so the macros that can look pass what they saw.
            objects = call.arguments.get("objects") or cursor.execute(_NAMESAKES, {"name": self.name}).fetchall()
        self.namesakes = [Place(*each) for each in objects if each[2].lower() == self.name]
        existing = {place.lower(): place for place in self.namesakes}
        self.matches = [existing[place] for place in self.candidates() if place in existing]

    def candidates(self) -> list[Place]:
        """All that the name could mean, in lower case and in the order in which DuckDB looks."""
        path = [TEMP, *search_path(self.call)]
        if len(self.qualifiers) == 1:
            (qualifier,) = self.qualifiers
            as_schema = [(database, qualifier) for database, _ in path]
            as_database = [(database, schema) for database, schema in path if database == qualifier]
            path = [*as_schema, *as_database, (qualifier, "main")]
        elif self.qualifiers:
            path = [(self.qualifiers[0], self.qualifiers[1])] if len(self.qualifiers) == 2 else []
        return list(dict.fromkeys(Place(database, schema, self.name) for database, schema in path))

    def origins(self) -> list[Origin]:
        """The source's origin. If no object was found, those of the objects that a side connection misses follow."""
        if not self.matches:
            unstored = self._file_origin() if "." in self.written else self._bare_origin()
            return [unstored, *map(self._origin, self.candidates()[0 if self.qualifiers else 1 :])]
        if not self.qualifiers and self.matches == [Place(*TEMP, self.matches[0].name)]:
            return [self._bare_origin()]
        return [self._origin(self.matches[0])]

    def _bare_origin(self) -> Origin:
        """A CTE, a data frame or a temporary object that hides nothing goes by its name alone."""
        return self._origin(Place(self.call.database, "main", self.name))

    def _origin(self, place: Place) -> Origin:
        database, schema, name = place.lower()
        if database == self.call.database.lower():
            holder = ""  # the model is in the same file, whatever that is called later
        else:
            holder = self._portable(file) if (file := self.database_files.get(database)) else database
        return Origin(model_name(quote(*place), self.call.database), json.dumps([holder, schema, name]))

    def _file_origin(self) -> Origin:
        return Origin(model_name(self.written, self.call.database), json.dumps([self._portable(self.written)]))

    def _portable(self, file: str) -> str:
        """A path that stays the same when the database moves together with the files in its folder."""
        if "://" in file:
            return file.partition("?")[0]  # what follows may be a secret
        path = Path(os.path.abspath(os.path.expanduser(file)))
        database_file = self.database_files.get(self.call.database.lower())
        folder = Path(os.path.abspath(database_file)).parent if database_file else None
        return (path.relative_to(folder) if folder and path.is_relative_to(folder) else path).as_posix()

    def guard(self, origin: Origin, column: str) -> str:
        """A condition that raises an error if, where the query is bound, the name means another table than `origin`.

        That can be a temporary or uncommitted one, or in a view's body a table of the view's own schema.
        """
        if "." in self.written:
            return "true"
        places = dict.fromkeys([*self.candidates(), *(place.lower() for place in self.namesakes)])
        if not self.matches and origin == self._bare_origin():
            del places[Place(*TEMP, self.name)]
        tests = []
        for rival in places:
            if self._origin(rival) != origin:
                message = (
                    f"Here {self.written!r} is {'.'.join(rival)}, and model {origin.model!r} belongs to another table. "
                    "Write the source's name in full, or choose a model with the option model."
                )
                tests.append(f"WHEN {binds_to(self.written, rival, column)} THEN error({literal(message)})")
        return f"CASE {' '.join(tests)} ELSE true END" if tests else "true"


_NAMESAKES = """
    SELECT database_name, schema_name, table_name FROM duckdb_tables() WHERE lower(table_name) = $name
    UNION ALL SELECT database_name, schema_name, view_name FROM duckdb_views() WHERE lower(view_name) = $name"""


def search_path(call: Call) -> list[tuple[str, str]]:
    """The databases and schemas in which the caller's bare names are looked up, in lower case."""
    entries = [name_parts(entry) for entry in re.findall(r'(?:"[^"]*"|[^,"])+', call.search_path.lower())]
    current = call.database.lower()
    return [(entry[0] if len(entry) > 1 else current, entry[-1]) for entry in [*entries, ["main"]]]


def binds_to(source: str, place: Place, column: str) -> str:
    """SQL for whether `source` is the object at `place`, which no catalog function can tell of a CTE or in a view.

    The column's four-part name resolves to it only in that very object. Otherwise it is a path into a decoy struct.
    """
    decoy = f"SELECT {{{quote(place.name)}: {{{quote(column)}: {ABSENT}}}}} AS {quote(place.schema)}"
    return f"""(
        SELECT typeof({quote(*place, column)}) != typeof({ABSENT})
        FROM ({decoy}) AS {quote(place.database)} LEFT JOIN {quote(*name_parts(source))} ON false
    )"""
