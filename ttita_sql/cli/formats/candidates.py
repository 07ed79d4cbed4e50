"""The readings that fit one column of texts."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from .numbers import number_reading, number_styles
from .readings import Reading, as_varchar, cast_reading, fit
from .times import formatted_reading, time_readings

SAMPLE = 200  # distinct texts, which suggest the readings that all are then tested against
TEXTS = "__ttita_texts"


@dataclass
class Candidates:
    fitting: list[Reading] = field(default_factory=list)  # each takes every text; the plainest of each convention
    nearest: Reading | None = None  # if none does, the one that takes the most
    strays: list[str] = field(default_factory=list)  # the texts that it does not take


def find_candidates(
    connection: duckdb.DuckDBPyConnection, texts: pa.Array, date_formats: list[str], trained_type: str
) -> Candidates:
    """`texts` are the column's distinct known cells, trimmed."""
    if date_formats:
        used = [each for each in date_formats if len(_strays(connection, texts, _given([each]))) < len(texts)]
        if used and not len(_strays(connection, texts, _given(used))):
            return Candidates([replace(_given(used), convention=used[0])])
    fitting: dict[str, Reading] = {}
    nearest, fewest = None, texts
    for reading in _suggested(texts, trained_type):
        if reading.convention in fitting:
            continue
        strays = _strays(connection, texts, reading)
        if not len(strays):
            if not reading.convention:
                return Candidates([reading])
            fitting[reading.convention] = reading
        elif len(strays) < len(fewest):
            nearest, fewest = reading, strays
    if fitting or nearest is None:
        return Candidates(list(fitting.values()))
    return Candidates([], nearest, fewest.to_pylist())


def _given(date_formats: list[str]) -> Reading:
    return formatted_reading(date_formats, date_formats[0])


def _suggested(texts: pa.Array, trained_type: str) -> Iterator[Reading]:
    sampled = texts[:: max(1, len(texts) // SAMPLE)]
    sample = sampled.to_pylist()

    def is_promising(pattern: str) -> bool:
        return bool(pc.any(fit(sampled, pattern)).as_py())

    for style in number_styles(sample):
        if is_promising(style.pattern()) and (reading := number_reading(style, texts, trained_type)):
            yield reading
    others = [_boolean_reading(sample), *time_readings(sample, trained_type)]
    yield from (reading for reading in others if is_promising(reading.pattern))


def _boolean_reading(sample: list[str]) -> Reading:
    true, false = ("TRUE", "FALSE") if sample[0].isupper() else ("True", "False")
    spell = (
        as_varchar
        if sample[0].islower()
        else lambda value: f"CASE {value} WHEN true THEN '{true}' WHEN false THEN '{false}' END"
    )
    return cast_reading("BOOLEAN", "(?i:true|false)", spell)


def _strays(connection: duckdb.DuckDBPyConnection, texts: pa.Array, reading: Reading) -> pa.Array:
    fitting = fit(texts, reading.pattern)
    if reading.is_number:  # its pattern and its type leave nothing to fail
        return texts.filter(pc.invert(fitting))
    connection.register(TEXTS, pa.table({"text": texts, "fitting": fitting}))
    query = f"SELECT text FROM {TEXTS} WHERE NOT fitting OR {reading.parse('text')} IS NULL"
    strays = connection.sql(query).to_arrow_table()["text"].combine_chunks()
    connection.unregister(TEXTS)
    return strays
