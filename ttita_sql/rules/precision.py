"""How finely a column of numbers or times is written, and exact arithmetic for values that a float cannot hold."""

import decimal
from decimal import Decimal

import numpy as np
import pyarrow as pa

from ..stored import Stored
from ..table.table import Table
from ..table.values import SECONDS_PER_DAY, TICKS_PER_SECOND, as_numbers, from_numbers, is_time
from .expressions import Expression

NUMBER_STEPS = (1000.0, 100.0, 10.0, 1.0, 0.1, 0.01, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8)
TIME_STEPS = (86_400.0, 3_600.0, 60.0, 1.0, 1e-3, 1e-6, 1e-9)
ON_STEP_SHARE = 0.995  # a few stray values do not make a column finer
FEWEST_ROUND_VALUES = 20  # fewer distinct values may all be multiples of ten without having been rounded

# Relative errors that are no rounding: of our own float arithmetic, of the arithmetic that made a DOUBLE,
# and of a value that was once a FLOAT.
ARITHMETIC_NOISE = 2.0**-50
DOUBLE_NOISE = 1e-12
FLOAT_NOISE = 3e-7
FINEST_CHOSEN_STEP = 1e-4  # more decimals than this are usually a count of significant digits
FEWEST_PRINTED_DIGITS = 7
DIGITS_CHECKED = 100
MOST_STEPS_IN_A_FLOAT = 2.0**43  # leaves ten of a float's 53 bits for the errors of a long sum
DIGITS = decimal.Context(prec=100, rounding=decimal.ROUND_HALF_UP, traps=[])


class Precision(Stored):
    """On the scale of `as_numbers`, where times count seconds."""

    step: float  # 0 for a column that is not rounded
    noise: float
    spread: float  # the standard deviation
    typical: float  # the median size
    least: float | None  # 0 for a column that is never negative, and one step if it is never zero either

    @classmethod
    def of(cls, array: pa.Array) -> "Precision":
        known = array.drop_null()
        numbers = as_numbers(known)
        if not len(numbers):
            return cls(_resolution(array.type), FLOAT_NOISE, 0.0, 0.0, None)
        largest = np.abs(numbers).max() or 1.0  # dividing by it keeps the squares finite
        spread = float(np.std(numbers / largest) * largest)
        typical = float(np.quantile(np.abs(numbers), 0.5, method="lower"))
        if is_time(array.type):
            return cls(_time_step(known), ARITHMETIC_NOISE, spread, typical, None)
        is_float = not _resolution(array.type)
        was_single = is_float and _were_single_floats(numbers)
        step = _number_step(numbers, was_single) or _resolution(array.type)
        noise = _float_noise(numbers, step, was_single) if is_float else ARITHMETIC_NOISE
        least = None if numbers.min() < 0 else min(step, float(numbers.min()))
        return cls(step, noise, spread, typical, least)

    def is_beyond_float(self, numbers: np.ndarray) -> np.ndarray:
        is_exact_type = self.noise == ARITHMETIC_NOISE
        return is_exact_type & (np.abs(numbers) > self.step * MOST_STEPS_IN_A_FLOAT)

    def margin(self, numbers: np.ndarray, steps: float) -> np.ndarray:
        """How far the true values may be from the written ones, if rounding moved them by up to so many steps."""
        if self.noise == ARITHMETIC_NOISE:
            noise = np.where(self.is_beyond_float(numbers), 0.0, self.noise * np.abs(numbers))
        else:  # a small float may be the difference of two large ones, and has their noise
            noise = self.noise * (np.abs(numbers) + self.typical)
        return noise + steps * self.step

    def round(self, numbers: np.ndarray) -> np.ndarray:
        """A half goes away from zero, as in SQL, even if float arithmetic has left it a little short."""
        if not self.step:
            return numbers
        steps = numbers / self.step
        steps = np.rint(steps + np.clip(4 * ARITHMETIC_NOISE * steps, -0.1, 0.1)) + 0.0  # adding 0 turns -0 into 0
        return steps * self.step if self.step >= 1 else steps / round(1 / self.step)


def _resolution(arrow_type: pa.DataType) -> float:
    """The finest step that the type can hold, or 0 for floats."""
    if pa.types.is_date32(arrow_type):
        return float(SECONDS_PER_DAY)
    if is_time(arrow_type):
        return 1 / TICKS_PER_SECOND[arrow_type.unit]
    if pa.types.is_decimal(arrow_type):
        return float(f"1e{-arrow_type.scale}")
    return 1.0 if pa.types.is_integer(arrow_type) else 0.0


def _were_single_floats(numbers: np.ndarray) -> bool:
    """Whether they were stored as FLOAT once, and perhaps printed with nine digits or more since."""
    with np.errstate(over="ignore"):
        are_near = np.abs(numbers.astype(np.float32) - numbers) <= 5e-9 * np.abs(numbers)
        return bool(are_near.all() and (numbers % (1 / 256) != 0).any())


def _float_noise(numbers: np.ndarray, step: float, was_single: bool) -> float:
    if was_single:
        return FLOAT_NOISE
    if step >= FINEST_CHOSEN_STEP:
        return DOUBLE_NOISE
    mantissas = (f"{number:.14e}".partition("e")[0] for number in np.abs(numbers[:DIGITS_CHECKED]))
    digits = max(len(mantissa.rstrip("0")) - 1 for mantissa in mantissas)
    return max(DOUBLE_NOISE, 10.0 ** (1 - max(digits, FEWEST_PRINTED_DIGITS)))


def _number_step(numbers: np.ndarray, was_single: bool) -> float:
    is_varied = len(np.unique(numbers)) >= FEWEST_ROUND_VALUES
    noise = 2.0**-23 if was_single else DOUBLE_NOISE
    nonzero = numbers[numbers != 0]
    if not len(nonzero):
        return 1.0
    for step in NUMBER_STEPS:
        steps = np.abs(nonzero) / step
        if steps.max() > MOST_STEPS_IN_A_FLOAT:
            break
        if step > 1 and not is_varied:
            continue
        if np.mean(np.abs(steps - np.rint(steps)) <= np.minimum(noise * steps, 0.05)) >= ON_STEP_SHARE:
            return step
    return 0.0


def _time_step(known: pa.Array) -> float:
    tick = _resolution(known.type)
    ticks = _ticks(known).to_numpy().astype(np.int64)
    steps = (step for step in TIME_STEPS if step > tick)
    return next((step for step in steps if np.mean(ticks % round(step / tick) == 0) >= ON_STEP_SHARE), tick)


def _ticks(times: pa.Array) -> pa.Array:
    return times.view(pa.int32() if pa.types.is_date32(times.type) else pa.int64())


def _as_decimal(value: object) -> Decimal:
    return Decimal(str(value))


def evaluate_exactly(expression: Expression, table: Table) -> np.ndarray:
    """An array of Decimal objects. The table's cells are all known."""

    def read(name: str) -> np.ndarray:
        array = table[name]
        values = np.array([*map(_as_decimal, (_ticks(array) if is_time(array.type) else array).to_pylist())])
        return values * _as_decimal(_resolution(array.type)) if is_time(array.type) else values

    with decimal.localcontext(DIGITS):
        return np.broadcast_to(expression.evaluate(read, _as_decimal), len(table))


def write_exactly(values: np.ndarray, step: float, arrow_type: pa.DataType) -> pa.Array:
    """Decimal objects, rounded to the step, in a type that has room for them."""
    with decimal.localcontext(DIGITS):
        tick = _as_decimal(_resolution(arrow_type))
        unit = max(_as_decimal(step), tick)
        rounded = [(value / unit).to_integral_value() * unit for value in values] if unit else values
        if not tick:
            return from_numbers(np.array(rounded, np.float64), arrow_type)
        if pa.types.is_decimal(arrow_type):
            return pa.array([value.quantize(tick.normalize()) for value in rounded], arrow_type)
        return pa.array([int(value / tick) for value in rounded], arrow_type)


def write_floats(numbers: np.ndarray, step: float, arrow_type: pa.DataType) -> pa.Array:
    if pa.types.is_decimal(arrow_type) and step > _resolution(arrow_type):
        # Cast directly, 26.97 would become 26.969999999999998863 in a type with 18 decimals.
        decimals = max(0, round(-np.log10(step)))
        return from_numbers(numbers, pa.decimal256(60, decimals)).cast(arrow_type)
    return from_numbers(numbers, arrow_type)


def has_room(numbers: np.ndarray, arrow_type: pa.DataType) -> np.ndarray:
    """Whether the type can hold each number, but for its rounding."""
    if pa.types.is_decimal(arrow_type):
        return np.abs(numbers) < 10.0 ** (arrow_type.precision - arrow_type.scale) - _resolution(arrow_type) / 2
    if is_time(arrow_type) and not pa.types.is_timestamp(arrow_type) and not pa.types.is_date32(arrow_type):
        return (numbers >= 0) & (numbers < SECONDS_PER_DAY)
    if is_time(arrow_type):
        return np.abs(numbers / _resolution(arrow_type)) < 2.0 ** (arrow_type.bit_width - 1)
    if pa.types.is_integer(arrow_type):
        lowest = -(2.0 ** (arrow_type.bit_width - 1)) if pa.types.is_signed_integer(arrow_type) else 0.0
        return (np.rint(numbers) >= lowest) & (np.rint(numbers) < lowest + 2.0**arrow_type.bit_width)
    return np.abs(numbers) <= (np.finfo(np.float32).max if pa.types.is_float32(arrow_type) else np.finfo(float).max)
