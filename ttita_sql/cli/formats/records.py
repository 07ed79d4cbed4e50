"""The tables that a file passes through, whatever its format.

A reader loads the cells as the file has them into CELLS. RECORDS holds their values beside them, and SOURCE is what a
model sees of that. A writer joins FILLED back to RECORDS, so a cell that was not filled can be written as it came.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import duckdb
import pyarrow as pa

from ...database.names import quote
from ...errors import find_name
from ..flags import Flags, pairs
from .readings import Reading

CELLS, RECORDS, SOURCE, FILLED = "__ttita_file_cells", "__ttita_records", "__ttita_input", "__ttita_filled"
NUMBERED = "__ttita_numbered_input"  # SOURCE with the column RECORD
RECORD = "__ttita_record"  # a record's number in the file, from 0
ORIGINAL = "__ttita_original"  # a struct of a record's cells as the file has them
BATCH = "__ttita_batch"
ROWS_PER_BATCH = 20_000
PLAIN_TYPE = re.compile(r"[A-Z_]+( WITH TIME ZONE|\([0-9]+, ?[0-9]+\))?(\[\])?")


@dataclass
class Request:
    """What a reader knows before it opens the file."""

    flags: Flags
    trained_types: Mapping[str, str]

    def trained_type(self, column: str) -> str:
        """It becomes part of a query, so only a plain type passes, whatever the stored model says."""
        stored = self.trained_types.get(find_name(column, self.trained_types) or "", "")
        if stored.startswith(("ENUM", "UUID")):
            return "VARCHAR"
        return stored if PLAIN_TYPE.fullmatch(stored) else ""

    def kind(self, column: str) -> str:
        kinds = dict(pairs("--kind", self.flags["kinds"]))
        return kinds.get(find_name(column, kinds) or "", "").lower()

    def codes(self, column: str) -> list[str]:
        given = pairs("--missing-value", self.flags["missing_values"])
        return [code for name, code in given if name.lower() == column.lower()]

    def word_codes(self, column: str) -> list[str]:
        """Codes such as '?', which a column of numbers or dates cannot hold."""
        return [code for code in self.codes(column) if not any(character.isdigit() for character in code)]

    def is_declared(self, column: str) -> bool:
        """Whether the user, or the stored model, has already said what the column is."""
        is_text = self.trained_type(column) == "VARCHAR"
        return bool(self.kind(column) or is_text or find_name(column, self.flags["exclude"] or []))


@dataclass(kw_only=True)
class InputFile:
    readings: dict[str, Reading] = field(default_factory=dict)  # none for Parquet, whose cells are values already
    aside: list[int] = field(default_factory=list)  # rows of totals or units, which are neither learned from nor filled
    kinds: dict[str, str] = field(default_factory=dict)  # those that the file itself declares
    read_codes: set[tuple[str, str]] = field(default_factory=set)  # columns and codes that became NULL in reading
    notes: list[str] = field(default_factory=list)  # for the user, on how the file was read

    @property
    def rows_to_fill(self) -> str:
        return NUMBERED if self.readings else SOURCE

    def completed(self, training: dict[str, Any]) -> dict[str, Any]:
        """The training options with the kinds that the file declares, and without the codes that no longer occur."""
        kinds = {name: kind for name, kind in self.kinds.items() if not find_name(name, training["kinds"])}
        codes = {
            name: [code for code in given if (name.lower(), code) not in self.read_codes]
            for name, given in training["missing_values"].items()
        }
        return training | {"kinds": kinds | training["kinds"], "missing_values": {n: c for n, c in codes.items() if c}}

    def columns(self, connection: duckdb.DuckDBPyConnection) -> dict[str, str]:
        """The output's columns with their SQL types, those of --details and --draws included."""
        filled = connection.table(FILLED)
        return {name: str(type_) for name, type_ in zip(filled.columns, filled.types, strict=True) if name != RECORD}

    def is_unchanged(self, name: str) -> str:
        return f"{quote('filled', name)} IS NOT DISTINCT FROM {quote('given', name)}"

    def spelled(self, name: str) -> str:
        """SQL for a cell in the file's own style."""
        original, fill = quote("given", ORIGINAL, name), self.readings[name].spell(quote("filled", name))
        return f"CASE WHEN {self.is_unchanged(name)} THEN {original} ELSE {fill} END"

    def value(self, name: str) -> str:
        """SQL for a cell in another format."""
        if name not in self.readings or self.readings[name].lossless:
            return quote("filled", name)
        is_left_missing = f"{quote('filled', name)} IS NULL AND NOT {is_among(f'filled.{RECORD}', self.aside)}"
        return f"if({is_left_missing}, NULL, {self.spelled(name)})"

    def select(self, connection: duckdb.DuckDBPyConnection, cells: Iterable[str]) -> str:
        """A query for these expressions over `filled` and `given`, a row for each of the output's."""
        query = f"SELECT {', '.join(cells)} FROM"
        if not self.readings:
            return f"{query} {FILLED} AS filled"
        last = list(self.columns(connection))[-1]
        draw = (
            f"{quote('filled', last)}, " if last not in self.readings and re.fullmatch("draw(_[0-9]+)?", last) else ""
        )
        # The rows that --add-period made have no record, and follow the others.
        return f"""
            {query} (SELECT *, row_number() OVER () AS __ttita_row FROM {FILLED}) AS filled
            LEFT JOIN {RECORDS} AS given ON filled.{RECORD} = given.{RECORD}
            ORDER BY {draw}filled.{RECORD} NULLS LAST, filled.__ttita_row"""

    def values(self, connection: duckdb.DuckDBPyConnection) -> str:
        """A query for the whole output in another format."""
        return self.select(connection, (f"{self.value(name)} AS {quote(name)}" for name in self.columns(connection)))


def is_among(record: str, records: list[int]) -> str:
    return f"coalesce(list_contains({records}::BIGINT[], {record}), false)"


def unique_names(header: Iterable[str]) -> list[str]:
    """Names as DuckDB's own CSV reader gives them, since SQL cannot hold an empty or a repeated one."""
    given = [name.strip() for name in header]
    digits = len(str(len(given) - 1))
    names: dict[str, str] = {}
    for position, each in enumerate(given):
        name = base = each or f"column{position:0{digits}}"
        repeats = 0
        while name.lower() in names:
            repeats += 1
            name = f"{base}_{repeats}"
        names[name.lower()] = name
    return list(names.values())


def load_cells(connection: duckdb.DuckDBPyConnection, batches: Iterable[pa.Table]) -> int:
    """Makes the table CELLS from at least one batch, and gives the number of records."""
    count = 0
    connection.execute(f"DROP TABLE IF EXISTS {CELLS}")
    for index, batch in enumerate(batches):
        connection.register(BATCH, batch.append_column(RECORD, pa.array(range(count, count + len(batch)), pa.int64())))
        connection.execute(f"{f'INSERT INTO {CELLS}' if index else f'CREATE TEMP TABLE {CELLS} AS'} FROM {BATCH}")
        connection.unregister(BATCH)
        count += len(batch)
    return count


def make_records(connection: duckdb.DuckDBPyConnection, readings: Mapping[str, Reading]) -> None:
    values = ", ".join(f"{reading.parse(quote(CELLS, name))} AS {quote(name)}" for name, reading in readings.items())
    original = ", ".join(quote(CELLS, name) for name in readings)
    connection.execute(
        f"CREATE OR REPLACE TEMP TABLE {RECORDS} AS SELECT {values}, struct_pack({original}) AS {ORIGINAL}, {RECORD} FROM {CELLS}"
    )


def make_source(connection: duckdb.DuckDBPyConnection, aside: list[int]) -> None:
    kept = f"WHERE NOT {is_among(RECORD, aside)}" if aside else ""
    connection.execute(f"""
        CREATE OR REPLACE TEMP VIEW {NUMBERED} AS SELECT * EXCLUDE ({ORIGINAL}) FROM {RECORDS} {kept};
        CREATE OR REPLACE TEMP VIEW {SOURCE} AS SELECT * EXCLUDE ({RECORD}) FROM {NUMBERED}""")


def restore_aside(connection: duckdb.DuckDBPyConnection, file: InputFile, draws: int | None) -> None:
    """Adds the rows that were set aside to FILLED as they came, once for each draw."""
    if file.aside:
        draw_column = connection.table(FILLED).columns[-1]
        copies = f", range(1, {draws + 1}) AS __ttita_draws({quote(draw_column)})" if draws else ""
        connection.execute(
            f"INSERT INTO {FILLED} BY NAME SELECT * EXCLUDE ({ORIGINAL}) FROM {RECORDS}{copies} WHERE {is_among(RECORD, file.aside)}"
        )
