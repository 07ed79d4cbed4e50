"""Finds columns that are never below another, such as the day of shipping and the day of the order."""

import itertools
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from ..steps import Progress, Steps
from ..table.values import as_numbers
from .constraints import Clause, Comparison, Constraint
from .expressions import column
from .lookup_trial import LEAST_SURPRISE
from .precision import Precision
from .sample import Sample
from .sql_text import name_text

# Limits on the work.
SCREENED_ROWS = 200
TRIED_ROWS = 5_000
TRIALS_PER_BOUND = 3
MOST_BOUNDS = 2_000
BOUNDS_PER_SIDE = 4

# Set by reading what was found in the tables of R's packages, and in random and shuffled tables.
MOST_EXCEPTIONS = 0.01
MOST_EXCEPTIONS_BESIDE_CHANCE = 0.03
LEAST_CHANCE_EXCEPTIONS = 0.01  # columns that hardly overlap are ordered by their sizes, not by a rule
# Numbers crowd against a real limit. If they only thin out towards it, the exceptions are a tail and not dirt.
NEAR_SHARE = 0.1
MOST_EXCEPTIONS_BESIDE_NEAR = 0.03


def find_orders(
    sample: Sample, precisions: Mapping[str, Precision], formulas: list[Constraint]
) -> Steps[list[Constraint]]:
    """For each target, the columns that bound it most tightly from above and from below."""
    names = [
        name for name in sample.numeric if sample.kinds[name] in ("number", "time") and len(sample.counts[name]) > 2
    ]
    if len(names) < 2:
        return []
    head = sample.head(TRIED_ROWS)
    numbers = np.stack([as_numbers(head[name]) for name in names])  # [columns, rows]
    scales = np.array(["clock" if pa.types.is_time(head[name].type) else sample.kinds[name] for name in names])
    per_side = max(1, min(BOUNDS_PER_SIDE, MOST_BOUNDS // (2 * len(names))))
    found = {}
    for place, target in enumerate(names):
        yield Progress("", place / len(names))
        if target not in sample.targets:
            continue
        in_its_formulas = {name for rule in formulas if target in rule.columns for name in rule.columns}
        comparable = (scales == scales[place]) & [name != target and name not in in_its_formulas for name in names]
        for side in (1, -1):
            likely = _likely_bounds(side * numbers[place], numbers, side, comparable)
            is_time = target in sample.times
            tried = likely[: TRIALS_PER_BOUND * per_side]
            bounding = (other for other in tried if _is_above(side * numbers[place], side * numbers[other], is_time))
            for other in itertools.islice(bounding, per_side):
                high, low = (place, other) if side == 1 else (other, place)
                found[high, low] = _order(target, names[high], names[low], numbers[high] - numbers[low], precisions)
    return list(found.values())


def _likely_bounds(own: np.ndarray, numbers: np.ndarray, side: int, comparable: np.ndarray) -> list[int]:
    """The columns that, times `side`, are seldom above `own` in a few rows, the tightest first."""
    rows = np.flatnonzero(~np.isnan(own))[:SCREENED_ROWS]
    screened = side * numbers[:, rows]
    exceptions, by_chance = (screened > own[rows]).sum(axis=1), (screened > np.roll(own[rows], 1)).sum(axis=1)
    likely = np.flatnonzero(comparable & (exceptions <= 3 * MOST_EXCEPTIONS * len(rows)) & (by_chance > exceptions))
    tightness = by_chance[likely] / (1 + exceptions[likely])
    return likely[np.argsort(-tightness, kind="stable")].tolist()


def _is_above(high: np.ndarray, low: np.ndarray, is_time: bool) -> bool:
    """Whether one column stays above another, though it would not if the rows were shuffled."""
    both = ~np.isnan(high) & ~np.isnan(low)
    high, low = high[both], low[both]
    by_chance = np.sum(len(low) - np.searchsorted(np.sort(low), high, side="right")) / max(1, len(low))
    allowed = min(MOST_EXCEPTIONS * len(low), MOST_EXCEPTIONS_BESIDE_CHANCE * by_chance)
    if not is_time:
        near = (low <= high) & (high - low <= NEAR_SHARE * np.abs(high))
        allowed = min(allowed, MOST_EXCEPTIONS_BESIDE_NEAR * near.sum())
    is_telling = by_chance >= max(LEAST_SURPRISE, LEAST_CHANCE_EXCEPTIONS * len(low))
    return bool(is_telling and np.sum(low > high) <= allowed and np.sum(low < high) > np.sum(low > high))


def _order(target: str, high: str, low: str, distances: np.ndarray, precisions: Mapping[str, Precision]) -> Constraint:
    # Two columns that often come within a step of each other, and are never equal, must differ.
    step = max(precisions[high].step, precisions[low].step)
    is_strict = not np.any(distances == 0) and np.sum(np.abs(distances) <= 1.5 * step) >= LEAST_SURPRISE
    sign = ">" if is_strict else ">="
    clause = Clause([Comparison(column(high), sign, column(low))])
    return Constraint("bound", target, f"{name_text(high)} {sign} {name_text(low)}", [clause])
