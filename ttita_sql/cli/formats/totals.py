"""Finds a row of totals at either end of a table. A model that learned from it would fill cells with sums."""

import re
from collections.abc import Mapping
from math import isclose

import duckdb

from ...database.names import quote
from .readings import Reading
from .records import CELLS, RECORD, RECORDS, is_among

LABEL = re.compile(
    r"(grand |sub-?)?(totals?|sum|summe|gesamt|insgesamt|totale|totaal|suma|summa|razem|итого|всего|合計|合计|总计)\b.{0,20}",
    re.IGNORECASE,
)
MIN_RECORDS = 5  # among fewer, one number is often the sum of the others by chance
TOLERANCE = 1e-4  # a total is often computed before its parts are rounded


def labelled_ends(connection: duckdb.DuckDBPyConnection, count: int) -> list[int]:
    """Of the first and the last record, those with a cell such as 'Total' that its column has only there."""
    found = []
    ends = connection.sql(f"FROM {CELLS} WHERE {is_among(RECORD, _ends(count))} ORDER BY {RECORD}")
    for *cells, record in ends.fetchall():
        labels = [
            (name, cell)
            for name, cell in zip(ends.columns, cells, strict=False)
            if LABEL.fullmatch((cell or "").strip())
        ]
        counts = (
            connection.execute(f"SELECT count(*) FROM {CELLS} WHERE {quote(name)} = ?", [cell]).fetchall()
            for name, cell in labels
        )
        if [(1,)] in counts:
            found.append(record)
    return found


def _ends(count: int) -> list[int]:
    return [0, count - 1] if count >= MIN_RECORDS else []


def find_totals(
    connection: duckdb.DuckDBPyConnection, readings: Mapping[str, Reading], count: int, labelled: list[int]
) -> list[int]:
    """A label needs one number that bears it out. Without a label, most of the row's numbers must be sums."""
    columns = [f"{quote(name)}::DOUBLE" for name, reading in readings.items() if reading.is_number]
    return [
        record for record in _ends(count) if columns and _is_totals(connection, columns, record, record in labelled)
    ]


def _is_totals(connection: duckdb.DuckDBPyConnection, columns: list[str], record: int, is_labelled: bool) -> bool:
    (own,) = connection.execute(f"SELECT {', '.join(columns)} FROM {RECORDS} WHERE {RECORD} = {record}").fetchall()
    facts = ", ".join(f"[sum({column}), max({column}), count(nullif({column}, 0))]" for column in columns)
    (others,) = connection.execute(f"SELECT {facts} FROM {RECORDS} WHERE {RECORD} != {record}").fetchall()
    numbers = [(value, *rest) for value, rest in zip(own, others, strict=True) if value and rest[2] >= MIN_RECORDS - 1]
    sums = sum(isclose(value, total, rel_tol=TOLERANCE) for value, total, _, _ in numbers)
    if is_labelled:  # the totals may stem from before some cells were lost, and then they exceed the sums
        return not numbers or sums > 0 or any(value > largest for value, _, largest, _ in numbers)
    return sums > 0 and sums >= len(numbers) / 2 and any(value > largest for value, _, largest, _ in numbers)
