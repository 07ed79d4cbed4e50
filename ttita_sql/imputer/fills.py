"""The fills of one column, and how they are put back in their rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..table.values import TEXT


class Filled(NamedTuple):
    """Arrays with NULL in every row that got no fill. Only numbers and times have an interval."""

    value: pa.Array
    confidence: pa.Array
    low: pa.Array
    high: pa.Array
    method: pa.Array  # lookup, formula, model or constant

    @classmethod
    def nothing(cls, rows: int, arrow_type: pa.DataType) -> "Filled":
        nulls = pa.nulls(rows, arrow_type)
        return cls(nulls, pa.nulls(rows, pa.float64()), nulls, nulls, pa.nulls(rows, TEXT))

    def take(self, places: np.ndarray | pa.Array) -> "Filled":
        return Filled(*(array.take(places) for array in self))


def gather(parts: Sequence[tuple[np.ndarray, Filled]], rows: int, arrow_type: pa.DataType) -> Filled:
    """One column of fills, from parts that each name their rows."""
    if not parts:
        return Filled.nothing(rows, arrow_type)
    row_lists, fills = zip(*parts, strict=True)
    filled_rows, places = np.concatenate(row_lists), np.full(rows, -1)
    places[filled_rows] = np.arange(len(filled_rows))
    return Filled(*map(pa.concat_arrays, zip(*fills, strict=True))).take(pa.array(places, mask=places < 0))


def overlay(column: pa.Array, rows: np.ndarray, values: pa.Array) -> pa.Array:
    """The column with these values in these rows."""
    places = np.arange(len(column))
    places[rows] = len(column) + np.arange(len(rows))
    return pa.concat_arrays([column, values.cast(column.type)]).take(places)
