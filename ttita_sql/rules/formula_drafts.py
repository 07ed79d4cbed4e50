"""Writes one column as a sum or a product of given terms, with constants from the plainest to the most exact."""

from collections.abc import Iterator
from functools import reduce
from operator import mul
from typing import NamedTuple

import numpy as np

from .expressions import Expression, number
from .regression import SPARE_ROWS, Fit, are_far_out, least_squares, trimmed
from .snapping import Constant, Leeway, simplest, snapped

# How far a constant may be from its fit. Halves that are always rounded up bias a fit by more than its errors show.
LEEWAYS = (Leeway(8.0, 5e-4), Leeway(8.0, 1e-5), Leeway(8.0, 1e-14), Leeway(2.0, 1e-14), Leeway(0.2, 1e-14))
HIGHEST_POWER = 4
MOST_POWER_DIGITS = 3  # as in the body surface formula's 0.425


class Draft(NamedTuple):
    right: Expression
    constants: list[Constant]  # coefficients or exponents, and then the intercept or factor


def robust_fit(result: np.ndarray, features: np.ndarray) -> Fit | None:
    cells = np.column_stack([result, features])
    is_finite = np.isfinite(cells).all(axis=1)
    if is_finite.sum() < features.shape[1] + SPARE_ROWS:
        return None
    result, features = np.where(is_finite, result, np.nan), np.where(is_finite[:, None], features, np.nan)
    usual = is_finite & ~are_far_out(np.where(is_finite[:, None], cells, np.nan)).any(axis=1)
    rows = usual if usual.sum() >= features.shape[1] + SPARE_ROWS else is_finite
    fit = trimmed(result, features, least_squares(result, features, list(range(features.shape[1])), rows), rounds=8)
    return fit if np.isfinite(fit.coefficients).all() and np.isfinite(fit.errors).all() else None


def sums(result: np.ndarray, features: np.ndarray, terms: list[Expression]) -> Iterator[Draft]:
    if (fit := robust_fit(result, features)) is None:
        return
    for leeway in LEEWAYS:
        coefficients = snapped(result, features, fit, leeway)
        if any(each.value == 0 for each in coefficients):
            continue
        offsets = (result - features @ [each.value for each in coefficients])[fit.inliers]
        error, size = offsets.std() / np.sqrt(len(offsets)), np.abs(result[fit.inliers]).mean()
        intercept = simplest(offsets.mean(), leeway.around(size, error))
        parts = [(each, each.without_sign().times(term)) for each, term in zip(coefficients, terms, strict=True)]
        if intercept.value:
            parts.append((intercept, intercept.without_sign().alone()))
        added = [part for constant, part in parts if constant.value > 0]
        subtracted = [part for constant, part in parts if constant.value < 0]
        total = reduce(Expression.__add__, added) if added else number(0)
        yield Draft(reduce(Expression.__sub__, subtracted, total), [*coefficients, intercept])


def products(result: np.ndarray, features: np.ndarray, terms: list[Expression]) -> Iterator[Draft]:
    logged_result, logged = np.log(np.abs(result)), np.log(np.abs(features))
    if (fit := robust_fit(logged_result, logged)) is None:
        return
    halves = [Constant(float(np.rint(2 * each) / 2)) for each in fit.coefficients]
    is_near_halves = np.abs(fit.coefficients - [each.value for each in halves]).max() < 0.05
    for leeway in LEEWAYS:
        exponents = halves if is_near_halves else snapped(logged_result, logged, fit, leeway)
        powers = [each.value for each in exponents]
        bare = np.prod(features**powers, axis=1)[fit.inliers]
        slope = bare @ result[fit.inliers] / (bare @ bare)
        error = np.std(result[fit.inliers] - slope * bare) / np.linalg.norm(bare)
        is_plain = all(abs(power) == 1 for term, power in zip(terms, powers, strict=True) if not term.name)
        is_plain &= all(0 < abs(each.value) <= HIGHEST_POWER and each.digits <= MOST_POWER_DIGITS for each in exponents)
        if not is_plain or not np.isfinite(slope + error):
            continue
        factor = simplest(slope, leeway.around(slope, error))
        above = [term**power for term, power in zip(terms, powers, strict=True) if power > 0]
        below = [term**-power for term, power in zip(terms, powers, strict=True) if power < 0]
        top = factor.times(reduce(mul, above)) if above else factor.alone()
        if factor.value:
            yield Draft(top / reduce(mul, below) if below else top, [*exponents, factor])
