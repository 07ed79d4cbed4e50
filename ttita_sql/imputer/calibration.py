"""Fits confidence and intervals to the validation cells, and applies them to fills."""

import numpy as np
import pyarrow as pa

from ..predictors.base import Task
from ..predictors.confidence import apply_confidence, fit_confidence, log_odds
from ..predictors.estimates import LabelEstimate, NumberEstimate
from ..store.schema import Calibration, Tolerance
from ..table.column import Column
from ..table.values import SECONDS_PER_DAY
from .trials import Trial

# A number is right within a tenth of its size, or a quarter of the column's standard deviation if that is less.
RELATIVE_TOLERANCE = 0.1
DEVIATION_TOLERANCE = 0.25
SECONDS_PER_HOUR = 3_600
MARGIN = 0.004  # about half the mass of a histogram's segment, below which a probability says no more
COVERAGE = 0.9
# The cells that fit a level also chose the predictor whose intervals looked best, so few of them flatter it.
# The level aims this many standard errors higher, and at most at this coverage.
COVERAGE_MARGIN, MOST_COVERAGE = 0.8, 0.925
INTERVAL_LEVELS = np.array([0.7, 0.8, 0.85, 0.9, 0.93, 0.96, 0.98, 0.995])
PRIOR_CELLS = 100  # a level moves as if this many more cells had been covered as promised
MIN_THIRD_CELLS = 100


def tolerance_of(column: Column, arrow_type: pa.DataType) -> Tolerance:
    """`arrow_type` is the column's own."""
    assert column.grid is not None and column.scale is not None
    grid, most = column.grid, DEVIATION_TOLERANCE * column.scale.deviation * column.scale.unit
    if pa.types.is_time(arrow_type):
        return Tolerance(0, SECONDS_PER_HOUR, grid.step / 2, most)
    if column.kind == "time" or (grid.notation is not None and grid.notation.has_date):
        return Tolerance(0, SECONDS_PER_DAY, grid.step / 2, most)
    # Measured numbers lack their origin, beside which a tenth of the fill is vast.
    return Tolerance(RELATIVE_TOLERANCE, 0 if grid.origin is None else most, grid.step / 2, most)


def tolerances(tolerance: Tolerance, fills: np.ndarray) -> np.ndarray:
    own = tolerance.relative * np.abs(fills) + tolerance.absolute
    return np.maximum(tolerance.least, np.minimum(tolerance.most, own))


def unfitted(tolerance: Tolerance | None) -> Calibration:
    """Takes a predictor at its word. A label has no tolerance, and no intervals."""
    if tolerance is None:
        return Calibration([1.0, 0.0], MARGIN)
    return Calibration([1.0, 0.0], MARGIN, tolerance, [0.0], [COVERAGE])


def calibrate(task: Task, target: str, arrow_type: pa.DataType, estimates: list, trial: Trial) -> Calibration | None:
    """`estimates` are of the trial's parts. The result is None for a text, whose writer calibrates its own confidence."""
    column = task.columns[target]
    if column.kind == "text":
        return None
    calibration = unfitted(tolerance_of(column, arrow_type) if column.is_numeric else None)
    if not estimates:
        return calibration
    fills = [column.grid.round(each.point()) if column.grid else each.point() for each in estimates]
    signals = np.concatenate([_signal(calibration, *pair) for pair in zip(estimates, fills, strict=True)])
    filled = np.concatenate(fills)
    if calibration.tolerance is None:
        is_right = filled == column.indexes(task.table)[trial.all_rows]
    else:
        truth = column.numbers(task.table)[trial.all_rows]
        is_right = np.abs(filled / 2 - truth / 2) <= tolerances(calibration.tolerance, filled) / 2
        _fit_intervals(calibration, column, estimates, fills, truth)
    calibration.confidence = fit_confidence(signals, is_right)
    return calibration


def _fit_intervals(
    calibration: Calibration,
    column: Column,
    estimates: list[NumberEstimate],
    fills: list[np.ndarray],
    truth: np.ndarray,
) -> None:
    """A level for the smallest, the middle and the largest third of the fills, where there are enough of them."""
    covered = []
    for level in INTERVAL_LEVELS:
        ends = [
            _interval_at(column, each, own, np.full(len(own), level))
            for each, own in zip(estimates, fills, strict=True)
        ]
        low, high = np.concatenate(ends, axis=1)
        covered.append((low <= truth) & (truth <= high))
    filled = np.concatenate(fills)
    levels: dict[float, float] = {}  # by the middle fill of each part
    for part in np.array_split(np.argsort(filled, kind="stable"), 3 if len(filled) >= 3 * MIN_THIRD_CELLS else 1):
        shares = (np.array(covered)[:, part].sum(1) + PRIOR_CELLS * INTERVAL_LEVELS) / (len(part) + PRIOR_CELLS)
        aim = min(MOST_COVERAGE, COVERAGE + COVERAGE_MARGIN * np.sqrt(COVERAGE * (1 - COVERAGE) / len(part)))
        levels.setdefault(float(filled[part[len(part) // 2]]), float(np.interp(aim, shares, INTERVAL_LEVELS)))
    calibration.interval_knots, calibration.interval_levels = list(levels), list(levels.values())


def _signal(calibration: Calibration, estimate: NumberEstimate | LabelEstimate, fills: np.ndarray) -> np.ndarray:
    if isinstance(estimate, LabelEstimate):
        return log_odds(estimate.confidence(fills), calibration.margin)[:, None]
    assert calibration.tolerance is not None
    return log_odds(estimate.confidence(fills, tolerances(calibration.tolerance, fills)), calibration.margin)[:, None]


def confidence(calibration: Calibration, estimate: NumberEstimate | LabelEstimate, fills: np.ndarray) -> np.ndarray:
    return apply_confidence(calibration.confidence, _signal(calibration, estimate, fills))


def interval(calibration: Calibration, column: Column, estimate: NumberEstimate, fills: np.ndarray) -> np.ndarray:
    """The ends [2, cells] of the 90% interval, which always holds the fill."""
    return _interval_at(
        column, estimate, fills, np.interp(fills, calibration.interval_knots, calibration.interval_levels)
    )


def _interval_at(column: Column, estimate: NumberEstimate, fills: np.ndarray, levels: np.ndarray) -> np.ndarray:
    assert column.grid is not None
    low, high = map(column.grid.round, estimate.interval(levels))
    return np.array([np.minimum(low, fills), np.maximum(high, fills)])
