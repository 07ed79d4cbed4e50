"""Stata and SPSS files. Labels are kept, and declared missing codes count as missing."""

import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa

from ...database.names import quote
from ...errors import TtitaError
from .narrowing import narrowed
from .readings import Reading, as_varchar
from .records import FILLED, RECORD, SOURCE, InputFile, Request, load_cells, make_records, make_source, unique_names

try:
    import pyreadstat
except ImportError:
    raise TtitaError("Stata and SPSS files need pyreadstat. Install this package with its extra [survey].") from None

FAILURES = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError)
FIRST_DAY = "1678-01-01"  # pyreadstat passes times through pandas, whose nanoseconds start here
AS_STORED = Reading("", lambda cell: cell, as_varchar)  # the cells arrive as values
NAME_BYTES = 32  # Stata's limit. SPSS allows twice as many.
RESERVED = {
    *["all", "and", "by", "eq", "ge", "gt", "le", "lt", "ne", "not", "or", "to", "with"],  # SPSS
    *["byte", "double", "float", "if", "in", "int", "long", "strl", "using"],  # Stata
}


@dataclass(kw_only=True)
class SurveyFile(InputFile):
    is_stata: bool
    cells: pd.DataFrame  # with the missing codes as they were
    metadata: Any


def _is_stata(path: Path) -> bool:
    return path.suffix.lower() == ".dta"


def read(connection: duckdb.DuckDBPyConnection, path: Path, request: Request) -> InputFile:
    reader = pyreadstat.read_dta if _is_stata(path) else pyreadstat.read_sav
    try:
        known, _ = reader(path, encoding=request.flags["encoding"])
        cells, metadata = reader(path, encoding=request.flags["encoding"], user_missing=True)
    except (*FAILURES, UnicodeError) as error:
        raise TtitaError(f"Cannot read {path.name}: {error}. If its texts are not UTF-8, set --encoding.") from None
    file = SurveyFile(is_stata=_is_stata(path), cells=cells, metadata=metadata)
    columns = {}
    for name, variable in zip(unique_names(known.columns), known.columns, strict=True):
        columns[name] = _as_arrow(known[variable], metadata.readstat_variable_types[variable])
        # Labels for only some values, such as the ends of a scale, do not make a variable a category.
        labels = metadata.variable_value_labels.get(variable)
        if labels and set(columns[name].drop_null().unique().to_pylist()) <= labels.keys():
            file.kinds[name] = "category"
    load_cells(connection, [pa.table(columns)])
    file.readings = dict.fromkeys(columns, AS_STORED)
    make_records(connection, file.readings)
    make_source(connection, [])
    return file


def _as_arrow(column: pd.Series, stored_as: str) -> pa.Array:
    """In both programs an empty text is a missing one. pandas has made floats of integers with gaps."""
    if stored_as == "string":
        return pa.array([text or None for text in column.fillna("")], pa.string())
    cells = pa.array(column, from_pandas=True)
    if pa.types.is_null(cells.type) or pa.types.is_floating(cells.type):
        return cells.cast(pa.int64() if stored_as.startswith("int") else pa.float64())
    return cells


def check(connection: duckdb.DuckDBPyConnection, file: InputFile, output: Path, copies: int) -> None:
    """Writes the rows as they are, since only pyreadstat knows all that it refuses."""
    connection.execute(f"CREATE TEMP VIEW {FILLED} AS FROM {file.rows_to_fill}")
    write(connection, file, output)
    connection.execute(f"DROP VIEW {FILLED}")
    for name in connection.table(SOURCE).columns:
        if connection.execute(f"FROM {SOURCE} WHERE contains({quote(name)}::VARCHAR, chr(0)) LIMIT 1").fetchall():
            raise TtitaError(f"Column {name!r} holds a NUL character, at which {output.name} would cut the text.")


def write(connection: duckdb.DuckDBPyConnection, file: InputFile, output: Path) -> None:
    names, is_stata = list(file.columns(connection)), _is_stata(output)
    rows = narrowed(connection, file.values(connection), FIRST_DAY).to_arrow_table()
    frame = pd.DataFrame({name: _column(rows[name]) for name in names})
    variables = dict(zip(names, _valid_names(names), strict=True))
    settings: dict[str, Any] = {"column_labels": {variables[name]: name for name in names if variables[name] != name}}
    if isinstance(file, SurveyFile):
        own = dict(zip(file.readings, file.cells.columns, strict=True))
        if file.is_stata == is_stata:
            variables |= own
            _restore_codes(connection, file, frame, own)
        settings = _described(file, {own[name]: variables[name] for name in own}, is_stata)
    frame = frame.rename(columns=variables)
    try:
        with warnings.catch_warnings(action="ignore"):
            if is_stata:
                pyreadstat.write_dta(frame, output, **settings)
            else:
                pyreadstat.write_sav(frame, output, compress=output.suffix.lower() == ".zsav", **settings)
    except FAILURES as error:
        raise TtitaError(f"Cannot write {output.name}: {error}. Write another format.") from None


def _column(values: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_boolean(values.type):
        values = values.cast(pa.float64())
    if pa.types.is_string(values.type):
        return pd.Series(values.fill_null("").to_pylist(), dtype=object)
    return values.to_pandas()


def _valid_names(names: list[str]) -> list[str]:
    """Names that both programs take. The column's own becomes the variable's label."""
    valid = []
    for name in names:
        word = re.sub(r"\W+", "_", name).strip("_")
        if not word[:1].isalpha() or word.lower() in RESERVED or re.fullmatch("str[0-9]+", word):
            word = f"v_{word}".rstrip("_")
        valid.append(word.encode()[:NAME_BYTES].decode(errors="ignore"))
    has_repeats = len({word.lower() for word in valid}) < len(valid)
    return unique_names([word[: NAME_BYTES - 4] for word in valid] if has_repeats else valid)


def _restore_codes(
    connection: duckdb.DuckDBPyConnection, file: SurveyFile, frame: pd.DataFrame, own: dict[str, str]
) -> None:
    """A gap that was left gets its code back, such as 99 or Stata's .a for a refusal."""
    records = [record for (record,) in connection.execute(file.select(connection, [f"filled.{RECORD}"])).fetchall()]
    for name, variable in own.items():
        if variable in file.metadata.missing_ranges or variable in file.metadata.missing_user_values:
            given = file.cells[variable].reindex(records).reset_index(drop=True)
            is_left = (frame[name].isna() | (frame[name] == "")) & given.notna()
            if is_left.any():
                frame[name] = frame[name].astype(given.dtype).mask(is_left, given)


def _described(file: SurveyFile, variables: dict[str, str], is_stata: bool) -> dict[str, Any]:
    """The input's labels as arguments of the writer, with its formats and codes if that is the same program's."""
    metadata = file.metadata

    def renamed(by_variable: dict[str, Any]) -> dict[str, Any]:
        return {variables[variable]: fact for variable, fact in by_variable.items() if fact}

    labels = renamed(metadata.variable_value_labels)
    settings = {"file_label": metadata.file_label or "", "column_labels": renamed(metadata.column_names_to_labels)}
    if file.is_stata != is_stata:
        # Stata labels only whole numbers, and its codes .a to .z do not exist in SPSS.
        labels = {
            variable: {
                int(value): text for value, text in each.items() if not isinstance(value, str) and value == int(value)
            }
            for variable, each in labels.items()
        }
        return settings | {"variable_value_labels": {variable: each for variable, each in labels.items() if each}}
    settings |= {"variable_value_labels": labels, "variable_format": renamed(metadata.original_variable_types)}
    if is_stata:
        return settings | {"missing_user_values": renamed(metadata.missing_user_values)}
    return settings | {
        "missing_ranges": {
            variable: [each["lo"] if each["lo"] == each["hi"] else each for each in ranges]
            for variable, ranges in renamed(metadata.missing_ranges).items()
        },
        "variable_measure": renamed(metadata.variable_measure),
        "variable_display_width": renamed(metadata.variable_display_width),
        "note": metadata.notes or None,
    }
