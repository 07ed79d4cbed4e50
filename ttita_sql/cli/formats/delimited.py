"""CSV and its kin. From CSV to CSV, the output has the input's encoding, titles, quoting, line ends and spellings."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

import duckdb

from ...errors import TtitaError
from ..flags import Flags
from .compression import BYTE_ORDER_MARK, open_text
from .delimited_writing import CsvStyle, write_csv
from .dialect import Dialect, find_dialect, with_quoting_of
from .grid import GridFile, read_grid
from .layout import HEAD_ROWS, Row, find_layout
from .questions import Ambiguous, Answer, Question, encoding_problem
from .records import InputFile, Request

HEAD_LINES = 1_000


@dataclass(kw_only=True)
class CsvFile(GridFile):
    style: CsvStyle = field(default_factory=CsvStyle)


def read(connection: duckdb.DuckDBPyConnection, path: Path, request: Request) -> InputFile:
    encoding = request.flags["encoding"]
    try:
        with open_text(path, encoding or "utf-8") as stream:
            return _read_lines(connection, path.name, stream, request)
    except UnicodeError as error:
        raise encoding_problem(path, None if encoding == "utf-8" else encoding, error) from None


def _read_lines(connection: duckdb.DuckDBPyConnection, name: str, stream: Iterator[str], request: Request) -> CsvFile:
    flags = request.flags
    lines = list(islice(stream, (flags["skip"] or 0) + HEAD_LINES)) or [""]
    if "\0" in lines[0]:
        raise TtitaError(f"{name} is no text file, or it is UTF-16. If it is UTF-16, set --encoding utf-16.")
    mark = BYTE_ORDER_MARK if lines[0].startswith(BYTE_ORDER_MARK) else ""
    lines[0] = lines[0].removeprefix(mark)
    dialect = find_dialect(lines, flags)
    head, line_of_row = _head(lines, dialect, flags)
    layout = find_layout(name, head, flags)
    if len(layout.names) == 1 and not flags["delimiter"]:
        raise TtitaError(
            f"{name} reads as the one column {layout.names[0][:60]!r}. Name what separates its fields with --delimiter."
        )
    header_line, body_line = line_of_row[layout.title_rows], line_of_row[layout.first_record]
    file = CsvFile(layout=layout)
    rows = _checked_rows(chain(lines[body_line:], stream), body_line, dialect, len(layout.names), name, flags)
    footer = read_grid(connection, file, name, rows, request, dialect.delimiter)
    file.style = CsvStyle(
        dialect=with_quoting_of(dialect, "".join(lines[body_line : line_of_row[-1]]), layout),
        encoding=flags["encoding"] or "utf-8",
        opening=mark + "".join(lines[:header_line]),
        header="".join(lines[header_line:body_line]).rstrip("\r\n") if layout.header is not None else None,
        footer=footer,
    )
    return file


def _head(lines: list[str], dialect: Dialect, flags: Flags) -> tuple[list[Row], list[int]]:
    """The first rows, and the line on which each starts. Lines that --skip leaves out need not be valid CSV."""
    skip = min(flags["skip"] or 0, len(lines))
    rows, starts = [[line] for line in lines[:skip]], list(range(skip + 1))
    reader = dialect.reader(lines[skip:], strict=False)
    for row in islice(reader, HEAD_ROWS):
        rows.append(row)
        starts.append(skip + reader.line_num)
    return rows, starts


def _checked_rows(
    lines: Iterator[str], first_line: int, dialect: Dialect, width: int, name: str, flags: Flags
) -> Iterator[Row]:
    """Refuses a stray quote, which would otherwise swallow the rows up to the next one."""
    reader, read_lines = dialect.reader(lines), 0
    try:
        for row in reader:
            spanned = reader.line_num - read_lines
            if spanned > 1 and flags["quote"] is None and _holds_whole_rows(row, spanned, width, dialect.delimiter):
                raise Ambiguous(
                    Question(
                        f"A quote on line {first_line + read_lines + 1} makes one row of {spanned} lines that each look like a row.",
                        Answer("quote", ""),
                        "If quotes are ordinary characters in this file",
                        "If it is one row, set --quote '\"'.",
                    )
                )
            read_lines = reader.line_num
            yield row
    except csv.Error:
        raise TtitaError(
            f"Line {first_line + read_lines + 1} of {name} has a quote that opens a cell and does not close at its end. "
            "If quotes are ordinary characters in this file, set --quote ''. If a backslash escapes them, set --escape '\\'."
        ) from None


def _holds_whole_rows(row: Row, lines: int, width: int, delimiter: str) -> bool:
    counts = [line.count(delimiter) for line in delimiter.join(row).splitlines()]
    return width > 2 and counts == [width - 1] * lines


def check(connection: duckdb.DuckDBPyConnection, file: InputFile, output: Path, copies: int) -> None:
    """Text holds any table."""


def write(connection: duckdb.DuckDBPyConnection, file: InputFile, output: Path) -> None:
    write_csv(connection, file, file.style if isinstance(file, CsvFile) else None, output)
