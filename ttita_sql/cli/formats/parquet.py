"""A Parquet file, or a folder of them."""

import glob
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...database.names import literal, quote
from ...errors import TtitaError, find_name
from .candidates import find_candidates
from .numbers import DECIMAL_DIGITS
from .readings import TEXT
from .records import FILLED, ROWS_PER_BATCH, SOURCE, InputFile, Request

FILE_NAME = "__ttita_file_name"
NO_PARTITION = ("__HIVE_DEFAULT_PARTITION__", "NULL")
EXACT_IN_DOUBLE = 2**53


@dataclass(kw_only=True)
class ParquetFile(InputFile):
    durations: dict[str, pa.DataType]  # DuckDB reads these as bare counts of their unit

    def value(self, name: str) -> str:
        count = super().value(name)
        return f"{count} || ' {self.durations[name].unit}'" if name in self.durations else count


def read(connection: duckdb.DuckDBPyConnection, path: Path, request: Request) -> InputFile:
    root = path.resolve()
    files = _files_below(root) if root.is_dir() else [root]
    listed = f"[{', '.join(literal(glob.escape(str(file))) for file in files)}]"
    # DuckDB's own partitioning would also take a folder above `path`, such as g=old, for a column.
    reader = f"read_parquet({listed}, union_by_name = true, hive_partitioning = false, filename = '{FILE_NAME}')"
    stored = connection.sql(f"FROM {reader}")
    types, schema = dict(zip(stored.columns, map(str, stored.types), strict=True)), pq.read_schema(files[0])
    _check_digits(connection, listed, types)
    _check_nanoseconds(files, schema, types)
    partitions = _partitions(connection, root, files, stored.columns) if root.is_dir() else []
    connection.execute(
        f"CREATE OR REPLACE TEMP VIEW {SOURCE} AS SELECT {', '.join([f'* EXCLUDE ({FILE_NAME})', *partitions])} FROM {reader}"
    )
    return ParquetFile(durations={each.name: each.type for each in schema if pa.types.is_duration(each.type)})


def _files_below(folder: Path) -> list[Path]:
    """Spark and Hive do not always name a part .parquet, and they start their own files with _ or a dot."""

    def is_part(file: Path) -> bool:
        if not file.is_file() or any(part[0] in "._" and "=" not in part for part in file.relative_to(folder).parts):
            return False
        with file.open("rb") as stream:
            return file.suffix == ".parquet" or stream.read(4) == b"PAR1"

    if not (files := sorted(filter(is_part, folder.rglob("*")))):
        raise TtitaError(f"The folder {folder.name} holds no Parquet files.")
    return files


def _partitions(connection: duckdb.DuckDBPyConnection, root: Path, files: list[Path], stored: list[str]) -> list[str]:
    """SQL for the columns that only the names of subfolders hold, as in year=2024."""
    labels: dict[str, dict[str, str]] = {}
    for file in files:
        for key, _, label in (part.partition("=") for part in file.relative_to(root).parts[:-1] if "=" in part):
            if label not in NO_PARTITION and not find_name(key, stored):
                labels.setdefault(key, {})[str(file)] = unquote(label)
    columns = []
    for key, by_file in sorted(labels.items()):
        fitting = find_candidates(connection, pa.array(sorted(set(by_file.values()))), [], "").fitting
        reading = next((each for each in fitting if each.lossless and not each.convention), TEXT)
        mapping = ", ".join(f"{literal(file)}: {literal(label)}" for file, label in by_file.items())
        columns.append(f"{reading.parse(f'(MAP {{{mapping}}})[{FILE_NAME}]')} AS {quote(key)}")
    return columns


def _check_digits(connection: duckdb.DuckDBPyConnection, listed: str, types: dict[str, str]) -> None:
    """DuckDB turns these into DOUBLE without a word."""
    too_long = f"SELECT name, precision FROM parquet_schema({listed}) WHERE precision > {DECIMAL_DIGITS} LIMIT 1"
    for name, digits in connection.execute(too_long).fetchall():
        raise TtitaError(
            f"Column {name!r} is a decimal of {digits} digits, and DuckDB would round it. "
            f"Save it with at most {DECIMAL_DIGITS} digits, or as text."
        )
    long_integers = f"""
        SELECT DISTINCT path_in_schema FROM parquet_metadata({listed}) WHERE type = 'INT64' AND coalesce(
            greatest(abs(try_cast(stats_min_value AS DOUBLE)), abs(try_cast(stats_max_value AS DOUBLE))) >= {EXACT_IN_DOUBLE},
            stats_null_count IS DISTINCT FROM num_values)"""
    for (name,) in connection.execute(long_integers).fetchall():
        if types.get(name) in ("FLOAT", "DOUBLE"):
            raise TtitaError(
                f"Column {name!r} has long integers in one file and floats in another, and would be rounded. Give it one type."
            )


def _check_nanoseconds(files: list[Path], schema: pa.Schema, types: dict[str, str]) -> None:
    """DuckDB 1.5 has no timestamp with both a time zone and nanoseconds."""
    for each in schema:
        if types.get(each.name) == "TIMESTAMP WITH TIME ZONE" and getattr(each.type, "unit", None) == "ns":
            cells = pq.read_table(files, columns=[each.name], schema=schema, partitioning=None).column(0)
            if pc.max(pc.nanosecond(cells)).as_py():
                raise TtitaError(f"Column {each.name!r} has nanoseconds and a time zone, which needs DuckDB 2.0.")


def check(connection: duckdb.DuckDBPyConnection, file: InputFile, output: Path, copies: int) -> None:
    """Parquet holds any table."""


def write(connection: duckdb.DuckDBPyConnection, file: InputFile, output: Path) -> None:
    if not (isinstance(file, ParquetFile) and file.durations):
        connection.execute(f"COPY ({file.values(connection)}) TO {literal(str(output))} (FORMAT parquet)")
        return
    batches = connection.table(FILLED).to_arrow_reader(ROWS_PER_BATCH)
    schema = pa.schema(each.with_type(file.durations.get(each.name, each.type)) for each in batches.schema)
    with pq.ParquetWriter(output, schema) as writer:
        for batch in batches:
            writer.write_batch(batch.cast(schema))
