"""Reads a new table for a model: binds its columns by name, and finds the cells to fill."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..errors import TtitaError, require_input
from ..store.schema import Model
from ..table.column import Column
from ..table.kinds import is_readable
from ..table.labels import Labels
from ..table.series import Timeline
from ..table.table import Table
from ..table.values import TEXT, gaps, is_number, is_string, is_time, learnable, plain
from .describing import measured

BATCH_CELLS = 2**22  # rows times labels, or times the segments of a number's histogram
MIN_BATCH_WIDTH = 256
USUAL_TYPES = {"number": pa.float64(), "time": pa.timestamp("us")}


class Gaps(NamedTuple):
    """Some rows of a table, as a model's rules read them."""

    rows: np.ndarray  # their places in the source
    table: Table
    asked: dict[str, np.ndarray]  # by target, masks of the cells to fill


def bind(table: pa.Table, name: str) -> pa.Array:
    is_spelled_alike = table.schema.get_field_index(name) >= 0  # saves a search through all the names of a wide table
    array = plain(table[name if is_spelled_alike else require_input(name, table.column_names)])
    if not is_readable(array.type):
        if array.null_count == len(array):
            return pa.nulls(len(array), TEXT)
        raise TtitaError(f"The model needs the column {name!r}, but cannot read its type here ({array.type}). Cast it.")
    return array


def bind_columns(model: Model, table: pa.Table, targets: Sequence[str]) -> dict[str, pa.Array]:
    arrays = {name: bind(table, name) for name in model.columns}
    for name, array in arrays.items():
        column, is_empty = model.columns[name], array.null_count == len(array)
        if name not in targets and is_empty and not _can_hold(column, array.type):  # such as a bare NULL in SQL
            arrays[name] = pa.nulls(len(array), USUAL_TYPES.get(column.kind, TEXT))
        elif (column.is_numeric or (name in targets and column.kind == "text")) and not _can_hold(column, array.type):
            raise TtitaError(
                f"Column {name!r} was a {column.kind} in training, but has the type {array.type} here. Cast it."
            )
    return arrays


def _can_hold(column: Column, arrow_type: pa.DataType) -> bool:
    if column.is_numeric:
        return is_time(arrow_type) if column.kind == "time" else is_number(arrow_type) or is_string(arrow_type)
    if column.labels is None or is_string(arrow_type):
        return is_string(arrow_type) or column.kind == "key"
    try:
        column.labels.decode(np.arange(min(1, len(column.labels))), arrow_type)
    except pa.ArrowException:
        return False
    return True


def known_table(columns: Mapping[str, Column], arrays: Mapping[str, pa.Array]) -> Table:
    return Table({name: learnable(name, array, columns[name].missing_values) for name, array in arrays.items()})


def fillable(model: Model, arrays: Mapping[str, pa.Array], target: str) -> np.ndarray:
    """The target's gaps, but for those in rows to which it does not apply."""
    missing = gaps(target, arrays[target], model.columns[target].missing_values)
    for name, labels in model.targets[target].inapplicable.items():
        missing &= Labels(pa.array(labels, TEXT), np.ones(len(labels))).encode(arrays[name]) < 0
    return missing


def estimated_batch_rows(model: Model, targets: Collection[str]) -> int:
    """How many rows with gaps are few enough for their estimates to fit in memory."""
    estimated = [model.columns[target] for target in targets if model.targets[target].blend is not None]
    widths = [len(column.labels) for column in estimated if column.labels is not None]
    return max(32, BATCH_CELLS // max(MIN_BATCH_WIDTH, sum(widths), 64 * len(targets)))


def batches(
    model: Model, arrays: Mapping[str, pa.Array], asked: dict[str, np.ndarray], size: int, whole_series: bool
) -> Iterator[Gaps]:
    """The rows with gaps, about `size` at a time. With `whole_series`, an entity's rows all come, and together."""
    has_gap = np.logical_or.reduce(list(asked.values()))
    pieces: list[tuple[np.ndarray, Timeline | None]]
    if model.series is None or not whole_series:
        rows = np.flatnonzero(has_gap)
        pieces = [(rows[start : start + size], None) for start in range(0, len(rows), size)]
    else:
        index = known_table(model.columns, {name: arrays[name] for name in model.series.names})
        timeline = model.series.sort(measured(index, model.columns))
        timeline = timeline.keep(np.isin(timeline.entities, timeline.entities[has_gap[timeline.order]]))
        gaps_before = has_gap[timeline.order].cumsum() - has_gap[timeline.order]
        numbers = gaps_before[np.searchsorted(timeline.entities, timeline.entities)] // size
        parts = [timeline.keep(numbers == number) for number in np.unique(numbers)]
        pieces = [(part.order, part) for part in parts]
    for rows, own_timeline in pieces:
        known = known_table(model.columns, Table(arrays).part(rows).columns)
        yield Gaps(
            rows, Table(known.columns, own_timeline, model.series), {name: mask[rows] for name, mask in asked.items()}
        )
