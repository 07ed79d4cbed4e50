"""One sheet of a workbook. The output has its values, in their places, but not its formulas or colours."""

import datetime
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import xlsxwriter
from python_calamine import CalamineError, CalamineWorkbook

from ...database.names import quote
from ...errors import TtitaError, require_name
from .grid import GridFile, read_grid
from .layout import HEAD_ROWS, find_layout
from .narrowing import narrowed
from .questions import Ambiguous, Answer, Question
from .records import RECORD, SOURCE, InputFile, Request

MAX_ROWS, MAX_CHARACTERS = 1_048_576, 32_767
FIRST_DAY = "1900-03-01"  # before it, Excel's calendar is a day off
NUMBER_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}
COLUMN_WIDTH = 19  # characters. Excel shows #### for a timestamp that does not fit.


@dataclass(kw_only=True)
class WorkbookFile(GridFile):
    sheet: str
    cells: list[list[Any]]  # every row of the sheet, from its first used column
    first_column: int


def read(connection: duckdb.DuckDBPyConnection, path: Path, request: Request) -> InputFile:
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheet = book.get_sheet_by_name(_sheet_name(book, request.flags["sheet"]), load_merged_cells=False)
            first_column = (sheet.start or (0, 0))[1]
            cells = [row[first_column:] for row in sheet.to_python(skip_empty_area=False)]
    except CalamineError as error:
        raise TtitaError(f"Cannot read {path.name} as a workbook: {error}") from None
    rows = [list(map(_as_text, row)) for row in cells]
    layout = find_layout(f"The sheet {sheet.name!r}", rows[: (request.flags["skip"] or 0) + HEAD_ROWS], request.flags)
    file = WorkbookFile(layout=layout, sheet=sheet.name, cells=cells, first_column=first_column)
    read_grid(connection, file, path.name, iter(rows[layout.first_record :]), request, None)
    return file


def _sheet_name(book: CalamineWorkbook, given: str | None) -> str:
    if given is not None:
        return require_name("sheet", given, book.sheet_names)
    heights = {name: book.get_sheet_by_name(name, load_merged_cells=False).height for name in book.sheet_names}
    largest = max(heights, key=lambda name: heights[name])
    if others := [name for name, height in heights.items() if height > 1 and name != largest]:
        finding, otherwise = "It has several sheets.", f"The others are {', '.join(map(repr, others))}."
        raise Ambiguous(Question(finding, Answer("sheet", largest), "To fill the longest", otherwise))
    return largest


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return str(cell).upper() if isinstance(cell, bool) else str(cell)


def check(connection: duckdb.DuckDBPyConnection, file: InputFile, output: Path, copies: int) -> None:
    ((count,),) = connection.execute(f"SELECT count(*) FROM {SOURCE}").fetchall()
    _check_rows(count * copies + 1)
    lengths = connection.sql(f"SELECT max(length(COLUMNS(*)::VARCHAR)) AS '\\0' FROM {SOURCE}")
    for name, length in zip(lengths.columns, lengths.fetchall()[0], strict=True):
        if (length or 0) > MAX_CHARACTERS:
            raise TtitaError(
                f"Column {name!r} has a cell of {length:,} characters, and a workbook holds {MAX_CHARACTERS:,}. Write another format."
            )


def _check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise TtitaError(f"A sheet holds {MAX_ROWS:,} rows, and the output has {count:,}. Write another format.")


class ExactFloat(float):
    """XlsxWriter formats a number to 16 digits, and a double may need 17."""

    def __format__(self, _: str) -> str:
        return float.__repr__(self).removesuffix(".0")


def write(connection: duckdb.DuckDBPyConnection, file: InputFile, output: Path) -> None:
    if isinstance(file, WorkbookFile):
        rows, name, first_column = _own_rows(connection, file), file.sheet, file.first_column
        header = None if file.layout.header is None else file.layout.title_rows
    else:
        values = narrowed(connection, file.values(connection), FIRST_DAY)
        rows, name, first_column, header = iter([values.columns, *map(list, values.fetchall())]), None, 0, 0
    try:
        with xlsxwriter.Workbook(output, {"tmpdir": output.parent, "use_zip64": True}) as book:
            _write_sheet(book, book.add_worksheet(name), rows, first_column, header)
    except xlsxwriter.exceptions.XlsxWriterException as error:
        raise TtitaError(f"Cannot write {output.name}: {error}") from None


def _write_sheet(book: Any, sheet: Any, rows: Iterator[list[Any]], first_column: int, header: int | None) -> None:
    styles = {kind: book.add_format({"num_format": pattern}) for kind, pattern in NUMBER_FORMATS.items()}
    bold, dated = book.add_format({"bold": True}), set()
    for row, cells in enumerate(rows):
        _check_rows(row + 1)
        for column, cell in enumerate(cells, first_column):
            style = styles.get(type(cell), bold if row == header else None)
            if cell is None or cell == "":
                continue
            if isinstance(cell, str):  # never as a formula or a link, whatever it starts with
                _write_text(sheet, row, column, cell, style)
            elif isinstance(cell, bool):
                sheet.write_boolean(row, column, cell, style)
            elif type(cell) in styles:
                sheet.write_datetime(row, column, cell, style)
                dated.add(column)
            else:
                sheet.write_number(row, column, ExactFloat(cell), style)
    for column in dated:
        sheet.set_column(column, column, COLUMN_WIDTH)


def _write_text(sheet: Any, row: int, column: int, text: str, style: Any) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would pass this on as its own markup
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    else:
        sheet.write_string(row, column, text, style)


def _own_rows(connection: duckdb.DuckDBPyConnection, file: WorkbookFile) -> Iterator[list[Any]]:
    """The sheet's own cells, with the fills among them."""
    layout, names = file.layout, list(file.columns(connection))
    no_records = file.left_out | set(file.footer)
    records = [file.cells[row] for row in range(layout.first_record, len(file.cells)) if row not in no_records]
    cells = []
    for position, name in enumerate(file.readings):
        # A fill is a text if its neighbours are, as in a column of '12 kg'.
        is_native = any(not isinstance(record[position], str) for record in records)
        fill = quote("filled", name) if is_native else file.spelled(name)
        cells.append(f"if({file.is_unchanged(name)}, NULL, {fill}) AS {quote(name)}")
    added = names[len(cells) :]
    cells += [*(quote("filled", name) for name in added), f"filled.{RECORD}::INTEGER AS {RECORD}"]
    yield from file.cells[: layout.title_rows]
    if layout.header is not None:
        yield [*file.cells[layout.title_rows], *added]
    for *fills, record in narrowed(connection, file.select(connection, cells), FIRST_DAY).fetchall():
        given = [] if record is None else records[int(record)]
        yield [given[i] if fill is None and i < len(given) else fill for i, fill in enumerate(fills)]
    yield from (file.cells[row] for row in file.footer)
