"""Turns the rows of a CSV file or a sheet into records with values. Titles, notes and totals are set apart."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import TtitaError
from . import markers
from .columns import choose_readings
from .layout import LETTER, MAX_TITLE_ROWS, Layout, Row, used_cells
from .questions import Ambiguous
from .readings import fit
from .records import (
    CELLS,
    ORIGINAL,
    RECORD,
    RECORDS,
    ROWS_PER_BATCH,
    InputFile,
    Request,
    load_cells,
    make_records,
    make_source,
)
from .totals import find_totals, labelled_ends


@dataclass(kw_only=True)
class GridFile(InputFile):
    layout: Layout
    footer: list[int] = field(default_factory=list)  # the rows of notes below the table, and the gaps between them
    left_out: set[int] = field(default_factory=set)  # rows that are empty, or repeat the header


def read_grid(
    connection: duckdb.DuckDBPyConnection,
    file: GridFile,
    file_name: str,
    rows: Iterator[Row],
    request: Request,
    delimiter: str | None,
) -> list[Row]:
    """Completes `file` from the rows below the header, and gives the rows of its footer."""
    body = Body(file, file_name)
    count = load_cells(connection, _batches(body.records(rows), file.layout.names))
    if not count:
        raise TtitaError(f"{file_name} has a header, but no records.")
    # A label such as 'Total' must not decide its column's type, unless the numbers show that the row is a record.
    labelled, units = labelled_ends(connection, count), [0] if file.layout.has_units else []
    file.readings, questions = choose_readings(connection, request, delimiter, units + labelled)
    make_records(connection, file.readings)
    file.aside = sorted({*units, *find_totals(connection, file.readings, count, labelled)})
    if set(labelled) - set(file.aside):
        file.readings, questions = choose_readings(connection, request, delimiter, file.aside)
        make_records(connection, file.readings)
    connection.execute(f"DROP TABLE {CELLS}")
    make_source(connection, file.aside)
    if request.flags["na"] is None:
        numbers = [name for name, reading in file.readings.items() if reading.is_number and not request.codes(name)]
        questions += markers.number_code_questions(connection, numbers)
    if questions:
        raise Ambiguous(*questions)
    _keep_aside_as_written(connection, file)
    typed = [name for name, reading in file.readings.items() if reading.sql_type != "VARCHAR"]
    file.read_codes = {(name.lower(), code) for name in typed for code in request.word_codes(name)}
    file.notes += _notes(file)
    return body.footer


class Body:
    """Sorts the rows below the header into records, notes and what is left out."""

    def __init__(self, file: GridFile, file_name: str) -> None:
        self.file, self.file_name, self.width = file, file_name, len(file.layout.names)
        self.footer: list[Row] = []

    def records(self, rows: Iterable[Row]) -> Iterator[Row]:
        held: list[tuple[int, Row]] = []  # rows that are notes if no record follows them
        for index, row in enumerate(rows, self.file.layout.first_record):
            if not held and len(row) == self.width and row != self.file.layout.header and "".join(row).strip():
                yield row
            elif self._may_be_note(row, held):
                held.append((index, row))
            else:
                yield from self._as_records([*held, (index, row)])
                held = []
        while held and not used_cells(held[-1][1]):
            self.file.left_out.add(held.pop()[0])
        if len(held) > MAX_TITLE_ROWS:
            yield from self._as_records(held)
        else:
            self.file.footer, self.footer = [index for index, _ in held], [row for _, row in held]

    def _may_be_note(self, row: Row, held: list[tuple[int, Row]]) -> bool:
        cells = used_cells(row)
        is_set_apart = bool(held) or (len(row) == 1 and " " in row[0].strip())
        return not cells or (self.width > 2 and is_set_apart and len(cells) == 1 and bool(LETTER.search(cells[0])))

    def _as_records(self, rows: list[tuple[int, Row]]) -> Iterator[Row]:
        for index, row in rows:
            if not used_cells(row) or row == self.file.layout.header:
                self.file.left_out.add(index)
            elif len(row) < self.width or used_cells(row[self.width :]):
                raise self._uneven(index, row)
            else:
                yield row[: self.width]

    def _uneven(self, index: int, row: Row) -> TtitaError:
        layout = self.file.layout
        return TtitaError(
            f"Row {index + 1} of {self.file_name} has {len(row)} fields, but the "
            f"{'first record' if layout.header is None else 'header'} in row {layout.title_rows + 1} has {self.width}: "
            f"{', '.join(row)[:60]!r}. Put quotes around a cell that holds the delimiter, or add the missing delimiters. "
            "If the header stands lower, set --skip. If the fields are split wrongly, set --delimiter or --quote."
        )


def _batches(records: Iterator[Row], names: list[str]) -> Iterator[pa.Table]:
    while True:
        # One flat list, since many live rows would keep Python's garbage collector busy.
        cells = pa.array(list(chain.from_iterable(islice(records, ROWS_PER_BATCH))), pa.large_string())
        cells = pc.if_else(pc.equal(cells, ""), None, cells)
        yield pa.table([cells[position :: len(names)] for position in range(len(names))], names)
        if len(cells) < ROWS_PER_BATCH * len(names):
            return


def _keep_aside_as_written(connection: duckdb.DuckDBPyConnection, file: GridFile) -> None:
    """A column of dates with 'Total' at its foot goes to other formats as text, so that the word is not lost."""
    for record in file.aside:
        ((cells,),) = connection.execute(f"SELECT {ORIGINAL} FROM {RECORDS} WHERE {RECORD} = {record}").fetchall()
        for name, reading in file.readings.items():
            text = (cells[name] or "").strip(markers.WHITESPACE)
            is_cut = reading.sql_type == "BIGINT" and re.search("[.,][0-9]*[1-9]", text)
            if text not in ("", *markers.USUAL) and (is_cut or not fit(pa.array([text]), reading.pattern)[0].as_py()):
                file.readings[name] = replace(reading, lossless=False)


def _notes(file: GridFile) -> list[str]:
    layout, notes = file.layout, []
    if layout.row_names:
        notes.append("The header is one field short, so the first column was read as row names.")
    if layout.title_rows or file.footer:
        notes.append("The titles or notes around the table are kept only in an output of the same format.")
    if file.left_out:
        notes.append(f"Rows left out because they are empty or repeat the header: {len(file.left_out):,}.")
    for record in file.aside:
        row, content = "last" if record else "first", "units" if layout.has_units and not record else "totals"
        notes.append(f"The {row} row holds {content}, so it was neither learned from nor filled.")
    return notes
