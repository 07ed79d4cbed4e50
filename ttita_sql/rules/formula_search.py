"""Finds formulas: sums by a linear fit, and products, ratios and powers by a linear fit of logarithms."""

from collections.abc import Mapping
from functools import reduce
from operator import mul
from typing import NamedTuple

import numpy as np

from ..steps import Progress, Steps
from .constraints import Constraint
from .expressions import Expression, column, number
from .formula_fitting import FormulaFitter, Proposal
from .precision import Precision
from .readings import Readings
from .regression import SPARE_ROWS, Fit, are_far_out, pruned, stepwise, with_rare_terms
from .sample import Sample

# Limits on the work.
POOLED_ROWS = 2_000
ROWS_PER_FIT = 500
FEATURES_PER_FIT = 60
MOST_STEPS = 5_000  # on each of the two scales
STEPS_OF_DOUBLE_COST = 8  # a step with more terms behind it takes longer
MOST_PROPOSALS = 150

ROUGH_TOLERANCE = 1.5  # times the rounding of all terms, since the fit's coefficients are not exact yet
ROUGH_HOLDS = 0.8
LEAST_LIKENESS_TO_LOGARITHM = 0.8
MOST_EXPONENT_SHIFT = 0.6  # a fee that is added to a product pulls the fitted exponents below 1


class Features(NamedTuple):
    """Each array is [rows, features]. The values are standardized, and NaN for gaps and far outliers."""

    expressions: list[Expression]
    values: np.ndarray
    margins: np.ndarray  # how far rounding may have moved each value
    is_zero: np.ndarray
    spreads: np.ndarray  # [features], by which the values were divided

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, expressions: list[Expression], readings: Readings, logarithms: bool) -> "Features":
        values = np.stack([readings.value(each) for each in expressions], axis=1)
        ranges = [readings.range(each, each.columns) for each in expressions]
        margins = np.stack([(high - low) / 2 for low, high in ranges], axis=1) + np.spacing(np.abs(values))
        if logarithms:
            values, margins = np.log(np.abs(values)), margins / np.abs(values)
        values[~np.isfinite(values)] = np.nan
        values[are_far_out(values)] = np.nan
        known = np.ma.masked_invalid(values)
        centers, spreads = known.mean(axis=0).filled(np.nan), known.std(axis=0).filled(np.nan)
        return cls(expressions, (values - centers) / spreads, margins / spreads, values == 0, spreads)

    def part(self, rows: np.ndarray, places: np.ndarray) -> "Features":
        cells = np.ix_(rows, places)
        expressions = [self.expressions[place] for place in places]
        return Features(expressions, self.values[cells], self.margins[cells], self.is_zero[cells], self.spreads[places])


class FormulaSearch:
    def __init__(self, sample: Sample, precisions: Mapping[str, Precision]) -> None:
        self.sample, self.precisions = sample, precisions
        self.readings = Readings(sample.head(POOLED_ROWS), precisions)
        self.steps_left = MOST_STEPS
        self.products: dict[frozenset[str], Expression] = {}  # that some column roughly is, as terms for its sum

    def run(self) -> Steps[list[Constraint]]:
        sample = self.sample
        if len(sample.numeric) < 2 or not set(sample.numeric) & set(sample.targets):
            return []
        measures = [name for name in sample.numeric if name not in sample.times and sample.kinds[name] != "key"]
        proposals = yield from self._propose(measures, self._rates(measures), logarithms=True)
        self.steps_left = MOST_STEPS
        proposals += yield from self._propose(sample.numeric, self._extra_terms(measures), logarithms=False)

        fitter, formulas = FormulaFitter(sample, self.precisions), dict[frozenset[str], Constraint]()
        wanted = {each.identity: each for each in proposals if not each.columns.isdisjoint(sample.targets)}
        for proposal in sorted(wanted.values(), key=lambda each: (len(each.columns), not each.is_product))[
            :MOST_PROPOSALS
        ]:
            yield Progress("", 1.0)
            if proposal.columns not in formulas and (formula := fitter.fit(proposal)):
                formulas.setdefault(frozenset(formula.columns), formula)
        return list(formulas.values())

    def _rates(self, names: list[str]) -> list[Expression]:
        """Factors such as 1 - discount and 1 + tax / 100."""
        factors = []
        for name in names:
            numbers = self.readings.numbers(name)
            largest = np.abs(numbers[~np.isnan(numbers)]).max(initial=0)
            if largest <= 100 and (len(self.sample.counts[name]) > 2 or largest != 1):
                rate = column(name) if largest <= 1 else column(name) / number(100)
                factors += [number(1) - rate, number(1) + rate]
        return factors

    def _extra_terms(self, names: list[str]) -> list[Expression]:
        """Products, as in total = quantity * price + shipping, and logarithms that some column seems to be."""
        terms = list(self.products.values())
        positive = [name for name in names if self.precisions[name].least and len(self.sample.counts[name]) > 4]
        if positive:
            plain = Features.of([*map(column, names)], self.readings, logarithms=False)
            logged = Features.of([*map(column, positive)], self.readings, logarithms=True)
            likeness = _likeness(logged.values, plain.values)  # [positive, names]
            unlogged = _likeness(plain.values[:, [names.index(name) for name in positive]], plain.values)
            is_better = (likeness > np.maximum(unlogged, LEAST_LIKENESS_TO_LOGARITHM)).any(axis=1)
            terms += [Expression("ln", [column(positive[place])]) for place in np.flatnonzero(is_better)]
        return terms

    def _propose(self, names: list[str], extra_terms: list[Expression], logarithms: bool) -> Steps[list[Proposal]]:
        if len(names) < 2:
            return []
        features = Features.of([*map(column, names), *extra_terms], self.readings, logarithms)
        likeness = _likeness(features.values[:, : len(names)], features.values)  # [names, features]
        for place, term in enumerate(features.expressions):
            likeness[[names.index(name) for name in term.columns], place] = -1

        proposals = []
        # The columns most like another come first, in case the work runs out.
        for done, place in enumerate(np.argsort(-likeness.max(axis=1).round(6), kind="stable")):
            yield Progress("", (done / len(names) + (0 if logarithms else 1)) / 2)
            rows = np.flatnonzero(~np.isnan(features.values[:, place]))[:ROWS_PER_FIT]
            if self.steps_left <= 0 or len(rows) <= SPARE_ROWS + 2:
                continue
            likest = np.argsort(-likeness[place], kind="stable")[:FEATURES_PER_FIT]
            others = features.part(rows, np.sort(likest[likeness[place, likest] >= 0]))
            result = features.part(rows, np.array([place]))
            fits = stepwise(result.values[:, 0], others.values)
            self.steps_left -= len(fits) + len(fits) ** 2 // STEPS_OF_DOUBLE_COST
            if logarithms:
                self._note_products(result, others, fits)
            terms = _exact_terms(result, others, fits[-1])
            # Several factors of one column would imitate any curve.
            if terms and not (logarithms and len({term.columns[0] for term in terms}) < len(terms)):
                proposals.append(Proposal([column(names[place]), *terms], is_product=logarithms))
        return proposals

    def _note_products(self, result: Features, others: Features, fits: list[Fit]) -> None:
        for fit in fits[2:4]:
            exponents = fit.coefficients * result.spreads / others.spreads[fit.terms]
            if np.all(np.abs(exponents - 1) < MOST_EXPONENT_SHIFT):
                product = reduce(mul, [others.expressions[term] for term in sorted(fit.terms)])
                self.products.setdefault(frozenset(product.columns), product)


@np.errstate(all="ignore")
def _exact_terms(result: Features, others: Features, fit: Fit) -> list[Expression]:
    """The fit's terms, if its residuals are about as small as their rounding."""

    def is_within_rounding(fit: Fit) -> bool:
        margins = result.margins[:, 0] + others.margins[:, fit.terms] @ np.abs(fit.coefficients)
        is_close = np.abs(fit.residuals) <= ROUGH_TOLERANCE * margins + 1e-9
        return bool(np.mean(is_close[fit.inliers]) >= ROUGH_HOLDS)

    if np.std(fit.residuals[fit.inliers]) > 0.2 or not is_within_rounding(fit):
        return []
    values = result.values[:, 0]
    fit = pruned(
        values,
        others.values,
        with_rare_terms(values, others.values, others.is_zero, pruned(values, others.values, fit)),
    )
    return [others.expressions[term] for term in sorted(fit.terms)] if is_within_rounding(fit) else []


@np.errstate(all="ignore")
def _likeness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The size of the correlation of each column of one array with each of the other, in the rows that have both."""
    has_x, has_y = (~np.isnan(first)).astype(np.float64).T, (~np.isnan(second)).astype(np.float64)
    x, y = np.nan_to_num(first).T, np.nan_to_num(second)
    count, sum_x, sum_y = has_x @ has_y, x @ has_y, has_x @ y
    variances = (x**2 @ has_y - sum_x**2 / count) * (has_x @ y**2 - sum_y**2 / count)
    correlations = np.abs(x @ y - sum_x * sum_y / count) / np.sqrt(variances)
    return np.where(np.isfinite(correlations) & (count > SPARE_ROWS), correlations, 0)
