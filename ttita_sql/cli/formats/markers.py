"""Texts and numbers that stand for a missing cell, such as NA, ? and -200."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import duckdb

from ...database.names import literal, quote
from .questions import Answer, Question
from .readings import Reading
from .records import SOURCE

USUAL = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "\\N"]
SIGN = re.compile(r"[-–—?.*:]{1,3}|n\.?/?a\.?|nan|null|#[A-Z/0]+[!?]", re.IGNORECASE)  # never a value among numbers
WORD = re.compile(r"none|missing|unknown|n/?d|not available|no data", re.IGNORECASE)
NUMBER_CODE = re.compile(r"-(9+|[1-9]0{2,})(\.9+|\.0)?")
WHITESPACE = " \t\r\n\u00a0"


def trimmed(cell: str) -> str:
    return f"trim({cell}, {literal(WHITESPACE)})"


def as_number(marker: str) -> float | None:
    with contextlib.suppress(ValueError):
        if re.search("[0-9]", marker):
            return float(marker.replace(",", "."))
    return None


def text_without(reading: Reading, markers: list[str]) -> Reading:
    if not markers:
        return reading
    listed = ", ".join(map(literal, markers))
    return replace(reading, parse=lambda cell: f"if({trimmed(cell)} IN ({listed}), NULL, {cell})")


def typed_without(reading: Reading, markers: list[str], codes: list[str], has_spaces: bool) -> Reading:
    """`markers` are texts that occur in the column. `codes` match by value, so that -200 also finds -200,0."""
    numbers = [number for code in codes if (number := as_number(code)) is not None and reading.is_number]

    def parse(cell: str) -> str:
        text = trimmed(cell) if has_spaces else cell  # trimming takes longer than parsing
        value = reading.parse(f"if({text} IN ({', '.join(map(literal, markers))}), NULL, {text})" if markers else text)
        return f"if({value}::DOUBLE IN ({', '.join(map(repr, numbers))}), NULL, {value})" if numbers else value

    return replace(reading, parse=parse)


def number_code_questions(connection: duckdb.DuckDBPyConnection, names: Iterable[str]) -> list[Question]:
    """A code such as -200 that lies far below the other values of several columns."""
    columns = [f"{quote(name)}::DOUBLE" for name in names]
    if len(columns) < 2:
        return []
    lowest = connection.execute(f"SELECT {', '.join(f'min({column})' for column in columns)} FROM {SOURCE}").fetchall()
    suspects = defaultdict(list)
    for name, column, low in zip(names, columns, lowest[0], strict=True):
        if NUMBER_CODE.fullmatch(str(low)):
            ((others,),) = connection.execute(f"SELECT min({column}) FROM {SOURCE} WHERE {column} > {low}").fetchall()
            if others is not None and others > low / 2:
                suspects[str(low).removesuffix(".0")].append(name)
    return [
        Question(
            f"The value {code} lies far below all others in {len(found)} columns, such as {found[0]!r}.",
            Answer("na", code),
            "If it means missing",
            "If it is a value, set --na NA, which leaves the usual markers alone.",
        )
        for code, found in suspects.items()
        if len(found) > 1
    ]
