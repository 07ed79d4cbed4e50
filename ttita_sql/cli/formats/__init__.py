"""Reads a file into the view SOURCE, and writes the table FILLED to one.

Every record comes out with every known cell intact, or the command refuses and names the cause.
"""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

import duckdb

from ...errors import TtitaError
from ..flags import Flags
from .compression import CODECS, plain_ending
from .questions import ask_all_at_once
from .records import FILLED, SOURCE, InputFile, Request, restore_aside

__all__ = [
    "FILLED",
    "SOURCE",
    "InputFile",
    "check_writable",
    "format_of",
    "output_format",
    "read_file",
    "restore_aside",
    "write_file",
]

# Each format is a module of this package. An input with any other ending is read as delimited text.
FORMATS = {
    "delimited": (".csv", ".tsv", ".txt", ".tab", ".psv", ".data", ".dat"),
    "json_records": (".json", ".jsonl", ".ndjson"),
    "parquet": (".parquet", ".pq"),
    "workbook": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "survey": (".dta", ".sav", ".zsav"),
}
READ_ONLY = (".xlsm", ".xlsb", ".xls", ".ods")


class Format(Protocol):
    def read(self, connection: duckdb.DuckDBPyConnection, path: Path, request: Request) -> InputFile: ...

    def check(self, connection: duckdb.DuckDBPyConnection, file: InputFile, output: Path, copies: int) -> None:
        """Refuses, before any training, a SOURCE that the format cannot hold."""

    def write(self, connection: duckdb.DuckDBPyConnection, file: InputFile, output: Path) -> None: ...


def _module(name: str) -> Format:
    return cast(Format, import_module(f".{name}", __package__))


def format_of(path: Path) -> str:
    if path.is_dir():
        return "parquet"
    name = next((name for name, endings in FORMATS.items() if plain_ending(path) in endings), "delimited")
    if name in ("workbook", "survey") and path.suffix.lower() in CODECS:
        raise TtitaError(f"{path.name} has the ending of a compressed file, which only CSV and JSON files may be.")
    return name


def output_format(output: Path, source: Path) -> str:
    ending = plain_ending(output)
    if ending in READ_ONLY:
        raise TtitaError(f"Cannot write {ending} files. Name the output {output.stem}.xlsx.")
    known = [each for endings in FORMATS.values() for each in endings if each not in READ_ONLY]
    if ending not in known and (source.is_dir() or ending != plain_ending(source)):
        raise TtitaError(f"Cannot tell the format of {output.name}. Its name must end in one of {', '.join(known)}.")
    return format_of(output)


def read_file(
    connection: duckdb.DuckDBPyConnection, path: Path, flags: Flags, trained_types: Mapping[str, str] | None = None
) -> InputFile:
    """`trained_types` are the SQL types that a stored model knows the columns by."""
    if (flags["skip"] or 0) < 0:
        raise TtitaError(f"--skip takes a number of lines, not {flags['skip']}.")
    reader = _module(format_of(path))
    return ask_all_at_once(
        path, flags, lambda answered: reader.read(connection, path, Request(answered, trained_types or {}))
    )


def check_writable(connection: duckdb.DuckDBPyConnection, file: InputFile, output: Path, copies: int) -> None:
    _module(format_of(output)).check(connection, file, output, copies)


def write_file(connection: duckdb.DuckDBPyConnection, file: InputFile, output: Path) -> None:
    _module(format_of(output)).write(connection, file, output)
