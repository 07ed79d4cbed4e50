"""The fills of one column, and how they are put back in their rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..rules.deriving import METHODS as EXACT_METHODS
from ..table.values import TEXT

METHODS = (*EXACT_METHODS, "model", "constant")
METHOD = pa.dictionary(pa.int8(), TEXT)


class Filled(NamedTuple):
    """Arrays with NULL in every row that got no fill. Only numbers and times have an interval."""

    value: pa.Array
    confidence: pa.Array
    low: pa.Array
    high: pa.Array
    method: pa.Array  # one of METHODS, encoded, since strings are slow to move

    @classmethod
    def nothing(cls, rows: int, arrow_type: pa.DataType) -> "Filled":
        nulls = pa.nulls(rows, arrow_type)
        return cls(nulls, pa.nulls(rows, pa.float64()), nulls, nulls, pa.nulls(rows, METHOD))

    def without_details(self) -> "Filled":
        nulls = pa.nulls(len(self.value))  # without a type, they take no memory
        return Filled(self.value, nulls, nulls, nulls, nulls)

    def take(self, places: np.ndarray | pa.Array) -> "Filled":
        places = pa.array(places)
        return Filled(*(_take(array, places) for array in self))


def _take(array: pa.Array, places: pa.Array) -> pa.Array:
    """Most calls want no interval, and Arrow is as slow to move NULLs as values."""
    return pa.nulls(len(places), array.type) if array.null_count == len(array) else array.take(places)


def as_methods(numbers: np.ndarray | pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(pa.array(numbers, pa.int8()), pa.array(METHODS, TEXT))


def gather(parts: Sequence[tuple[np.ndarray, Filled]], rows: int, arrow_type: pa.DataType) -> Filled:
    """One column of fills, from parts that each name their rows. Two that name the same row must agree."""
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
