"""Gives a CSV's columns types, but only ones that lose nothing: `00123` and a 20-digit number stay text."""

import re
from typing import NamedTuple

import duckdb

from ..database.names import literal, quote
from ..errors import TtitaError, find_name
from .flags import Flags, pairs

NA_MARKERS = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "\\N"]
INTEGER = r"[-+]?(0|[1-9][0-9]{0,17})"
DECIMAL = r"[-+]?((0|[1-9][0-9]{0,14})(\.[0-9]+)?|\.[0-9]+)([eE][-+][0-9]{1,3})?"
DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
CLOCK = r"[0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,6})?)?"
CODE = r"(?a)[\w.+-]*[0-9][\w.+-]*"  # such as 00123 or A17, which among numbers shows a column of codes
# What only the user can settle, with the flag that does.
AMBIGUOUS = {
    r"[$€£¥] ?[-+]?[0-9][0-9,.]*|[-+]?[0-9][0-9,]*[.,][0-9]+( ?[%€]| \p{L}{1,3})": "numbers with a unit. Save them without",
    r"[0-9]{1,2}[ -]\p{L}{3,9}[ -][0-9]{2,4}|\p{L}{3,9} [0-9]{1,2}, [0-9]{4}": (
        "dates. Say how they are written, as in --date-format '%d %b %Y'"
    ),
    r"[-+]?[0-9]+(,[0-9]+)?": "numbers with a comma. If it is the decimal mark, set --decimal-comma",
    r"[-+]?[0-9]{1,3}([,. '\x{a0}\x{202f}][0-9]{3})*([.,][0-9]+)?": "numbers with thousands separators. Save them without",
    r"([0-9]{1,2}[/.-][0-9]{1,2}[/.-]([0-9]{4}|[0-9]{2})|[0-9]{4}/[0-9]{1,2}/[0-9]{1,2})( [0-9:]+( ?[AP]M)?)?": (
        "dates. Say how they are written, as in --date-format %d/%m/%Y"
    ),
}


class CsvColumn(NamedTuple):
    """SQL templates over `{}`, the cell."""

    parse: str  # from the file's text to a typed value
    show: str  # back to text in the file's style


def _readings(flags: Flags) -> list[tuple[str, CsvColumn]]:
    """Patterns, each with its type. A column takes the first that all its values fit."""

    def cast(sql_type: str) -> CsvColumn:
        return CsvColumn(f"try_cast({{}} AS {sql_type})", "{}::VARCHAR")

    readings = [(INTEGER, cast("BIGINT")), (DECIMAL, cast("DOUBLE"))]
    if flags["decimal_comma"]:
        comma = CsvColumn("try_cast(replace({}, ',', '.') AS DOUBLE)", "replace({}::VARCHAR, '.', ',')")
        readings[1] = (DECIMAL.replace(r"\.", ","), comma)
    if pattern := flags["date_format"]:
        sql_type = "TIMESTAMP" if any(code in pattern for code in ("%H", "%I", "%-H", "%-I")) else "DATE"
        written = literal(pattern)
        readings.insert(
            0, (".*", CsvColumn(f"try_strptime({{}}, {written})::{sql_type}", f"strftime({{}}, {written})"))
        )
    return [
        *readings,
        ("(?i)true|false", cast("BOOLEAN")),
        (DATE, cast("DATE")),
        (f"{DATE}([T ]{CLOCK})?", cast("TIMESTAMP")),
        (f"{DATE}[T ]{CLOCK}(Z|[-+][0-9]{{2}}(:?[0-9]{{2}})?)", cast("TIMESTAMPTZ")),
        (CLOCK, cast("TIME")),
    ]


def fill_in(template: str, cell: str) -> str:
    return template.replace("{}", cell, 1)


def type_columns(connection: duckdb.DuckDBPyConnection, table: str, flags: Flags) -> dict[str, CsvColumn]:
    """`table` holds the file's cells as text."""
    markers = NA_MARKERS if flags["na"] is None else flags["na"]
    blank = f"[{', '.join(map(literal, ['', *markers]))}]"
    value = f"list_filter([trim({{}})], lambda cell: NOT list_contains({blank}, cell))[1]"
    kinds, readings = dict(pairs("--kind", flags["kinds"])), _readings(flags)
    codes = pairs("--missing-value", flags["missing_values"])
    columns, typed_markers, text_markers = {}, set(), {}
    for name in connection.table(table).columns:
        cell = quote(name)
        fits = [
            f"regexp_full_match(v, {literal(pattern)}) AND {fill_in(column.parse, 'v')} IS NOT NULL"
            for pattern, column in readings
        ]
        doubts = [
            f"bool_and(regexp_full_match(v, {literal(pattern)})) AND bool_or(regexp_matches(v, '[^0-9+-]|.-'))"
            for pattern in AMBIGUOUS
        ]
        ((shares, strays, doubted, example, found, has_empty),) = connection.execute(f"""
            SELECT [{", ".join(f"avg(({fit})::INT) FILTER (v IS NOT NULL)" for fit in fits)}],
                   [{", ".join(f"min(v) FILTER (NOT ({fit}))" for fit in fits)}],
                   [{", ".join(doubts)}], arg_max(v, length(v)),
                   list(DISTINCT trim(raw)) FILTER (v IS NULL AND trim(raw) != ''), bool_or(raw IS NULL)
            FROM (SELECT raw, {fill_in(value, "raw")} AS v FROM (SELECT DISTINCT {cell} AS raw FROM {table}))""").fetchall()
        kind = kinds.get(find_name(name, kinds) or "")
        best = max(range(len(readings)), key=lambda i: shares[i] or 0)
        if shares[best] == 1 and kind not in ("text", "key"):
            reading = readings[best][1]
            columns[name] = reading._replace(parse=fill_in(reading.parse, value))
            typed_markers |= set(found or [])
            continue
        columns[name] = CsvColumn("{}", "{}")
        if found and (flags["na"] or not has_empty):
            text_markers[name] = found
        if kind or find_name(name, [*(flags["exclude"] or []), *(column for column, _ in codes)]):
            continue
        otherwise = f"To keep it as it is, set --kind {name}=category."
        for doubt, advice in zip(doubted, AMBIGUOUS.values(), strict=True):
            if doubt:
                raise TtitaError(
                    f"Column {name!r} has values such as {example!r}, which look like {advice}. {otherwise}"
                )
        if (shares[best] or 0) >= 0.8 and not re.fullmatch(CODE, strays[best]):
            raise TtitaError(
                f"Column {name!r} holds numbers or dates, but also {strays[best]!r}. If that means missing, set --na {strays[best]!r}. {otherwise}"
            )
    # Among words, NA may be Namibia or North America. It counts as missing if the file also uses it among numbers.
    for name, found in text_markers.items():
        if flags["na"] is None and (unsure := sorted(set(found) - typed_markers)):
            raise TtitaError(
                f"Column {name!r} holds {unsure[0]!r}. If that means missing, set --na {unsure[0]!r}. If it is a value, set --na ''."
            )
        columns[name] = CsvColumn(
            f"list_filter([{{}}], lambda cell: NOT list_contains([{', '.join(map(literal, found))}], trim(cell)))[1]",
            "{}",
        )
    return columns
