"""Turns fitted coefficients into the constants that a person would have written."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from .expressions import Expression, number
from .regression import Fit, least_squares

# Conversions that have too many digits for a fit to find: pounds, ounces, miles, feet, gallons, a year, and pi.
UNITS = (0.45359237, 28.349523125, 1.609344, 0.3048, 3.785411784, 365.25 * 86_400, math.pi)
MOST_DIGITS = 15


class Constant(NamedTuple):
    numerator: float
    denominator: float = 1.0

    @property
    def value(self) -> float:
        return self.numerator / self.denominator

    @property
    def digits(self) -> int:
        """How many digits were fitted. Zero, one and the other powers of ten have none."""
        mantissas = (f"{abs(part):.14e}".partition("e")[0].replace(".", "").rstrip("0") for part in self)
        return sum(len(mantissa) for mantissa in mantissas if mantissa != "1")

    def without_sign(self) -> "Constant":
        return Constant(abs(self.numerator), self.denominator)

    def times(self, term: Expression) -> Expression:
        scaled = term if self.numerator == 1 else number(self.numerator) * term
        return scaled if self.denominator == 1 else scaled / number(self.denominator)

    def alone(self) -> Expression:
        return number(self.numerator) if self.denominator == 1 else number(self.numerator) / number(self.denominator)


class Leeway(NamedTuple):
    standard_errors: float
    share: float

    def around(self, size: float, standard_error: float) -> float:
        return self.standard_errors * standard_error + self.share * abs(size)


def simplest(value: float, tolerance: float) -> Constant:
    if abs(value) <= tolerance:
        return Constant(0.0)
    near = (each for each in _simple_constants(abs(value)) if abs(each.value - abs(value)) <= tolerance)
    numerator, denominator = next(near, Constant(abs(value)))
    return Constant(math.copysign(numerator, value), denominator)


def _simple_constants(value: float) -> Iterator[Constant]:
    for digits in range(1, MOST_DIGITS + 1):
        yield Constant(float(f"{value:.{digits}g}"))
        if value < 1:
            yield Constant(1.0, float(f"{1 / value:.{digits}g}"))
        if digits == 2:
            yield Constant(*map(float, Fraction(value).limit_denominator(12).as_integer_ratio()))
        if digits == 3:
            yield from (constant for unit in UNITS for constant in (Constant(unit), Constant(1.0, unit)))


def snapped(result: np.ndarray, features: np.ndarray, fit: Fit, leeway: Leeway) -> list[Constant]:
    """A constant for each feature. The surest is fixed first, and the others are then fitted again."""
    constants = {}
    while fit.terms:
        surest = int(np.argmax(np.abs(fit.coefficients) / fit.errors))
        term = fit.terms[surest]
        value = fit.coefficients[surest]
        constants[term] = simplest(value, leeway.around(value, fit.errors[surest]))
        result = result - constants[term].value * features[:, term]
        fit = least_squares(result, features, [other for other in fit.terms if other != term], fit.inliers)
    return [constants[term] for term in sorted(constants)]
