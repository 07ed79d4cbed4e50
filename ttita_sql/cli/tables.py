"""Reads a file into the view `source`, and writes filled rows out, with DuckDB's own readers and writers."""

import glob
import re
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from ..database.names import literal, quote
from ..errors import TtitaError
from .csv_types import CsvColumn, fill_in, type_columns
from .flags import Flags

FORMATS = {
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".parquet": "parquet",
}
SOURCE = "__ttita_input"
WITH_TEXT = "__ttita_input_with_text"  # the same, with a struct of each row's cells as the CSV spelled them
CSV_HINT = "Check that the file is not empty and has one kind of line ending, or set --delimiter, --skip or --encoding."


def ending(path: Path) -> str:
    name = Path(re.sub(r"\.(gz|zst)$", "", path.name.lower()))
    if name.suffix not in FORMATS:
        raise TtitaError(f"Cannot tell the format of {path.name}. Its name must end in one of {', '.join(FORMATS)}.")
    return name.suffix


@dataclass
class InputFile:
    format: str
    delimiter: str = ","
    csv_columns: dict[str, CsvColumn] = field(default_factory=dict)


def read_file(connection: duckdb.DuckDBPyConnection, path: Path, flags: Flags) -> InputFile:
    pattern = glob.escape(str(path.resolve()))
    file = InputFile("parquet" if path.is_dir() else FORMATS[ending(path)])
    if file.format == "csv":
        return _read_csv(connection, path, literal(pattern), flags)
    if file.format == "json":
        # Only the spellings that are written back unchanged become dates.
        reader = f"read_json({literal(pattern)}, sample_size = -1, dateformat = '%Y-%m-%d', timestampformat = '%Y-%m-%d %H:%M:%S')"
    else:
        reader = f"read_parquet({literal(pattern + '/**/*.parquet' * path.is_dir())}, union_by_name = true)"
    connection.execute(f"CREATE TEMP VIEW {SOURCE} AS FROM {reader}")
    return file


def _read_csv(connection: duckdb.DuckDBPyConnection, path: Path, pattern: str, flags: Flags) -> InputFile:
    settings = f"{pattern}, header = true, all_varchar = true, comment = '', sample_size = -1, encoding = {literal(flags['encoding'])}"
    settings += f", delim = {literal(flags['delimiter'])}" if flags["delimiter"] else ""
    settings += f", skip = {flags['skip']}" if flags["skip"] is not None else ""
    try:
        ((delimiter, skipped),) = connection.execute(
            f"SELECT Delimiter, SkipRows FROM sniff_csv({settings})"
        ).fetchall()
        # A spreadsheet saves its empty rows as bare delimiters.
        connection.execute(
            f"CREATE TEMP TABLE __ttita_text AS FROM read_csv({settings}) WHERE concat(*COLUMNS(*)) != ''"
        )
    except duckdb.Error as error:
        raise TtitaError(
            f"Cannot read {path.name} as CSV. {CSV_HINT}\n{str(error).split('The search space')[0].split('Possible')[0].strip()}"
        ) from None
    names = connection.table("__ttita_text").columns
    if len(names) == 1 and not flags["delimiter"]:
        raise TtitaError(
            f"{path.name} reads as the one column {names[0]!r}. Its rows may differ in length, or a line may hold only spaces. {CSV_HINT}"
        )
    if flags["skip"] is None and (
        skipped > 5 or 2 * sum(bool(re.fullmatch(r"column[0-9]+", name)) for name in names) >= len(names)
    ):
        raise TtitaError(
            f"Cannot tell which line of {path.name} is the header. If a title stands above it, set --skip to the number of lines before the header."
        )
    columns = type_columns(connection, "__ttita_text", flags)
    typed = ", ".join(f"{fill_in(column.parse, quote(name))} AS {quote(name)}" for name, column in columns.items())
    connection.execute(f"""
        CREATE TEMP VIEW {WITH_TEXT} AS SELECT {typed}, __ttita_text FROM __ttita_text;
        CREATE TEMP VIEW {SOURCE} AS SELECT * EXCLUDE (__ttita_text) FROM {WITH_TEXT}""")
    return InputFile("csv", delimiter, columns)


def keeps_text(file: InputFile, output: Path) -> bool:
    return file.format == FORMATS[ending(output)] == "csv"


def write_file(connection: duckdb.DuckDBPyConnection, table: str, file: InputFile, output: Path) -> None:
    """From CSV to CSV, each cell that was not filled is written as it was spelled."""
    suffix, columns = ending(output), "*"
    if keeps_text(file, output):
        cells = []
        for name, column in file.csv_columns.items():
            cell, spelled = quote(name), quote("__ttita_text", name)
            unchanged = f"{cell} IS NOT DISTINCT FROM {fill_in(column.parse, spelled)}"
            cells.append(f"CASE WHEN {unchanged} THEN {spelled} ELSE {fill_in(column.show, cell)} END AS {cell}")
        columns = f"* EXCLUDE (__ttita_text) REPLACE ({', '.join(cells)})"
    delimiter = "\t" if suffix == ".tsv" else "," if file.delimiter == "\t" and suffix == ".csv" else file.delimiter
    settings = {"csv": f", DELIMITER {literal(delimiter)}", "json": f", ARRAY {suffix == '.json'}", "parquet": ""}[
        FORMATS[suffix]
    ]
    connection.execute(
        f"COPY (SELECT {columns} FROM {table}) TO {literal(str(output))} (FORMAT {FORMATS[suffix]}{settings})"
    )
