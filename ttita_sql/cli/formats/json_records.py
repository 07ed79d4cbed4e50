"""JSON: a list of objects, or one object after another. Each cell is kept as its JSON text, so no digit is lost."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import duckdb
import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ...database.names import literal, quote
from ...errors import TtitaError
from .candidates import find_candidates
from .compression import BYTE_ORDER_MARK, create_text, open_text, plain_ending
from .numbers import COMMA, DECIMAL_DIGITS, NumberStyle, number_reading
from .questions import encoding_problem
from .readings import Reading, Sql, cast_reading, fit
from .records import (
    CELLS,
    ROWS_PER_BATCH,
    InputFile,
    Request,
    load_cells,
    make_records,
    make_source,
    unique_names,
)

SPACE = re.compile(r"\s*")
MAX_KEYS = 5_000  # more are the keys of a mapping, not the names of columns
ABSENT = msgspec.Raw("-")  # stands for a key that a record lacks. It is no JSON text, so no cell can equal it.


@dataclass(kw_only=True)
class JsonFile(InputFile):
    keys: dict[str, str]  # by column name

    def value(self, name: str) -> str:
        cell = super().value(name)
        return cell if name not in self.readings or self.readings[name].lossless else _unquoted(cell)


def read(connection: duckdb.DuckDBPyConnection, path: Path, request: Request) -> InputFile:
    encoding = request.flags["encoding"]
    try:
        with open_text(path, encoding or "utf-8") as stream:
            records = list(_records(stream.read().removeprefix(BYTE_ORDER_MARK)))
    except UnicodeError as error:
        raise encoding_problem(path, encoding, error) from None
    except (ValueError, RecursionError) as error:
        raise TtitaError(f"Cannot read {path.name} as JSON records: {error}.") from None
    keys = list(dict.fromkeys(key for record in records for key in record))
    if not 0 < len(keys) <= MAX_KEYS:
        raise TtitaError(f"{path.name} has {len(keys):,} keys. It must list records, each an object of a few columns.")
    file = JsonFile(keys=dict(zip(unique_names(keys), keys, strict=True)))
    load_cells(connection, [pa.table({name: _cells(records, key) for name, key in file.keys.items()})])
    file.readings = {name: _reading(connection, name, request.trained_type(name)) for name in file.keys}
    make_records(connection, file.readings)
    make_source(connection, [])
    connection.execute(f"DROP TABLE {CELLS}")
    return file


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(result := dict(pairs)) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"an object has the key {max(keys, key=keys.count)!r} more than once")
    return result


def _records(text: str) -> Iterator[dict[str, Any]]:
    raw = msgspec.Raw
    decoder = json.JSONDecoder(parse_float=raw, parse_int=raw, parse_constant=raw, object_pairs_hook=_object)
    position = 0
    while (position := SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        value, position = decoder.raw_decode(text, position)
        for record in value if isinstance(value, list) else [value]:
            if not isinstance(record, dict):
                raise ValueError(f"each record must be an object, not {msgspec.json.encode(record).decode()[:40]}")
            yield record


def _cells(records: list[dict[str, Any]], key: str) -> pa.Array:
    lines = msgspec.json.Encoder().encode_lines([record.get(key, ABSENT) for record in records])
    cells = pc.split_pattern(pa.array([lines[:-1]], pa.large_string()), "\n").flatten()
    return pc.if_else(pc.equal(cells, bytes(ABSENT).decode()), None, cells)


def _reading(connection: duckdb.DuckDBPyConnection, name: str, trained_type: str) -> Reading:
    """The plainest type from which every cell comes back. Where there is none, the column has the type JSON."""
    cell = quote(name)
    known = f"FROM {CELLS} WHERE {cell} NOT IN ('null', 'NaN')"
    texts = connection.sql(f"SELECT DISTINCT {cell} {known}").to_arrow_table().column(0).combine_chunks()

    def are_all(pattern: str) -> bool:
        return bool(pc.all(fit(texts, pattern)).as_py())

    if not len(texts):
        return _from_json(trained_type or "VARCHAR")
    if are_all("-?([0-9][-+.0-9eE]*|Infinity)"):
        signed = pc.replace_substring_regex(texts, "([eE])([0-9])", r"\1+\2")
        if reading := number_reading(NumberStyle(), signed, trained_type):
            return replace(reading, parse=_without_nan(reading), spell=to_json)
        is_whole = are_all(f"-?[0-9]{{1,{DECIMAL_DIGITS}}}")
        return replace(cast_reading(f"DECIMAL({DECIMAL_DIGITS},0)"), spell=to_json) if is_whole else _from_json("JSON")
    if are_all('".*'):
        shapes = {"DATE": '"[-0-9]{10}"', "TIMESTAMP": '"[-0-9]{10} [:.0-9]+"', "TIME": '"[0-9]{2}:[:.0-9]+"'}
        types = [each for each, shape in shapes.items() if trained_type != "VARCHAR" and are_all(shape)]
        fallback = (trained_type != "VARCHAR" and _quoted_reading(connection, texts, trained_type)) or _from_json(
            "VARCHAR"
        )
    else:
        ((structure,),) = connection.execute(f"SELECT json_group_structure({cell}::JSON) {known}").fetchall()
        types, fallback = [structure], _from_json("JSON")
    for each in types:
        reading = _from_json(each)
        same = f"try({to_json(reading.parse(cell))}) IS NOT DISTINCT FROM {cell}"
        try:
            if connection.execute(f"SELECT bool_and({same}) {known}").fetchall() == [(True,)]:
                return reading
        except duckdb.Error:  # such as an empty object, or keys that differ only in case
            continue
    return fallback


def _quoted_reading(connection: duckdb.DuckDBPyConnection, texts: pa.Array, trained_type: str) -> Reading | None:
    """For strings that spell times or decimals in only one way. They are filled as values, and stay strings."""
    fitting = find_candidates(connection, pc.utf8_slice_codeunits(texts, 1, -1), [], trained_type).fitting
    if len(fitting) != 1 or fitting[0].sql_type in ("BIGINT", "BOOLEAN") or fitting[0].convention == COMMA:
        return None
    (inner,) = fitting
    return Reading(
        inner.sql_type,
        lambda cell: inner.parse(_unquoted(cell)),
        lambda value: to_json(inner.spell(value)),
        lossless=False,
    )


def _unquoted(cell: str) -> str:
    return f"(({cell})::JSON ->> '$')"


def _without_nan(reading: Reading) -> Sql:
    return lambda cell: reading.parse(f"nullif({cell}, 'NaN')")


def _from_json(structure: str) -> Reading:
    """`structure` is an SQL type, or a JSON text as from_json takes it."""

    def parse(cell: str) -> str:
        known = f"nullif(nullif({cell}, 'null'), 'NaN')::JSON"
        if structure == "JSON":
            return known
        return (
            f"from_json({known}, {literal(structure)})"
            if structure[0] in '"[{'
            else f"try_cast({known} ->> '$' AS {structure})"
        )

    return Reading(structure, parse, to_json)


def to_json(value: str) -> str:
    return f"to_json({value})::VARCHAR"


def check(connection: duckdb.DuckDBPyConnection, file: InputFile, output: Path, copies: int) -> None:
    """JSON holds any table."""


def write(connection: duckdb.DuckDBPyConnection, file: InputFile, output: Path) -> None:
    members = []
    for name in file.columns(connection):
        if isinstance(file, JsonFile) and name in file.keys:
            key, cell = file.keys[name], file.spelled(name)  # NULL where the record lacks the key, which leaves it out
        else:
            key, cell = name, f"coalesce({to_json(file.value(name))}, 'null')"
        members.append(f"{literal(json.dumps(key, ensure_ascii=False) + ':')} || {cell}")
    objects = connection.sql(file.select(connection, [f"concat('{{', concat_ws(',', {', '.join(members)}), '}}')"]))
    opening, between, closing = ("[\n\t", ",\n\t", "\n]\n") if plain_ending(output) == ".json" else ("", "\n", "\n")
    with create_text(output, "utf-8") as stream:
        stream.write(opening)
        for index, batch in enumerate(objects.to_arrow_reader(ROWS_PER_BATCH)):
            stream.write((between if index else "") + between.join(batch.column(0).to_pylist()))
        stream.write(closing)
