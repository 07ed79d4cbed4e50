"""Frames of pandas, Polars and Arrow as Arrow tables, and the way back that changes nothing but the filled cells."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import TtitaError
from ..table.values import TEXT, is_number, plain


class Fills(NamedTuple):
    """The filled cells of one column."""

    rows: np.ndarray  # a mask
    values: pa.Array  # one for each row that it marks

    def put_into(self, column: pa.Array | pa.ChunkedArray) -> pa.Array:
        given = column.cast(self.values.type) if pa.types.is_null(column.type) else column
        return pc.replace_with_mask(plain(given), pa.array(self.rows), self.values.cast(plain(given).type, safe=False))


class Library(Protocol):
    def to_arrow(self, frame: Any) -> pa.Table:
        """The same columns in the same order, with categoricals as dictionaries of strings."""

    def with_fills(self, frame: Any, fills: Mapping[int, Fills], added: pa.Table) -> Any:
        """A copy with the fills in the columns at these positions, and with the `added` columns last."""


class Arrow:
    def to_arrow(self, frame: pa.Table | pa.RecordBatch) -> pa.Table:
        table = pa.table(frame)
        return pa.table([_as_duckdb_reads_it(column) for column in table.columns], table.column_names)

    def with_fills(self, frame: pa.Table | pa.RecordBatch, fills: Mapping[int, Fills], added: pa.Table) -> Any:
        for place, column_fills in fills.items():
            filled = _typed_like(frame.column(place), column_fills.put_into(frame.column(place)))
            frame = frame.set_column(place, frame.field(place).with_type(filled.type), filled)
        for field, column in zip(added.schema, added.columns, strict=True):
            frame = frame.append_column(field, column.combine_chunks())
        return frame


def _as_duckdb_reads_it(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if pa.types.is_float16(column.type):
        return column.cast(pa.float32())
    return column.cast(pa.dictionary(pa.int32(), TEXT)) if pa.types.is_dictionary(column.type) else column


def _typed_like(column: pa.Array | pa.ChunkedArray, values: pa.Array) -> pa.Array:
    """A dictionary keeps its labels in their order, which may mean something."""
    if not pa.types.is_dictionary(column.type):
        return values if pa.types.is_null(column.type) else values.cast(column.type)
    given = (column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column).dictionary
    labels = pc.unique(pa.concat_arrays([plain(given), values.drop_null()]))
    indexes = pc.index_in(values, labels).cast(column.type.index_type)
    return pa.DictionaryArray.from_arrays(indexes, labels.cast(given.type), ordered=column.type.ordered)


class Polars:
    def to_arrow(self, frame: Any) -> pa.Table:
        try:
            return Arrow().to_arrow(frame.to_arrow())
        except pa.ArrowInvalid as error:
            raise TtitaError(f"A column has a type that Arrow lacks, such as Int128. Cast it. ({error})") from None

    def with_fills(self, frame: Any, fills: Mapping[int, Fills], added: pa.Table) -> Any:
        import polars

        for place, column_fills in fills.items():
            column = frame.to_series(place)
            filled = polars.Series(column_fills.put_into(column.to_arrow())).alias(column.name)
            frame = frame.with_columns(filled if column.dtype == polars.Null else filled.cast(column.dtype))
        return frame.hstack(polars.DataFrame(added)) if added.num_columns else frame.clone()


class Pandas:
    def to_arrow(self, frame: Any) -> pa.Table:
        return pa.table([self._read(column) for _, column in frame.items()], [str(name) for name in frame.columns])

    def _read(self, column: Any) -> pa.Array:
        if column.dtype == "category":  # of anything, intervals included
            codes, labels = column.cat.codes.to_numpy(np.int32), pa.array(map(str, column.cat.categories), TEXT)
            return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), labels)
        try:
            array = pa.array(column, from_pandas=True)
        except (pa.ArrowException, TypeError, OverflowError) as error:
            raise TtitaError(
                f"Column {column.name!r} has no one SQL type: {error}. Convert it with astype, or drop it."
            ) from None
        # Periods and intervals are stored as numbers, but a guessed number would be no valid one.
        return pa.nulls(len(column)) if isinstance(array.type, pa.BaseExtensionType) else _as_duckdb_reads_it(array)

    def with_fills(self, frame: Any, fills: Mapping[int, Fills], added: pa.Table) -> Any:
        import pandas

        frame = frame.copy()
        for place, column_fills in fills.items():
            frame.isetitem(place, self._filled(frame.iloc[:, place], column_fills))
        if not added.num_columns:
            return frame
        # Joined at once, since pandas warns of a frame that grows by a hundred single columns.
        details = pandas.DataFrame({name: added[name].to_pandas().array for name in added.column_names}, frame.index)
        return pandas.concat([frame, details], axis=1)

    def _filled(self, column: Any, fills: Fills) -> Any:
        import pandas

        values = fills.values.to_pylist()
        if column.dtype == "category":
            categories = {str(category): category for category in column.cat.categories}
            if unseen := sorted(set(values) - set(categories)):  # labels of the frame that the model was trained on
                added = pandas.Index(unseen).astype(column.cat.categories.dtype if categories else "str")
                categories |= dict(zip(unseen, added, strict=True))
                column = column.cat.add_categories(added)
            values = [categories[value] for value in values]
        elif column.isna().all() and column.dtype == float and not is_number(fills.values.type):
            column = column.astype(object)  # pandas takes a column of nothing but NaN for numbers
        column = column.copy()
        column.iloc[np.flatnonzero(fills.rows)] = pandas.array(values, dtype=column.dtype)
        return column


def find_library(frame: Any) -> Library | None:
    """By the class's name, so that no library is imported to ask."""
    if isinstance(frame, pa.Table | pa.RecordBatch):
        return Arrow()
    packages = {kind.__module__.partition(".")[0] for kind in type(frame).__mro__ if kind.__name__ == "DataFrame"}
    return Pandas() if "pandas" in packages else Polars() if "polars" in packages else None
