"""Writes a proposed formula with plain constants, and accepts it only if the rows keep it to their last digit."""

from collections.abc import Iterator, Mapping
from functools import reduce
from operator import mul
from typing import NamedTuple

import numpy as np

from .constraints import Clause, Comparison, Constraint
from .equation_study import studied
from .expressions import Expression, number
from .precision import Precision
from .readings import Readings, part_of_table
from .regression import SPARE_ROWS, Fit, least_squares, trimmed
from .sample import Sample
from .snapping import Constant, Leeway, simplest, snapped
from .sql_text import expression_text

FITTED_ROWS = 3_000
# How far a constant may be from its fit. The widest gives the plainest constants, and is tried first.
LEEWAYS = (Leeway(8.0, 1e-5), Leeway(8.0, 1e-14), Leeway(2.0, 1e-14), Leeway(0.2, 1e-14))
ORIENTATIONS = 3  # how many of a formula's columns are tried as its result

# Set by reading what was found in the tables of R's packages, and in random and shuffled tables.
LEAST_HOLDS = 0.95
LEAST_HOLDS_OF_ALL_ROUNDED = 0.98  # the rounding of every column leaves more room for a mere likeness
LEAST_HOLDS_OF_UNUSUAL = 0.9  # among the rows whose result is not the usual one, such as zero
MOST_ROUNDING = 0.1  # as a share of the result's usual distance from its median
MOST_ROUNDING_OF_FREE_FIT = 0.002
DISTINCT_ROWS_PER_CONSTANT = 4
SAME_HOLDS = 0.005  # a plainer formula wins unless it holds less often by this much


class Proposal(NamedTuple):
    terms: list[Expression]  # of a sum that is constant, or of a product of powers that is
    is_product: bool

    @property
    def columns(self) -> frozenset[str]:
        return frozenset(name for term in self.terms for name in term.columns)

    @property
    def identity(self) -> tuple[frozenset[str], bool]:
        return frozenset(expression_text(term, ()) for term in self.terms), self.is_product


class Draft(NamedTuple):
    right: Expression
    constants: list[Constant]  # coefficients or exponents, and then the intercept or factor


def with_least_rounding(left: Expression, right: Expression, readings: Readings) -> tuple[Comparison, np.ndarray]:
    """The equation with no rounding, the result's or every column's, whichever it needs, and the rows that keep it."""
    names = (left - right).columns
    result = [side.name for side in (left, right) if side.operation == "column"][:1]
    equations = [Comparison(left, "=", right, rounded) for rounded in ([], result, names)]
    kept = [equation.may_hold(readings) for equation in equations]
    enough = kept[-1].sum() - SAME_HOLDS * len(readings)
    if kept[1].sum() >= LEAST_HOLDS * len(readings) and kept[-1].sum() < LEAST_HOLDS_OF_ALL_ROUNDED * len(readings):
        enough = kept[1].sum() - SAME_HOLDS * len(readings)  # what more rounding would excuse is only some of the dirt
    return next((equation, rows) for equation, rows in zip(equations, kept, strict=True) if rows.sum() >= enough)


class FormulaFitter:
    def __init__(self, sample: Sample, precisions: Mapping[str, Precision]) -> None:
        self.sample, self.precisions = sample, precisions
        self.places = {name: place for place, name in enumerate(sample.kinds)}

    @np.errstate(all="ignore")
    def fit(self, proposal: Proposal) -> Constraint | None:
        names = sorted(proposal.columns, key=self.places.__getitem__)
        rows = np.flatnonzero(Readings(self.sample.table, self.precisions).are_known(names))[:FITTED_ROWS]
        readings = Readings(part_of_table(self.sample.table, names, rows), self.precisions)
        terms = sorted(proposal.terms, key=lambda term: (term.operation != "column", self.places[term.columns[0]]))
        values = np.stack([readings.value(term) for term in terms], axis=1)  # [rows, terms]

        options = []
        for result in self._likely_results(terms, values, terms.index(proposal.terms[0]), proposal.is_product):
            inputs = [place for place in range(len(terms)) if place != result]
            write = _products if proposal.is_product else _sums
            for draft in write(values[:, result], values[:, inputs], [terms[place] for place in inputs]):
                equation, kept = with_least_rounding(terms[result], draft.right, readings)
                if self._is_convincing(equation, draft, readings, kept):
                    options.append((kept.mean(), _complexity(equation, draft), equation))
                    if kept.all() and len(equation.rounded) <= 1:
                        break
        if not options:
            return None
        best_holds = max(holds for holds, _, _ in options)
        equation = min((each for each in options if each[0] >= best_holds - SAME_HOLDS), key=lambda each: each[1])[2]
        equation = studied(equation, readings)
        text = " = ".join(expression_text(side, self.sample.times) for side in (equation.left, equation.right))
        return Constraint("formula", equation.left.name, text, [Clause([equation])], support=0, kept=0)

    def _likely_results(
        self, terms: list[Expression], values: np.ndarray, proposed: int, is_product: bool
    ) -> list[int]:
        """A total is alone on its side of a sum. Otherwise a computed column usually stands after its inputs."""
        scaled = np.log(np.abs(values)) if is_product else values
        fit = _robust_fit(scaled[:, proposed], np.delete(scaled, proposed, axis=1))
        if fit is None:
            return []
        is_positive = np.insert(fit.coefficients, proposed, -1) > 0
        is_alone = np.where(is_positive, is_positive.sum(), (~is_positive).sum()) == 1
        counts = {name: sum(name in term.columns for term in terms) for term in terms for name in term.columns}
        plain = [place for place, term in enumerate(terms) if term.operation == "column" and counts[term.name] == 1]
        return sorted(plain, key=lambda place: (not is_alone[place], -place))[:ORIENTATIONS]

    def _is_convincing(self, equation: Comparison, draft: Draft, readings: Readings, kept: np.ndarray) -> bool:
        has_keys = any(self.sample.kinds[name] == "key" for name in equation.columns)
        least_holds = LEAST_HOLDS if len(equation.rounded) <= 1 else LEAST_HOLDS_OF_ALL_ROUNDED
        if kept.mean() < least_holds or (has_keys and (equation.rounded or not kept.all())):
            return False
        results = readings.value(equation.left)
        distances = np.abs(results - np.quantile(results, 0.5, method="lower"))
        unusual = distances > 0
        if unusual.sum() < SPARE_ROWS or kept[unusual].mean() < LEAST_HOLDS_OF_UNUSUAL:
            return False
        low, high = readings.range(equation.difference, equation.rounded)
        # With several free constants, a coarse fit is a good regression or the first terms of a curve's series.
        plain_digits = 0 if len(equation.rounded) > 1 else 2
        is_free = sum(constant.digits > plain_digits for constant in draft.constants[:-1]) > 1
        most_rounding = MOST_ROUNDING_OF_FREE_FIT if is_free else MOST_ROUNDING
        if not np.median((high - low)[unusual]) / 2 <= most_rounding * np.median(distances[unusual]):
            return False
        # Any few distinct rows lie on some plane, however often they are repeated.
        cells = np.stack([readings.numbers(name)[kept] for name in equation.columns], axis=1)
        fitted = sum(constant.digits > 0 for constant in draft.constants) + len(equation.rounded)
        return len(np.unique(cells, axis=0)) >= len(equation.columns) + DISTINCT_ROWS_PER_CONSTANT * fitted


def _complexity(equation: Comparison, draft: Draft) -> tuple[int, int, int]:
    negative = sum(constant.value < 0 for constant in draft.constants)
    return len(equation.rounded), negative, sum(constant.digits for constant in draft.constants)


def _robust_fit(result: np.ndarray, features: np.ndarray) -> Fit | None:
    cells = np.column_stack([result, features])
    is_finite = np.isfinite(cells).all(axis=1)
    if is_finite.sum() < features.shape[1] + SPARE_ROWS:
        return None
    result, features = np.where(is_finite, result, np.nan), np.where(is_finite[:, None], features, np.nan)
    low, high = np.quantile(cells[is_finite], [0.03, 0.97], axis=0)
    is_far = (high > low) & ((cells > 2 * high - low) | (cells < 2 * low - high))
    usual = is_finite & ~is_far.any(axis=1)
    rows = usual if usual.sum() >= features.shape[1] + SPARE_ROWS else is_finite
    fit = trimmed(result, features, least_squares(result, features, list(range(features.shape[1])), rows), rounds=8)
    return fit if np.isfinite(fit.coefficients).all() and np.isfinite(fit.errors).all() else None


def _sums(result: np.ndarray, features: np.ndarray, terms: list[Expression]) -> Iterator[Draft]:
    if (fit := _robust_fit(result, features)) is None:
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


def _products(result: np.ndarray, features: np.ndarray, terms: list[Expression]) -> Iterator[Draft]:
    logged_result, logged = np.log(np.abs(result)), np.log(np.abs(features))
    if (fit := _robust_fit(logged_result, logged)) is None:
        return
    halves = [Constant(float(np.rint(2 * each) / 2)) for each in fit.coefficients]
    is_near_halves = np.abs(fit.coefficients - [each.value for each in halves]).max() < 0.05
    for leeway in LEEWAYS:
        exponents = halves if is_near_halves else snapped(logged_result, logged, fit, leeway)
        powers = [each.value for each in exponents]
        products = np.prod(features**powers, axis=1)[fit.inliers]
        slope = products @ result[fit.inliers] / (products @ products)
        error = np.std(result[fit.inliers] - slope * products) / np.linalg.norm(products)
        is_plain = all(abs(power) == 1 for term, power in zip(terms, powers, strict=True) if not term.name)
        if 0 in powers or not is_plain or not np.isfinite(slope + error):
            continue
        factor = simplest(slope, leeway.around(slope, error))
        above = [term**power for term, power in zip(terms, powers, strict=True) if power > 0]
        below = [term**-power for term, power in zip(terms, powers, strict=True) if power < 0]
        top = factor.times(reduce(mul, above)) if above else factor.alone()
        if factor.value:
            yield Draft(top / reduce(mul, below) if below else top, [*exponents, factor])
