"""Finds the period and entity that order a table, where a row's neighbours know what the row itself does not."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .hashing import mix
from .series import Series, as_times
from .series_study import is_constant, successive
from .table import Table
from .values import as_numbers, is_number, is_string, to_mask

LEAST_PLACED = 0.9  # the share of rows that need an entity and a period of their own
# Numbers make a period only if they come in steps, and the rows fill this share of all entities' steps.
LEAST_DENSITY = 0.1
LEAST_DENSITY_ALONE = 0.5  # for a table that is one series
FEWEST_PAIRS = 10  # of successive known values
LEAST_CORRELATION = 0.25  # between successive values, of what the row leaves unexplained
LEAST_Z_SCORE = 3.5  # of that correlation, which chance reaches once in 4,000 tries
CLEARLY_SMOOTHER = 0.05  # by how much a later candidate must beat an earlier, more natural one

# Limits on the work, whatever the table's size.
MAX_PERIODS, MAX_ENTITIES, MAX_PAIRS, MAX_TARGETS, MAX_INPUTS = 24, 24, 12, 12, 40
MAX_ROWS = 10_000
MAX_INPUT_LABELS = 12


class Coded(NamedTuple):
    """A column as the ranks of its distinct values."""

    name: str
    codes: np.ndarray  # -1 for NULL
    size: float  # an entity's count of values, or a period's count of steps
    is_clock: bool = False  # holds dates or times, not plain numbers


def find_series(table: Table, kinds: Mapping[str, str], targets: Sequence[str]) -> Series | None:
    """The order in which the targets change least from row to row, among those in which neighbours help."""
    targets = [name for name in targets if kinds[name] in ("number", "time", "category")]
    targets = sorted(targets, key=lambda name: -table[name].null_count)[:MAX_TARGETS]
    if not targets:
        return None
    best, least_roughness = None, np.inf
    for entity, period in _candidates(table, kinds)[:MAX_PAIRS]:
        series = Series(entity.name if entity else None, period.name, declared=False)
        entities = entity.codes if entity else np.zeros(len(table), np.int64)
        rows = _sample_in_order(entities, period.codes)
        sample, entities = table.take(rows), entities[rows]
        tested = [name for name in targets if name not in series.names]
        roughness = sum(_roughness(_as_signal(sample[name], kinds[name]), entities) for name in tested) / len(targets)
        if roughness > least_roughness - CLEARLY_SMOOTHER:
            continue
        is_panel = entity is not None and _density(entity, period) >= LEAST_DENSITY
        inputs = _inputs(sample, {name: kind for name, kind in kinds.items() if name != series.entity})
        for name in tested:
            # Neighbours follow a trend beyond the dates of training, which the date as an input cannot.
            unread = {name, period.name} if period.is_clock and kinds[name] != "time" else {name}
            read = [values for input_name, values in inputs.items() if input_name not in unread]
            signal = _as_signal(sample[name], kinds[name])
            if not is_constant(sample[name], entities) and _neighbours_help(signal, read, entities, is_panel):
                best, least_roughness = series, roughness
                break
    return best


def _candidates(table: Table, kinds: Mapping[str, str]) -> list[tuple[Coded | None, Coded]]:
    """The entities and periods that tell the rows apart, the most natural first."""
    names = [name for name in kinds if kinds[name] != "other"]
    names = [name for name in names if table[name].null_count <= (1 - LEAST_PLACED) * len(table)]
    periods = [period for name in names if (period := _as_period(name, table[name], kinds[name]))]
    periods = sorted(periods, key=lambda period: not period.is_clock)[:MAX_PERIODS]
    if not periods:
        return []
    entities = list(_entities(table, sorted(names, key=lambda name: kinds[name] == "number"), kinds))
    pairs: list[tuple[Coded | None, Coded]] = []
    for period in periods:
        # Rows of a few whole periods show repeats as well as all rows do.
        rows = np.flatnonzero(period.codes % -(-len(table) // MAX_ROWS) == 0)
        for entity in None, *entities:
            least_density = LEAST_DENSITY if entity else LEAST_DENSITY_ALONE
            density = _density(entity, period)
            if (entity and entity.name == period.name) or density > 1 / LEAST_PLACED:
                continue
            if period.is_clock or density >= least_density:
                slots = period.codes[rows] + (entity.codes[rows] * len(table) if entity else 0)
                if (np.unique(slots, return_counts=True)[1] == 1).sum() >= LEAST_PLACED * len(rows):
                    pairs.append((entity, period))
    return sorted(pairs, key=lambda pair: (not pair[1].is_clock, -round(_density(*pair), 2)))


def _density(entity: Coded | None, period: Coded) -> float:
    return len(period.codes) / (period.size * (entity.size if entity else 1))


def _codes(column: pa.Array) -> np.ndarray:
    encoded = column.dictionary_encode()
    ranks = pc.rank(encoded.dictionary).cast(pa.int64()).take(encoded.indices)
    return ranks.fill_null(0).to_numpy() - 1


def _as_period(name: str, column: pa.Array, kind: str) -> Coded | None:
    if kind != "number" and is_number(column.type):
        return None
    times = as_times(column)
    is_known = np.isfinite(times)
    distinct = np.unique(times[is_known])
    if len(distinct) < 2 or is_known.mean() < LEAST_PLACED:
        return None
    is_clock, steps = not is_number(column.type), np.diff(distinct)
    step = np.median(steps)
    # Years written as 1949.083 are rounded, so their steps differ a little.
    if not is_clock and np.mean(np.abs(steps / step - 1) < 0.05) < 0.5 and (distinct % 1).any():
        return None
    # A pause in a panel, or the jump from 202312 to 202401, makes it no less a period.
    size = 1 + np.minimum(steps / step, 3).clip(min=1).sum()
    return Coded(name, np.where(is_known, np.searchsorted(distinct, times), -1), size, is_clock)


def _entities(table: Table, names: list[str], kinds: Mapping[str, str]) -> Iterator[Coded]:
    found = 0
    for name in names:
        column = table[name]
        can_name = is_string(column.type) or pa.types.is_boolean(column.type) or kinds[name] == "key"
        if can_name or (is_number(column.type) and not (as_numbers(column.drop_null()) % 1).any()):
            count = pc.count_distinct(column).as_py()
            if 2 <= count <= len(table) / 1.5:
                yield Coded(name, _codes(column), count)
                found += 1
        if found == MAX_ENTITIES:
            return


def _sample_in_order(entities: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """Some whole entities' rows in order of time, without those that share or lack their place."""
    rows = np.flatnonzero((entities >= 0) & (periods >= 0))
    shuffled = np.argsort(mix(np.arange(entities.max() + 1, dtype=np.uint64)))[entities[rows]]
    _, firsts, counts = np.unique(shuffled * len(periods) + periods[rows], return_index=True, return_counts=True)
    return rows[firsts[counts == 1]][:MAX_ROWS]


def _as_signal(column: pa.Array, kind: str) -> np.ndarray:
    """Numbers as their ranks, so that no outlier decides, and labels as whether they are the commonest."""
    codes, is_known = _codes(column), to_mask(column.is_valid())
    counts = np.bincount(codes[is_known], minlength=1)
    by_code = np.arange(len(counts)) == counts.argmax() if kind == "category" else np.cumsum(counts) - counts / 2
    signal = by_code[codes].astype(float)
    if not is_known.any():
        return np.full(len(column), np.nan)
    return np.where(is_known, (signal - signal[is_known].mean()) / (signal[is_known].std() or 1), np.nan)


def _inputs(sample: Table, kinds: Mapping[str, str]) -> dict[str, np.ndarray]:
    """What a row says by itself, as a matrix [rows, features] for each column."""
    inputs = {}
    for name, kind in list(kinds.items())[:MAX_INPUTS]:
        if kind in ("number", "time"):
            inputs[name] = np.nan_to_num(_as_signal(sample[name], kind))[:, None]
        elif kind == "category" and (codes := _codes(sample[name])).max(initial=0) < MAX_INPUT_LABELS:
            inputs[name] = (codes[:, None] == np.arange(codes.max(initial=0) + 1)).astype(float)
    return inputs


def _roughness(signal: np.ndarray, entities: np.ndarray) -> float:
    """The logarithm of the mean step between neighbours: about 0 for shuffled rows, and less for smooth ones."""
    earlier, later = successive(signal, entities)
    steps = np.abs(later - earlier)
    # A column that the entity determines is a lookup, and says nothing of the order.
    return float(np.log(steps.mean())) if len(steps) >= FEWEST_PAIRS and steps.any() else 0.0


def _neighbours_help(signal: np.ndarray, inputs: list[np.ndarray], entities: np.ndarray, is_panel: bool) -> bool:
    """Whether successive rows share what a linear fit on the row's own cells leaves unexplained."""
    known = ~np.isnan(signal)
    signal, entities = signal[known], entities[known]
    design = np.column_stack([np.ones(len(known)), *inputs])[known]
    if len(signal) < 3 * design.shape[1]:  # too few rows to fit the inputs
        design = design[:, :1]
    weights = np.linalg.solve(design.T @ design + 1e-3 * np.eye(design.shape[1]), design.T @ signal)
    rest = signal - design @ weights
    if not is_panel and len(rest):
        # Rows that merely share a group are no series, so here the order itself must matter.
        rest = rest - (np.bincount(entities, rest) / np.bincount(entities).clip(min=1))[entities]
    earlier, later = successive(rest, entities)
    if len(earlier) < FEWEST_PAIRS or min(earlier.std(), later.std()) < 1e-3:
        return False
    correlation = min(np.corrcoef(earlier, later)[0, 1], 0.9999)
    return bool(correlation >= LEAST_CORRELATION and np.arctanh(correlation) * len(earlier) ** 0.5 >= LEAST_Z_SCORE)
