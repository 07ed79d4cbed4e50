"""Finds the period and entity that order a table, where a row's neighbours know what the row itself does not."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from .hashing import mix
from .series import Series
from .series_candidates import MAX_ROWS, Candidate, find_candidates, rank_codes
from .series_study import is_constant, successive
from .table import Table
from .values import to_mask

FEWEST_PAIRS = 10  # of successive known values
# Between successive values. Rows that follow a schedule in time need less of it to count as a series.
LEAST_CORRELATION, LEAST_SCHEDULED_CORRELATION = 0.6, 0.25
LEAST_Z_SCORE = 3.5  # of that correlation, which chance reaches once in 4,000 tries
LEAST_UNEXPLAINED = 0.02  # of a target's deviation, for its neighbours to have anything to add
CLEARLY_SMOOTHER = 0.05  # by how much a later candidate must beat an earlier, more natural one
MAX_CANDIDATES, MAX_TARGETS, MAX_INPUTS, MAX_INPUT_LABELS = 12, 12, 40, 12


def find_series(table: Table, kinds: Mapping[str, str], targets: Sequence[str]) -> Series | None:
    """The order in which the targets change least from row to row, among those in which neighbours help."""
    targets = [name for name in targets if kinds[name] in ("number", "time", "category")]
    targets = sorted(targets, key=lambda name: -table[name].null_count)[:MAX_TARGETS]
    if not targets:
        return None
    best, least_roughness, has_schedule = None, np.inf, False
    for candidate in find_candidates(table, kinds)[:MAX_CANDIDATES]:
        entity, period = candidate
        is_scheduled = candidate.is_regular and period.is_time
        if has_schedule and not is_scheduled:
            break
        series = Series(entity.name if entity else None, period.name, False, period.subperiod, period.subperiod_unit)
        if best is not None and best.subperiod is not None and series.entity in (best.period, best.subperiod):
            continue  # each month as an entity of its own may be smoother, but the whole series has that as its cycle
        entities = entity.codes if entity else np.zeros(len(table), np.int64)
        rows = _sample_in_order(entities, period.codes)
        sample, entities = table.take(rows), entities[rows]
        tested = [name for name in targets if name not in series.names and not is_constant(sample[name], entities)]
        signals = {name: _as_signal(sample[name], kinds[name]) for name in tested}
        roughness = sum(_roughness(signal, entities) for signal in signals.values()) / len(targets)
        if roughness > least_roughness - CLEARLY_SMOOTHER:
            continue
        # A schedule often loses whole rows, so there the row's other cells are no substitute for its neighbours.
        inputs = {} if is_scheduled else _inputs(sample, {n: kind for n, kind in kinds.items() if n != series.entity})
        for name, signal in signals.items():
            others = [values for input_name, values in inputs.items() if input_name != name]
            if _neighbours_help(candidate, signal, others, entities):
                best, least_roughness, has_schedule = series, roughness, is_scheduled
                break
    return best


def _sample_in_order(entities: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """Some whole entities' rows in order of time, without those that share or lack their place."""
    rows = np.flatnonzero((entities >= 0) & (periods >= 0))
    shuffled = np.argsort(mix(np.arange(entities.max() + 1, dtype=np.uint64)))[entities[rows]]
    _, firsts, counts = np.unique(shuffled * len(periods) + periods[rows], return_index=True, return_counts=True)
    return rows[firsts[counts == 1]][:MAX_ROWS]


def _as_signal(column: pa.Array, kind: str) -> np.ndarray:
    """Numbers as their ranks, so that no outlier decides, and labels as whether they are the commonest."""
    codes, is_known = rank_codes(column), to_mask(column.is_valid())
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
        elif kind == "category" and (codes := rank_codes(sample[name])).max(initial=0) < MAX_INPUT_LABELS:
            inputs[name] = (codes[:, None] == np.arange(codes.max(initial=0) + 1)).astype(float)
    return inputs


def _roughness(signal: np.ndarray, entities: np.ndarray) -> float:
    """The logarithm of the mean step between neighbours: about 0 for shuffled rows, and less for smooth ones."""
    earlier, later = successive(signal, entities)
    steps = np.abs(later - earlier)
    return float(np.log(steps.mean())) if len(steps) >= FEWEST_PAIRS and steps.any() else 0.0


def _neighbours_help(candidate: Candidate, signal: np.ndarray, inputs: list[np.ndarray], entities: np.ndarray) -> bool:
    """Whether successive rows share what a linear fit on the inputs leaves unexplained."""
    known = ~np.isnan(signal)
    signal, entities = signal[known], entities[known]
    design = np.column_stack([np.ones(len(known)), *inputs])[known]
    if len(signal) < max(FEWEST_PAIRS, 2 * design.shape[1]):
        return False
    weights = np.linalg.solve(design.T @ design + 1e-3 * np.eye(design.shape[1]), design.T @ signal)
    rest = signal - design @ weights
    is_scheduled = candidate.is_regular and candidate.period.is_time
    if not is_scheduled:  # rows that merely share a group are no series, so here the order itself must matter
        rest = rest - (np.bincount(entities, rest) / np.bincount(entities).clip(min=1))[entities]
    earlier, later = successive(rest, entities)
    if len(earlier) < FEWEST_PAIRS or min(earlier.std(), later.std()) < LEAST_UNEXPLAINED:
        return False
    correlation = min(np.corrcoef(earlier, later)[0, 1], 0.9999)
    is_strong = correlation >= (LEAST_SCHEDULED_CORRELATION if is_scheduled else LEAST_CORRELATION)
    return bool(is_strong and np.arctanh(correlation) * len(earlier) ** 0.5 >= LEAST_Z_SCORE)
