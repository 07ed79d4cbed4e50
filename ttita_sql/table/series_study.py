"""What training learns about a series as a whole: its step, its totals, its constants and its history."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from .series import Series, Total
from .series_history import History
from .table import Table
from .values import as_numbers, to_mask

MAX_HISTORY_CELLS = 2_000_000  # about 16 MB
# By chance alone, this many rises in a row come up once in a billion columns.
FEWEST_RISES = 30
MOST_FALLS = 0.005  # the share of steps at which a meter may be replaced or misread
FULL_TURNS = (360.0, 2 * np.pi)
FEWEST_CROSSINGS = 2
FEWEST_REPEATS = 20  # pairs of equal values, from several entities, that show a column to be constant


def study_series(series: Series, table: Table, kinds: Mapping[str, str], targets: Sequence[str]) -> Series:
    """The series with all that it stores. `table` has its timeline, and no cell hidden."""
    assert table.timeline is not None
    _, entities, times = table.timeline
    steps = np.diff(times)[np.diff(entities) == 0]
    sizes = np.bincount(entities)
    # An entity of one row is one that `sort` set apart, or one that has no neighbour to offer anyway.
    has_neighbours = sizes[entities] > 1
    names = [name for name in table.columns if name not in series.names]
    repeated_texts = [name for name in targets if kinds[name] == "text" and _mostly_repeats(table[name], entities)]
    names = [name for name in names if kinds.get(name) in ("number", "time", "category") or name in repeated_texts]
    constants = [name for name in names if is_constant(table[name], entities)]
    ordered_targets = [name for name in names if name in targets and kinds[name] in ("number", "time")]
    pairs = {name: successive(as_numbers(table[name]), entities) for name in ordered_targets}
    return replace(
        series,
        step=float(np.median(steps)) if len(steps) else 1.0,
        support=int(has_neighbours.sum()),
        holds=float(has_neighbours.mean()),
        totals={name: total for name in pairs if (total := _as_total(*pairs[name]))},
        turns={name: turn for name in pairs if (turn := _full_turn(*pairs[name]))},
        constants=constants,
        history=_history(series, table, np.flatnonzero(has_neighbours), names),
    )


def is_constant(column: pa.Array, entities: np.ndarray) -> bool:
    """Whether the column differs between entities, and never within one. The rows are sorted by entity."""
    changes, is_same_entity = _changes(column, entities)
    return bool(is_same_entity.sum() >= FEWEST_REPEATS and changes.any() and not changes[is_same_entity].any())


def _mostly_repeats(column: pa.Array, entities: np.ndarray) -> bool:
    changes, is_same_entity = _changes(column, entities)
    return bool(changes[is_same_entity].sum() < is_same_entity.sum() / 2)


def _changes(column: pa.Array, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each known value but the first: whether it differs from the one before, and whether they share an entity."""
    codes = column.drop_null().dictionary_encode().indices.to_numpy()
    return np.diff(codes) != 0, np.diff(entities[to_mask(column.is_valid())]) == 0


def successive(numbers: np.ndarray, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each known number that has a next one in its entity, and that next one."""
    known = np.isfinite(numbers)
    is_same_entity = np.diff(entities[known]) == 0
    return numbers[known][:-1][is_same_entity], numbers[known][1:][is_same_entity]


def _full_turn(earlier: np.ndarray, later: np.ndarray) -> float | None:
    """Angles span one turn, and pass from one end of it to the other, both ways, more often than halfway across."""
    for turn in FULL_TURNS:
        if not len(later) or later.min() < -turn / 2 * 1.001 or later.max() > turn * 1.001:
            continue
        if 0.85 <= np.ptp(later) / turn <= 1.001:
            steps = (later - earlier.clip(-turn, turn)) / turn
            crossings = min((steps > 0.8).sum(), (steps < -0.8).sum())
            if crossings >= FEWEST_CROSSINGS and 2 * crossings > (np.abs(np.abs(steps) - 0.6) < 0.1).sum():
                return turn
    return None


def _as_total(earlier: np.ndarray, later: np.ndarray) -> Total | None:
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
