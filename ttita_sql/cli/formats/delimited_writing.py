"""Writes CSV. DuckDB builds each line, since its own writer has one encoding and one way to quote."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb

from ...database.names import literal, quote
from ...errors import TtitaError
from .compression import create_text, plain_ending
from .dialect import Dialect
from .layout import Row
from .numbers import COMMA
from .records import ROWS_PER_BATCH, InputFile


@dataclass(frozen=True)
class CsvStyle:
    dialect: Dialect = field(default_factory=Dialect)
    encoding: str = "utf-8"
    opening: str = ""  # the byte-order mark and the title lines, as they were written
    header: str | None = None  # as it was written
    footer: list[Row] = field(default_factory=list)


def write_csv(connection: duckdb.DuckDBPyConnection, file: InputFile, own: CsvStyle | None, output: Path) -> None:
    """`own` is the input's style, if that was CSV too."""
    style, columns = own or CsvStyle(), file.columns(connection)
    dialect = _for_ending(style.dialect, plain_ending(output))
    if own:
        texts = {name: _in_own_style(file, name, sql_type) for name, sql_type in columns.items()}
    else:
        texts = {name: _as_text(file.value(name), sql_type) for name, sql_type in columns.items()}
    fields = [_field(f"cell_{i}", dialect, _is_quoted(dialect, name, f"gap_{i}")) for i, name in enumerate(columns)]
    cells = [f"{texts[name]} AS cell_{i}, {quote('filled', name)} IS NULL AS gap_{i}" for i, name in enumerate(columns)]
    lines = f"SELECT {_line(fields, dialect)} FROM ({file.select(connection, cells)})"
    try:
        with create_text(output, style.encoding) as stream:
            stream.write(style.opening + _header(connection, file, own, dialect))
            for batch in connection.sql(lines).to_arrow_reader(ROWS_PER_BATCH):
                stream.write("".join(batch.column(0).to_pylist()))
            stream.writelines(_literal_line(connection, row, dialect) for row in style.footer)
    except UnicodeEncodeError as error:
        raise TtitaError(
            f"A fill has the character {error.object[error.start]!r}, which the input's encoding {style.encoding} lacks. "
            "Save the input as UTF-8, or write another format."
        ) from None


def _for_ending(dialect: Dialect, ending: str) -> Dialect:
    """A .tsv file has tabs, and a .csv file has none."""
    delimiter = (
        "\t" if ending == ".tsv" else "," if ending == ".csv" and dialect.delimiter == "\t" else dialect.delimiter
    )
    if delimiter == dialect.delimiter:
        return dialect
    return replace(dialect, delimiter=delimiter, quote=dialect.quote or '"', spaced=False)


def _in_own_style(file: InputFile, name: str, sql_type: str) -> str:
    if name in file.readings:
        return file.spelled(name)
    value, (target, _, detail) = quote("filled", name), name.rpartition("_")
    if detail in ("low", "high") and target in file.readings:
        return file.readings[target].spell(value)
    has_commas = any(reading.convention == COMMA for reading in file.readings.values())
    return f"replace({value}::VARCHAR, '.', ',')" if has_commas and sql_type == "DOUBLE" else f"{value}::VARCHAR"


def _as_text(value: str, sql_type: str) -> str:
    is_nested = sql_type.startswith(("STRUCT", "MAP")) or sql_type.endswith("]")
    return f"to_json({value})::VARCHAR" if is_nested else f"{value}::VARCHAR"


def _is_quoted(dialect: Dialect, name: str, is_gap: str) -> str:
    if name not in dialect.always_quoted:
        return "false"
    return "true" if dialect.quotes_gaps else f"NOT {is_gap}"


def _field(text: str, dialect: Dialect, is_quoted: str) -> str:
    """An empty text gets quotes, which tells it from a missing one."""
    special = "".join(f"\\x{{{ord(character):x}}}" for character in dialect.delimiter + dialect.quote + "\r\n")
    if not dialect.quote:  # nothing can protect a delimiter in a generated text
        return f"regexp_replace(coalesce({text}, ''), '[{special}]', ' ', 'g')"
    mark, escape = literal(dialect.quote), literal(dialect.escape or dialect.quote)
    if dialect.escape:
        text = f"replace({text}, {escape}, {escape} || {escape})"
    quoted = f"concat({mark}, replace({text}, {mark}, {escape} || {mark}), {mark})"
    needs_quotes = f"regexp_matches({text}, '[{special}]|^${'|^ ' if dialect.spaced else ''}')"
    return f"CASE WHEN {is_quoted} OR {needs_quotes} THEN {quoted} ELSE coalesce({text}, '') END"


def _line(fields: list[str], dialect: Dialect) -> str:
    return f"concat_ws({literal(dialect.separator)}, {', '.join(fields)}) || {literal(dialect.line_end)}"


def _literal_line(connection: duckdb.DuckDBPyConnection, cells: Row, dialect: Dialect) -> str:
    fields = [_field(literal(cell), dialect, "false") if cell else "''" for cell in cells or [""]]
    return str(connection.execute(f"SELECT {_line(fields, dialect)}").fetchall()[0][0])


def _header(connection: duckdb.DuckDBPyConnection, file: InputFile, own: CsvStyle | None, dialect: Dialect) -> str:
    names = list(file.columns(connection))
    if own is None:
        return _literal_line(connection, names, dialect)
    if own.header is None:
        return ""
    added = names[len(file.readings) :]
    if dialect != own.dialect:
        return _literal_line(connection, [*next(own.dialect.reader([own.header], strict=False)), *added], dialect)
    return own.header + (dialect.separator + _literal_line(connection, added, dialect) if added else dialect.line_end)
