"""Arrow arrays of any SQL type as numbers or text, and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import TtitaError

TEXT = pa.large_string()
SECONDS_PER_DAY = 86_400
CALENDAR_CYCLES = SECONDS_PER_DAY * np.array([365.2425, 7, 1])  # a year, a week and a day
# In seconds since 1970. Arrow cannot spell a year beyond 32,767, and DuckDB takes the ends of an integer for infinity.
CALENDAR_RANGE, NANOSECOND_RANGE = (-9e11, 9e11), (-9.22e9, 9.22e9)
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One contiguous array, with strings in the one type that has no 2 GB limit."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if is_string(column.type):
        column = column.cast(TEXT)
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def is_string(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.string(), pa.large_string(), pa.string_view())


def is_string_list(arrow_type: pa.DataType) -> bool:
    is_list = pa.types.is_list(arrow_type) or pa.types.is_large_list(arrow_type)
    return is_list and is_string(arrow_type.value_type)


def is_number(arrow_type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type) or pa.types.is_decimal(arrow_type))


def is_time(arrow_type: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(arrow_type) or pa.types.is_date32(arrow_type) or pa.types.is_time64(arrow_type))


def to_mask(array: pa.Array) -> np.ndarray:
    return np.array(array.fill_null(False) if array.null_count else array, dtype=bool)


def as_span(rows: np.ndarray) -> np.ndarray | slice:
    """Places that follow one another as a slice, which selects them without a copy. Others as they are."""
    if len(rows) and rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) == 1).all():
        return slice(int(rows[0]), int(rows[-1]) + 1)
    return rows


def picked(array: pa.Array, rows: np.ndarray) -> pa.Array:
    """As `take`, but the result may share the array's memory."""
    span = as_span(rows)
    return array[span] if isinstance(span, slice) else array.take(rows)


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return to_mask(pc.match_substring_regex(texts, pattern))


def as_text(array: pa.Array) -> pa.Array:
    if is_string_list(array.type):
        return pc.binary_join(array.cast(pa.large_list(TEXT)), pa.scalar(" ", TEXT))
    if pa.types.is_timestamp(array.type) and array.type.tz:
        array = array.cast(pa.timestamp(array.type.unit, "+00:00"))  # the same text in every session's zone
    return array.cast(TEXT)


def as_labels(array: pa.Array) -> pa.Array:
    """'oak' and 'oak ' are one label."""
    return pc.utf8_trim_whitespace(as_text(array))


def without_blanks(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.or_(pc.utf8_is_space(texts), pc.equal(texts, "")), None, texts)


def as_numbers(array: pa.Array) -> np.ndarray:
    """Float64 with NaN for NULL. Times count seconds since 1970, or since midnight."""
    if not is_time(array.type):
        if is_string(array.type):
            array = pc.utf8_trim_whitespace(without_blanks(array))
        return np.array(array.cast(pa.float64(), safe=False), dtype=np.float64)
    is_date = pa.types.is_date32(array.type)
    ticks = as_numbers(array.view(pa.int32() if is_date else pa.int64()))
    # DuckDB writes an infinite date as the largest integer of its width.
    ticks[np.abs(ticks) >= (2**31 - 1 if is_date else 2.0**63)] *= np.inf
    return ticks * SECONDS_PER_DAY if is_date else ticks / TICKS_PER_SECOND[array.type.unit]


def from_numbers(numbers: np.ndarray, arrow_type: pa.DataType) -> pa.Array:
    """The nearest values that the type holds, with NULL for NaN."""
    if pa.types.is_date32(arrow_type) or pa.types.is_timestamp(arrow_type):
        is_fine = pa.types.is_timestamp(arrow_type) and arrow_type.unit == "ns"
        numbers = np.clip(numbers, *(NANOSECOND_RANGE if is_fine else CALENDAR_RANGE))
    if pa.types.is_date32(arrow_type):
        return from_numbers(numbers / SECONDS_PER_DAY, pa.int32()).view(arrow_type)
    if is_time(arrow_type):
        return from_numbers(numbers * TICKS_PER_SECOND[arrow_type.unit], pa.int64()).view(arrow_type)
    if pa.types.is_integer(arrow_type):
        limits = np.iinfo(arrow_type.to_pandas_dtype())
        # As a float, the largest 64-bit integer rounds up to one that does not fit.
        numbers = np.clip(np.rint(numbers), limits.min, np.rint(np.nextafter(float(limits.max), 0)))
    elif pa.types.is_decimal(arrow_type):
        largest = (10.0 ** (arrow_type.precision - arrow_type.scale) - 10.0**-arrow_type.scale) * (1 - 1e-15)
        numbers = np.clip(numbers, -largest, largest)
    return pa.array(numbers, from_pandas=True).cast(arrow_type, safe=False)


def from_text(texts: pa.Array, arrow_type: pa.DataType) -> pa.Array:
    if pa.types.is_time64(arrow_type):  # Arrow parses times of day only as part of a timestamp
        stamps = pc.binary_join_element_wise(pa.scalar("1970-01-01", TEXT), texts, pa.scalar(" ", TEXT))
        return stamps.cast(pa.timestamp(arrow_type.unit)).cast(arrow_type)
    return texts.cast(arrow_type)


def gaps(name: str, array: pa.Array, codes: Sequence[str] = ()) -> np.ndarray:
    """Which cells are missing: NULL, NaN, or one of the column's missing-value codes."""
    missing = to_mask(array.is_null(nan_is_null=True))
    if not codes or missing.all():
        return missing
    try:
        wanted = pa.array(codes, TEXT)
        if is_number(array.type):
            numbers = as_numbers(wanted)
            stored = numbers.astype(np.float32) if pa.types.is_float32(array.type) else numbers
            return missing | np.isin(as_numbers(array), stored)
        return missing | to_mask(pc.is_in(array, from_text(wanted, array.type)))
    except pa.ArrowException as error:
        raise TtitaError(f"The missing_values of column {name!r} do not fit its type: {error}") from None


def learnable(name: str, array: pa.Array, codes: Sequence[str] = ()) -> pa.Array:
    """The array with NULL wherever there is nothing to learn from: gaps, blanks and infinities."""
    if is_string_list(array.type):
        array = as_text(array)
    empty = gaps(name, array, codes)
    if is_string(array.type):
        array = without_blanks(array)
    elif is_time(array.type) or pa.types.is_floating(array.type):
        empty |= np.isinf(as_numbers(array))
    return pc.if_else(pa.array(empty), None, array) if empty.any() and array.null_count < len(array) else array


def most_common(array: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Distinct values and their counts, commonest first. Ties go by value, so row order does not matter."""
    counted = pc.value_counts(array.drop_null())
    table = pa.table({"value": counted.field(0), "count": counted.field(1)})
    table = table.sort_by([("count", "descending"), ("value", "ascending")])
    return table["value"].combine_chunks(), table["count"].to_numpy()


def evenly_sampled(values: Any, count: int) -> Any:
    """At most `count` items of a NumPy or Arrow array, from its first to its last."""
    return values.take(np.linspace(0, len(values) - 1, min(len(values), count)).astype(int))
