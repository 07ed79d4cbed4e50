"""What training learns about a series as a whole: its step, its totals, its constants and its history."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from .series import Series, Total
from .series_history import History
from .table import Table
from .values import as_numbers

MAX_HISTORY_CELLS = 2_000_000  # about 16 MB
# By chance alone, this many rises in a row come up once in a billion columns.
FEWEST_RISES = 30
MOST_FALLS = 0.005  # the share of steps at which a meter may be replaced or misread
FEWEST_REPEATS = 20  # pairs of equal values, from several entities, that show a column to be constant


def study_series(series: Series, table: Table, kinds: Mapping[str, str], targets: Sequence[str]) -> Series:
    """The series with all that it stores. `table` has its timeline, and no cell hidden."""
    assert table.timeline is not None
    _, entities, times = table.timeline
    steps = np.diff(times)[np.diff(entities) == 0]
    sizes = np.bincount(entities)
    # An entity of one row is one that `sort` set apart, or one that has no neighbour to offer anyway.
    has_neighbours = sizes[entities] > 1
    names = [name for name in table.columns if kinds.get(name) in ("number", "time", "category") or name in targets]
    names = [name for name in names if name not in series.names and kinds[name] != "key"]
    constants = [name for name in names if is_constant(table[name], entities)]
    ordered_targets = [name for name in names if name in targets and kinds[name] in ("number", "time")]
    totals = {name: total for name in ordered_targets if (total := _as_total(as_numbers(table[name]), entities))}
    return replace(
        series,
        step=float(np.median(steps)) if len(steps) else 1.0,
        support=int(has_neighbours.sum()),
        holds=float(has_neighbours.mean()),
        totals=totals,
        constants=constants,
        history=_history(series, table, np.flatnonzero(has_neighbours), names),
    )


def is_constant(column: pa.Array, entities: np.ndarray) -> bool:
    """Whether the column differs between entities, and never within one. The rows are sorted by entity."""
    known = column.is_valid().to_numpy(zero_copy_only=False)
    values, is_same_entity = column.drop_null(), np.diff(entities[known]) == 0
    if is_same_entity.sum() < FEWEST_REPEATS:
        return False
    changes = pc.not_equal(values[1:], values[:-1]).to_numpy(zero_copy_only=False)
    return bool(changes.any() and not changes[is_same_entity].any())


def _as_total(numbers: np.ndarray, entities: np.ndarray) -> Total | None:
    known = np.isfinite(numbers)
    is_same_entity = np.diff(entities[known]) == 0
    earlier, later = numbers[known][:-1][is_same_entity], numbers[known][1:][is_same_entity]
    rises, falls = int((later > earlier).sum()), int((later < earlier).sum())
    if rises < FEWEST_RISES or falls > MOST_FALLS * rises:
        return None
    return Total(len(later), 1 - falls / len(later))


def _history(series: Series, table: Table, rows: np.ndarray, names: list[str]) -> History:
    """Of a table that is too large, it keeps a sample of whole entities, or the latest rows of a single one."""
    hashes, times = series.hashes(table), series.times(table)
    rows = rows[np.lexsort((times[rows], hashes[rows]))]
    rows = rows[-(MAX_HISTORY_CELLS // (len(names) + 2)) :]
    distinct, entities = np.unique(hashes[rows], return_inverse=True)
    return History(distinct, entities.astype(np.int32), times[rows], {name: table[name].take(rows) for name in names})
