"""Gives each column of a table of texts its reading, or asks what only the user can tell."""

import re
from dataclasses import dataclass

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from ...database.names import quote
from . import markers
from .candidates import Candidates, find_candidates
from .conventions import Conventions
from .questions import Answer, Question
from .readings import TEXT, Reading, cast_reading, fit
from .records import CELLS, RECORD, Request

CODE = re.compile(r"(?a)[\w.+-]*[0-9][\w.+-]*")  # such as 00123 or A17, which among numbers shows a column of codes
MOSTLY = 0.8  # of a column's distinct texts. If so many have a type, the rest are asked about.


@dataclass
class Column:
    name: str
    texts: pa.Array  # distinct and trimmed, without blanks and markers
    markers: list[str]  # those that occur in it
    has_empty: bool
    has_spaces: bool  # around some of its cells
    candidates: Candidates


def choose_readings(
    connection: duckdb.DuckDBPyConnection, request: Request, delimiter: str | None, aside: list[int]
) -> tuple[dict[str, Reading], list[Question]]:
    """For the table CELLS, without the records `aside`."""
    names = [name for name in connection.table(CELLS).columns if name != RECORD]
    columns = [_study(connection, name, request, aside) for name in names]
    conventions = Conventions(request.flags, delimiter, (column.candidates.fitting for column in columns))
    among_typed = {marker for column in columns if column.candidates.fitting for marker in column.markers}
    readings, questions = {}, []
    for column in columns:
        name, fitting = column.name, column.candidates.fitting
        chosen = conventions.choose(name, _example(column.texts), fitting) if fitting else None
        if isinstance(chosen, Reading):
            readings[name] = markers.typed_without(chosen, column.markers, request.flags["na"] or [], column.has_spaces)
            continue
        missing, unsure = _markers_among_words(column, request, among_typed)
        readings[name] = markers.text_without(TEXT, missing)
        if request.is_declared(name):
            continue
        if asked := [chosen] if chosen else _stray_questions(column, request):
            questions += asked
        elif unsure:
            finding, otherwise = f"Column {name!r} holds {unsure[0]!r}.", "If it is a value, set --na ''."
            questions += [Question(finding, Answer("na", each), "If that means missing", otherwise) for each in unsure]
    return readings, questions


def _study(connection: duckdb.DuckDBPyConnection, name: str, request: Request, aside: list[int]) -> Column:
    query = (
        f"SELECT DISTINCT {quote(name)} FROM {CELLS} WHERE NOT list_contains({aside}::BIGINT[], {RECORD}) ORDER BY 1"
    )
    cells = connection.sql(query).to_arrow_table().column(0).cast(pa.large_string()).combine_chunks()
    texts = pc.utf8_trim(cells.drop_null(), markers.WHITESPACE)
    has_spaces = not texts.equals(cells.drop_null())
    given = request.flags["na"] or []
    possible = [*given, *request.word_codes(name), *([] if "" in given else markers.USUAL)]
    is_marker = pc.is_in(texts, pa.array(["", *possible], texts.type))
    found = sorted(set(texts.filter(is_marker).to_pylist()) - {""})
    texts, trained_type = texts.filter(pc.invert(is_marker)), request.trained_type(name)
    if request.kind(name) in ("text", "key") or trained_type == "VARCHAR":
        candidates = Candidates()
    elif not len(texts):
        candidates = Candidates([cast_reading(trained_type or "VARCHAR")] if trained_type or found else [])
    else:
        candidates = find_candidates(connection, texts, request.flags["date_format"] or [], trained_type)
    return Column(name, texts, found, cells.null_count > 0, has_spaces, candidates)


def _example(texts: pa.Array) -> str:
    """The text that shows the most of how the column is written."""
    if not len(texts):
        return ""
    marks = pc.count_substring_regex(texts, "[.,]")
    return str(texts[pc.index(marks, pc.max(marks)).as_py()].as_py())


def _markers_among_words(column: Column, request: Request, among_typed: set[str]) -> tuple[list[str], list[str]]:
    """Those that mean missing in a column of text, and those that may. NA may be Namibia or North America."""
    declared = [marker for marker in column.markers if marker in (request.flags["na"] or [])]
    if request.flags["na"] is not None or column.has_empty:
        return declared, []
    has_two_letter_codes = pc.all(fit(column.texts, "[A-Z]{2}")).as_py()
    usual = [marker for marker in column.markers if marker not in request.word_codes(column.name)]
    missing = [marker for marker in usual if marker in among_typed and not (marker == "NA" and has_two_letter_codes)]
    return missing, [marker for marker in usual if marker not in missing]


def _stray_questions(column: Column, request: Request) -> list[Question]:
    """About the few texts that keep a column from being numbers or dates."""
    name, nearest, strays = column.name, column.candidates.nearest, column.candidates.strays
    if nearest is None or any(CODE.fullmatch(stray) for stray in strays):
        return []
    if len(strays) > (1 - MOSTLY) * len(column.texts) and not all(markers.SIGN.fullmatch(stray) for stray in strays):
        return []
    finding = f"Column {name!r} holds {'numbers' if nearest.is_number else f'{nearest.sql_type} values'}, but also"
    as_labels = Answer("kinds", f"{name}=category")

    def as_missing(stray: str) -> Answer:
        says_none = "" in (request.flags["na"] or [])
        return Answer("missing_values", f"{name}={stray}") if says_none else Answer("na", stray)

    if values := [stray for stray in strays if not (markers.SIGN.fullmatch(stray) or markers.WORD.fullmatch(stray))]:
        otherwise = f"If that means missing, set {as_missing(values[0])}."
        return [Question(f"{finding} {values[0]!r}.", as_labels, "To keep the column as it is", otherwise)]
    otherwise = f"To keep the column as it is, set {as_labels}."
    return [Question(f"{finding} {each!r}.", as_missing(each), "If that means missing", otherwise) for each in strays]
