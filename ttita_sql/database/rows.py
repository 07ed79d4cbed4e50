"""Rows as DuckDB hands them to a function: one struct array."""

from typing import Any

import pyarrow as pa

from ..errors import TtitaError


def first(column: pa.ChunkedArray) -> Any:
    """The value of a constant argument."""
    return column[0].as_py()


def to_table(rows: pa.ChunkedArray | pa.Array) -> pa.Table:
    if not pa.types.is_struct(rows.type):
        raise TtitaError(
            f"A row must be a table alias or a struct, not {rows.type}. A column of the same name hides an alias."
        )
    chunks = rows.chunks if isinstance(rows, pa.ChunkedArray) else [rows]
    columns = []
    for i, field in enumerate(rows.type):
        # `Table.from_struct_array` aborts the process on a UNION column (pyarrow 27).
        columns.append(pa.chunked_array([chunk.field(i) for chunk in chunks], field.type))
    return pa.table(columns, [field.name for field in rows.type])
