"""Finds the header among the first rows of a CSV file or a sheet, and never takes a record for it."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from ...errors import TtitaError
from ..flags import Flags
from . import markers
from .questions import Ambiguous, Answer, Question
from .records import unique_names

Row = list[str]
HEAD_ROWS = 300  # enough to see how each column is written
MAX_TITLE_ROWS = 30
MIN_ROWS_BELOW_UNITS = 5
LETTER = re.compile(r"[^\W\d_]")


@dataclass
class Layout:
    title_rows: int  # all above the header, or above the first record if there is none
    header: Row | None
    names: list[str]
    row_names: bool = False  # the header has no field for the first column, as R writes tables
    has_units: bool = False  # the row below the header gives units or descriptions

    @property
    def first_record(self) -> int:
        return self.title_rows + (self.header is not None)


def used_cells(row: Row) -> list[str]:
    return [cell for cell in row if cell.strip()]


def find_layout(file_name: str, head: list[Row], flags: Flags) -> Layout:
    skip = flags["skip"]
    rows = [row for row in head[skip or 0 :] if used_cells(row)]
    if not rows:
        raise TtitaError(f"{file_name} is empty{' below the rows that --skip leaves out' if skip else ''}.")
    if skip is None:
        skip = _count_title_rows(head, max(len(used_cells(row)) for row in rows), flags["header"] is False)
    start = next(index for index in range(skip, len(head)) if used_cells(head[index]))
    first, *body = (row for row in head[start:] if used_cells(row))
    if flags["header"] is False:
        return Layout(start, None, unique_names([""] * len(first)))
    row_names = _has_row_names(first, body)
    header = ["rownames", *first] if row_names else first
    body = [row for row in body if row != first] or body
    if flags["header"] is None:
        _check_header(header, body, start)
    has_units = _is_a_second_header(body)
    if has_units and flags["header"] is None and len(set(used_cells(header))) < len(set(used_cells(body[0]))) - 1:
        finding = f"Row {start + 1} and the row below it both look like a header."
        meaning, otherwise = "If the lower one names the columns", "If the upper one does, set --header."
        raise Ambiguous(Question(finding, Answer("skip", start + 1), meaning, otherwise))
    return Layout(start, first, unique_names(header), row_names, has_units)


def _count_title_rows(head: list[Row], width: int, headerless: bool) -> int:
    """A title has words in one cell, or in two above a wider table, as in 'Last updated,2020-01-31'."""
    fields = Counter(len(row) for row in head if used_cells(row)).most_common(1)[0][0]
    for index, row in enumerate(head[:MAX_TITLE_ROWS]):
        cells = used_cells(row)
        stands_apart = index + 1 < len(head) and not used_cells(head[index + 1])
        if headerless:  # a record may be sparse, but it has all its fields
            is_sparse = len(row) < fields and (len(row) == 1 or stands_apart)
        elif len(cells) == 1:
            is_sparse = width > 2 or (width == 2 and bool(row[0]))
        else:
            is_sparse = (len(cells) == 2 and width > 3) or (len(row) < fields - 1 and stands_apart)
        if cells and not (is_sparse and LETTER.search("".join(cells))):
            return index
    return 0


def _has_row_names(header: Row, body: list[Row]) -> bool:
    is_one_short = all(len(row) == len(header) + 1 for row in body)
    return is_one_short and any(row[-1] for row in body) and len({row[0] for row in body}) == len(body)


def _shape(cell: str) -> str:
    """'AB-12.5' and 'XY-3' both become 'a-9'."""
    return re.sub(r"-?[0-9][0-9.,]*", "9", re.sub(r"[^\W\d_]+", "a", cell.strip()))


def _is_word(cell: str) -> bool:
    return bool(LETTER.search(cell)) and cell.strip() not in markers.USUAL


def _are_periods(cells: list[str]) -> bool:
    """Such as a column for each year."""
    years = [int(cell) for cell in cells if re.fullmatch("(19|20)[0-9]{2}", cell)]
    return len(years) == len(cells) > 1 and len({later - earlier for earlier, later in pairwise(years)} - {0}) == 1


def _check_header(header: Row, body: list[Row], start: int) -> None:
    """Each column votes: is its first cell like those below it, or a word above numbers?"""
    alike, naming = [], 0
    for position, cell in enumerate(header):
        below = [row[position].strip() for row in body if position < len(row) and row[position].strip()]
        if not (cell := cell.strip()) or not below:
            continue
        if cell in below or (re.search("[0-9@]", cell) and _shape(cell) in map(_shape, below)):
            alike.append(cell)
        elif _is_word(cell) and sum(map(_is_word, below)) <= len(below) / 5:
            naming += 1
    shown = ", ".join(used_cells(header))[:60]
    if len(alike) > naming and len(alike) >= len(header) / 4 and not _are_periods(alike):
        finding = f"Row {start + 1} looks like a record, not like a header: {shown!r}."
        raise Ambiguous(
            Question(finding, Answer("header", False), "If there is no header", "If it is one, set --header.")
        )


def _is_a_second_header(body: list[Row]) -> bool:
    """Whether the first of these rows has no number in any column of numbers, but words or units."""
    if len(body) < MIN_ROWS_BELOW_UNITS:
        return False
    tops = [
        top.strip()
        for top, *below in zip(*body, strict=False)
        if used_cells(below) and not any(map(_is_word, below)) and re.search("[0-9]", "".join(below))
    ]
    if any(re.match(r"\W*[0-9]", top) for top in tops):
        return False
    units = [
        top
        for top in tops
        if top not in ("", *markers.USUAL) and not (markers.SIGN.fullmatch(top) or markers.WORD.fullmatch(top))
    ]
    return len(units) > 1 or (len(units) == 1 and len(tops) > 2)
