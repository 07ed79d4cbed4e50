"""The value that an equation gives to a row's one missing cell."""

import numpy as np
import pyarrow as pa

from .constraints import Comparison
from .precision import Precision, has_room, write_exactly, write_floats
from .readings import Readings, rounding_of

# Where rounding leaves more doubt than both of these, an estimate within the formula's bounds does as well.
CLOSE_STEPS = 2
CLOSE_SHARE = 0.002  # of the value, or of the standard deviation if that is less
MOST_SHARE_OF_SPREAD = 0.25  # two steps are too many in a column that has only a few
NOISE_GROWTH = 100  # how much solving may magnify the noise of floats, and the result still count as exact


@np.errstate(all="ignore")
def solved(equation: Comparison, target: str, readings: Readings, only_exact: bool) -> pa.Array:
    """NULL where the other cells leave the value open, as in 0 = 0 * x, or where the column cannot hold it."""
    precision, arrow_type = readings.precisions[target], readings.table[target].type
    solution = equation.solution(target, readings)
    if solution is None:
        return pa.nulls(len(readings), arrow_type)
    value = readings.value(solution)
    low, high = readings.range(solution, equation.rounded)
    doubt = np.maximum(high - value, value - low)
    if not precision.step:  # what is left of a total after all its other parts is 0, and not -2e-06
        value[np.abs(value) <= doubt + precision.margin(value, 0)] = 0

    def is_on_step() -> np.ndarray:
        allowed = doubt + precision.margin(value, rounding_of(target, equation.rounded))
        return (np.abs(precision.round(value) - value) <= allowed) | precision.is_beyond_float(value)

    # A result that never needed rounding only happened to lie on a step, and new inputs may have more decimals.
    keeps_digits = equation.left.name == target and not equation.rounded
    needs_digits = readings.are_beyond_float(solution) | precision.is_beyond_float(value)
    if keeps_digits:
        needs_digits |= ~is_on_step()
    needs_digits &= np.isfinite(value) & solution.is_algebraic
    exact = readings.exact_value(solution, np.flatnonzero(needs_digits))
    value[needs_digits] = exact.astype(np.float64)

    is_solved = is_on_step() | (needs_digits & keeps_digits)
    is_solved &= (doubt <= _most_doubt(value, precision, only_exact)) & has_room(value, arrow_type)
    is_solved &= equation.is_plausible(target, low, high)
    from_floats, from_digits = np.flatnonzero(is_solved & ~needs_digits), np.flatnonzero(is_solved & needs_digits)
    written = [write_floats(precision.round(value[from_floats]), precision.step, arrow_type)]
    if len(from_digits):
        step = 0.0 if keeps_digits else precision.step
        written.append(write_exactly(exact[is_solved[needs_digits]], step, arrow_type))
    places = np.zeros(len(value), np.int64)
    places[np.concatenate([from_floats, from_digits])] = np.arange(is_solved.sum())
    return pa.concat_arrays(written).take(pa.array(places, mask=~is_solved))


def _most_doubt(value: np.ndarray, precision: Precision, only_exact: bool) -> np.ndarray:
    """How far the rounding of the other cells may move the solution."""
    noise = NOISE_GROWTH * precision.noise * np.maximum(np.abs(value), precision.spread)
    exact = np.maximum(precision.step / 2, noise)
    if only_exact:
        return exact
    close = np.maximum(CLOSE_STEPS * precision.step, CLOSE_SHARE * np.minimum(np.abs(value), precision.spread))
    return np.maximum(exact, np.minimum(close, MOST_SHARE_OF_SPREAD * precision.spread))
