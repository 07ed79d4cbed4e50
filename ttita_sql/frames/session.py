"""A frame in a database of its own, for the SQL functions to work on."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from ..database.calls import call, constant
from ..database.names import literal, quote
from ..database.plan import is_gap
from ..database.registration import register
from ..database.transfer import ModelCopy, plan_for
from ..errors import TtitaError, find_name
from ..table.values import gaps, plain
from .libraries import Fills, Library, find_library

SOURCE = "frame"  # the view's name, and the model's


@dataclass
class Frame:
    given: Any
    library: Library
    table: pa.Table

    @classmethod
    def read(cls, given: Any) -> "Frame":
        library = find_library(given)
        if library is None:
            raise TtitaError(
                f"Expected a pandas or Polars DataFrame or an Arrow table, not {type(given).__name__}. "
                "Collect a lazy frame first, and use ttita_sql.Imputer for a NumPy array."
            )
        table = library.to_arrow(given)
        if not table.num_columns or "" in table.column_names:
            raise TtitaError("The frame needs at least one column, and a name for each.")
        for name, count in Counter(name.lower() for name in table.column_names).items():
            if count > 1:
                raise TtitaError(f"The frame has {count} columns named {name!r}, in one case or another. Rename them.")
        return cls(given, library, table)

    def typed_like(self, schema: pa.Schema) -> "Frame":
        """A column with no value has whatever type its library guessed, so it is given the one that it had in `schema`."""
        columns = [
            pa.nulls(len(column), field.type) if column.null_count == len(column) else column
            for column, field in zip(self.table.columns, schema, strict=True)
        ]
        return Frame(self.given, self.library, pa.table(columns, schema.names))

    def unchanged(self) -> Any:
        return self.library.with_fills(self.given, {}, pa.table({}))


@dataclass
class Session:
    frame: Frame
    connection: duckdb.DuckDBPyConnection

    def train(self, options: Mapping[str, Any]) -> ModelCopy:
        self.connection.execute(f"CALL {call('ttita_train', SOURCE, options)}").fetchall()
        return ModelCopy.read(self.connection, SOURCE, {})

    def fill_table(self, options: Mapping[str, Any]) -> list[Any]:
        """The filled frame, or one for each draw."""
        result = self._fetch(f"FROM {call('ttita_impute', SOURCE, options)}")
        rows, width = self.frame.table.shape
        details = range(width, result.num_columns - (1 if options.get("draws") else 0))
        for name in result.select(details).column_names:
            # DuckDB keeps a result's names distinct by numbering those that repeat.
            if taken := find_name(re.sub(r"_[0-9]+$", "", name), self.frame.table.column_names):
                raise TtitaError(f"The option details adds a column {taken!r}, which the frame has already. Rename it.")
        copies = [result.slice(draw * rows, rows) for draw in range(int(options.get("draws") or 1))]
        missing = self._gaps()
        return [
            self._completed({place: copy.column(place) for place in missing}, missing, copy.select(details))
            for copy in copies
        ]

    def fill_each_row(self, options: Mapping[str, Any]) -> Any:
        """The frame filled by the scalar form, in which no row reads another."""
        missing = self._gaps()
        if not missing:
            return self.frame.unchanged()
        settings = "".join(f", {name} := {constant(value)}" for name, value in options.items() if value is not None)
        results = {place: self._fill_column(place, codes, settings) for place, codes in missing.items()}
        return self._completed(results, missing, pa.table({}))

    def _fill_column(self, place: int, codes: list[str], settings: str) -> pa.ChunkedArray:
        """The column's fills, with NULL elsewhere. Sorting packs the rows with gaps, so the model gets full batches."""
        name, rows = self.frame.table.column_names[place], len(self.frame.table)
        numbered = f"SELECT row_number() OVER () - 1 AS position, __ttita_row FROM {SOURCE} AS __ttita_row"
        positions, fills = self._fetch(f"""
            SELECT position, ttita_impute('{SOURCE}', {literal(name)}, __ttita_row{settings})
            FROM (FROM ({numbered}) WHERE {is_gap(f"__ttita_row[{literal(name)}]", codes)} ORDER BY position)""").columns
        places = np.full(rows, -1)
        places[positions.to_numpy()] = np.arange(len(fills))
        return fills.take(pa.array(places, mask=places < 0))

    def _fetch(self, query: str) -> pa.Table:
        return self.connection.sql(query).to_arrow_table()

    def _gaps(self) -> dict[int, list[str]]:
        """The position of each of the model's targets that has gaps here, with its missing-value codes."""
        table, found = self.frame.table, {}
        for target in plan_for(self.connection, SOURCE, {}).targets:
            name = find_name(target.name, table.column_names)
            if name is not None and gaps(name, plain(table[name]), target.missing_values).any():
                found[table.column_names.index(name)] = target.missing_values
        return found

    def _completed(
        self, results: Mapping[int, pa.ChunkedArray], codes: Mapping[int, list[str]], added: pa.Table
    ) -> Any:
        """Only the fills are taken from the result, so no known cell goes through a conversion."""
        fills = {}
        for place, result in results.items():
            name, before, after = self.frame.table.column_names[place], plain(self.frame.table[place]), plain(result)
            rows = gaps(name, before, codes[place]) & ~gaps(name, after, codes[place])
            fills[place] = Fills(rows, after.filter(pa.array(rows)))
        return self.frame.library.with_fills(self.frame.given, fills, added)


@contextmanager
def open_frame(frame: Frame, model: ModelCopy | None = None) -> Iterator[Session]:
    try:
        with duckdb.connect() as connection:
            register(connection)
            connection.execute("SET enable_progress_bar = false")  # training and filling show their own
            if model:
                model.install(connection)
            _create_view(connection, frame.table, uses_enums=model is None)
            yield Session(frame, connection)
    except duckdb.Error as error:
        if message := unwrapped(error):
            raise TtitaError(message) from None
        raise


def as_sql_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """NumPy's numbers and pandas' indexes as Python's, and column labels such as 0 as the names that SQL sees."""
    converted = {name: value.tolist() if hasattr(value, "tolist") else value for name, value in options.items()}
    for name, value in converted.items():
        if name in ("target", "features", "exclude") and value is not None:
            converted[name] = [str(label) for label in (value if isinstance(value, list | tuple | range) else [value])]
        elif name in ("entity", "period") and value is not None:
            converted[name] = str(value)
        elif isinstance(value, Mapping):
            converted[name] = {
                str(key): item.tolist() if hasattr(item, "tolist") else item for key, item in value.items()
            }
    return converted


def unwrapped(error: Exception) -> str | None:
    """The message of the TtitaError that DuckDB has wrapped in its own, if it has."""
    ours = re.search(
        r"(?:TtitaError|UnlearnableColumn|NothingToFill): (.*?)(\n\nAt:\n|\n\nLINE |$)", str(error), re.DOTALL
    )
    return ours[1] if ours else None


def _create_view(connection: duckdb.DuckDBPyConnection, table: pa.Table, uses_enums: bool) -> None:
    """In training a categorical is an ENUM, and so a category. A later frame may lack some of the labels it is given."""
    connection.register("__ttita_cells", table.rename_columns([f"c{place}" for place in range(table.num_columns)]))
    columns = []
    for place, field in enumerate(table.schema):
        cell = f"c{place}"
        if pa.types.is_dictionary(field.type):
            if not uses_enums or table[place].null_count == len(table):
                cell += "::VARCHAR"
            else:
                labels = f"SELECT DISTINCT {cell}::VARCHAR FROM __ttita_cells WHERE {cell} IS NOT NULL ORDER BY 1"
                connection.execute(f"CREATE TYPE labels_{place} AS ENUM ({labels})")
                cell += f"::labels_{place}"
        columns.append(f"{cell} AS {quote(field.name)}")
    connection.execute(f"CREATE VIEW {SOURCE} AS SELECT {', '.join(columns)} FROM __ttita_cells")
