"""Accepts a proposed formula only if the rows keep it to their last digit, and picks its plainest form."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from .constraints import Clause, Comparison, Constraint
from .equation_study import LEAST_HOLDS, studied, with_least_rounding
from .expressions import Expression
from .formula_drafts import Draft, products, robust_fit, sums
from .lookup_trial import MOST_ERRORS_BESIDE_CHANCE
from .precision import Precision
from .rare_terms import completed
from .readings import Readings, part_of_table
from .regression import SPARE_ROWS
from .sample import Sample
from .sql_text import expression_text

FITTED_ROWS = 3_000
ORIENTATIONS = 3  # how many of a formula's columns are tried as its result

# Set by reading what was found in the tables of R's packages, and in random and shuffled tables.
LEAST_HOLDS_OF_ALL_ROUNDED = 0.98  # the rounding of every column leaves more room for a mere likeness
LEAST_HOLDS_OF_UNUSUAL = 0.9  # among the rows whose result is not the usual one, such as zero
MOST_ROUNDING = 0.1  # as a share of the result's usual distance from its median
MOST_ROUNDING_OF_FREE_FIT = 0.002
DISTINCT_ROWS_PER_CONSTANT = 4
DISTINCT_ROWS_PER_FREE_CONSTANT = 20
SAME_HOLDS = 0.005  # a plainer formula wins unless it holds less often by this much


class Proposal(NamedTuple):
    terms: list[Expression]  # of a sum that is constant, or of a product of powers that is
    is_product: bool

    @property
    def columns(self) -> frozenset[str]:
        return frozenset(name for term in self.terms for name in term.columns)

    @property
    def identity(self) -> tuple[frozenset[str], bool]:
        return frozenset(expression_text(term, (), spell=repr) for term in self.terms), self.is_product


class Form(NamedTuple):
    """One convincing way to write a formula."""

    equation: Comparison
    holds: float
    is_exact: bool  # nearly every row keeps it without any rounding
    complexity: tuple[bool, int, int]


def _plainest(forms: list[Form]) -> Comparison:
    """An exact form beats one that holds more often, since that one only hides some dirt in its rounding."""
    rivals = [form for form in forms if form.is_exact]
    if not rivals:
        least_rounded = min(len(form.equation.rounded) for form in forms)
        rivals = [form for form in forms if len(form.equation.rounded) == least_rounded]
        best_holds = max(form.holds for form in rivals)
        rivals = [form for form in rivals if form.holds >= best_holds - SAME_HOLDS]
    return min(rivals, key=lambda form: form.complexity).equation


class FormulaFitter:
    def __init__(self, sample: Sample, precisions: Mapping[str, Precision]) -> None:
        self.sample, self.precisions = sample, precisions
        self.places = {name: place for place, name in enumerate(sample.kinds)}
        self.whole = Readings(sample.table, precisions)
        self.amounts = [name for name in sample.numeric if sample.kinds[name] == "number"]

    @np.errstate(all="ignore")
    def fit(self, proposal: Proposal) -> Constraint | None:
        readings = self._complete_rows(proposal.columns, FITTED_ROWS)
        if not (forms := list(self._forms(proposal, readings))):
            return None
        equation = completed(_plainest(forms), self.whole, self.amounts)
        equation = studied(equation, self._complete_rows(equation.columns, len(self.sample)))
        text = " = ".join(expression_text(side, self.sample.times) for side in (equation.left, equation.right))
        return Constraint("formula", equation.left.name, text, [Clause([equation])])

    def _complete_rows(self, names: Collection[str], most: int) -> Readings:
        rows = np.flatnonzero(self.whole.are_known(names))[:most]
        return Readings(part_of_table(self.sample.table, names, rows), self.precisions)

    def _forms(self, proposal: Proposal, readings: Readings) -> Iterator[Form]:
        terms = sorted(proposal.terms, key=lambda term: (term.operation != "column", self.places[term.columns[0]]))
        values = np.stack([readings.value(term) for term in terms], axis=1)  # [rows, terms]
        write = products if proposal.is_product else sums
        for result in _likely_results(terms, values, terms.index(proposal.terms[0]), proposal.is_product):
            inputs = [place for place in range(len(terms)) if place != result]
            for draft in write(values[:, result], values[:, inputs], [terms[place] for place in inputs]):
                unrounded = Comparison(terms[result], "=", draft.right)
                equation = with_least_rounding(unrounded, unrounded.columns, readings)
                kept = equation.may_hold(readings)
                if self._is_convincing(equation, draft, readings, kept):
                    is_exact = unrounded.may_hold(readings).mean() >= LEAST_HOLDS
                    yield Form(equation, kept.mean(), is_exact, self._complexity(equation, draft))
                    if is_exact:
                        break

    def _is_convincing(self, equation: Comparison, draft: Draft, readings: Readings, kept: np.ndarray) -> bool:
        is_all_rounded = len(equation.rounded) > 1
        if kept.mean() < (LEAST_HOLDS_OF_ALL_ROUNDED if is_all_rounded else LEAST_HOLDS):
            return False
        if any(self.sample.kinds[name] == "key" for name in equation.columns) and (equation.rounded or not kept.all()):
            return False

        results = readings.value(equation.left)
        distances = np.abs(results - np.quantile(results, 0.5, method="lower"))
        unusual = distances > 0
        if unusual.sum() < SPARE_ROWS or kept[unusual].mean() < LEAST_HOLDS_OF_UNUSUAL:
            return False
        # Two flags agree in half the rows by chance, so they are held to the standard of a lookup.
        is_flag = len(self.sample.counts[equation.left.name]) == 2
        if is_flag and np.sum(~kept) > MOST_ERRORS_BESIDE_CHANCE * unusual.sum():
            return False

        # With several free constants, a coarse fit is a good regression or the first terms of a curve's series.
        plain_digits = 0 if is_all_rounded else 2
        is_free = sum(constant.digits > plain_digits for constant in draft.constants[:-1]) > 1
        low, high = readings.range(equation.difference, equation.rounded)
        rounding = np.median((high - low)[unusual]) / 2 / np.median(distances[unusual])
        if not rounding <= (MOST_ROUNDING_OF_FREE_FIT if is_free else MOST_ROUNDING):
            return False

        # Any few distinct rows lie on some plane, however often they are repeated.
        cells = np.stack([readings.numbers(name)[kept] for name in equation.columns], axis=1)
        fitted = sum(constant.digits > 0 for constant in draft.constants) + len(equation.rounded)
        per_constant = DISTINCT_ROWS_PER_FREE_CONSTANT if is_free else DISTINCT_ROWS_PER_CONSTANT
        return len(np.unique(cells, axis=0)) >= len(equation.columns) + per_constant * fitted

    def _complexity(self, equation: Comparison, draft: Draft) -> tuple[bool, int, int]:
        """A column that is not rounded at all was computed, so it is the likeliest result."""
        has_rounded_result = self.precisions[equation.left.name].step > 0
        negative = sum(constant.value < 0 for constant in draft.constants)
        return has_rounded_result, negative, sum(constant.digits for constant in draft.constants)


def _likely_results(terms: list[Expression], values: np.ndarray, proposed: int, is_product: bool) -> list[int]:
    """A total is alone on its side of a sum. Otherwise a computed column usually stands after its inputs."""
    scaled = np.log(np.abs(values)) if is_product else values
    fit = robust_fit(scaled[:, proposed], np.delete(scaled, proposed, axis=1))
    if fit is None:
        return []
    is_positive = np.insert(fit.coefficients, proposed, -1) > 0
    is_alone = np.where(is_positive, is_positive.sum(), (~is_positive).sum()) == 1
    uses = Counter(name for term in terms for name in term.columns)
    plain = [place for place, term in enumerate(terms) if term.operation == "column" and uses[term.name] == 1]
    return sorted(plain, key=lambda place: (not is_alone[place], -place))[:ORIENTATIONS]
