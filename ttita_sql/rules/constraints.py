"""Formulas and bounds, whether found or declared: conditions of which at least one holds in every row."""

from functools import cached_property

import msgspec
import numpy as np
import pyarrow as pa

from ..stored import Stored
from .expressions import Expression, number, solve
from .fingerprints import UNKNOWN, fingerprints
from .intervals import Interval
from .readings import Readings, rounding_of

DECIMAL_NOISE = 1e-60  # what is left of a third times three in exact arithmetic


class Comparison(Stored, tag="comparison"):
    left: Expression
    sign: str  # '=', '>=' or '>'
    right: Expression
    # The rest is for equations. First, the columns by whose rounding it may be off.
    rounded: list[str] = msgspec.field(default_factory=list)
    # Its columns in the order in which to estimate them, and those that cannot make up just any remainder.
    order: list[str] = msgspec.field(default_factory=list)
    strict: list[str] = msgspec.field(default_factory=list)
    # If some rows break it, the range outside which a column's solution shows that another cell is wrong.
    plausible: dict[str, tuple[float, float]] = msgspec.field(default_factory=dict)

    @cached_property
    def difference(self) -> Expression:
        return self.left - self.right

    @property
    def columns(self) -> list[str]:
        return self.difference.columns

    @cached_property
    def solutions(self) -> dict[str, Expression]:
        """For each column that can be solved for, the value at which both sides are equal."""
        solved = {name: solve(self.left, self.right, name) for name in self.columns}
        return {name: solution for name, solution in solved.items() if solution is not None}

    def solution(self, name: str, readings: Readings) -> Expression | None:
        """A root is no solution for a column that can be negative, since it loses the sign."""
        solution = self.solutions.get(name)
        return None if solution is None or (solution.has_root and readings.precisions[name].least is None) else solution

    @np.errstate(all="ignore")
    def may_hold(self, readings: Readings) -> np.ndarray:
        """Where every cell is known, this is whether it holds."""
        low, high = readings.range(self.difference, None if self.sign == ">" else self.rounded)
        if len(rows := np.flatnonzero(readings.are_beyond_float(self.difference))):
            exact = readings.exact_value(self.difference, rows).astype(np.float64)
            rough = readings.value(self.difference)[rows]
            noise = 0.0 if self.sign == ">" else DECIMAL_NOISE
            low[rows], high[rows] = exact + (low[rows] - rough) - noise, exact + (high[rows] - rough) + noise
        if self.sign == ">":
            return high > 0
        return (high >= 0) & (low <= 0) if self.sign == "=" else high >= 0

    def is_plausible(self, name: str, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        least, greatest = self.plausible.get(name, (-np.inf, np.inf))
        return (high >= least) & (low <= greatest)

    def range_of(self, name: str, readings: Readings) -> Interval:
        """Where the column must lie for the comparison to hold."""
        if (solution := self.solution(name, readings)) is None:
            return Interval.free(len(readings))
        precision = readings.precisions[name]
        if self.sign == "=":
            low, high = readings.range(solution, self.rounded)
            margin = precision.step * rounding_of(name, self.rounded)
            is_plausible = self.is_plausible(name, low, high)
            return Interval(
                np.where(is_plausible, low - margin, -np.inf), np.where(is_plausible, high + margin, np.inf)
            )
        low, high = readings.range(solution, None)
        if self.sign == ">":
            low, high = _just_above(low, precision.step), -_just_above(-high, precision.step)
        slope = readings.range(_slope_sign(self.difference, name), None)
        return Interval(np.where(slope.low > 0, low, -np.inf), np.where(slope.high < 0, high, np.inf))


def _just_above(numbers: np.ndarray, step: float) -> np.ndarray:
    if not step:
        return np.where(np.isfinite(numbers), np.nextafter(numbers, np.inf), numbers)
    return (np.floor(np.round(numbers / step, 3)) + 1) * step


def _slope_sign(expression: Expression, name: str) -> Expression:
    """The derivative by the column, whose sign tells a lower bound from an upper one."""
    if name not in expression.columns:
        return number(0)
    if expression.operation == "column":
        return number(1)
    first, second = expression.operands[0], expression.operands[-1]
    first_slope, second_slope = _slope_sign(first, name), _slope_sign(second, name)
    match expression.operation:
        case "+":
            return first_slope + second_slope
        case "-":
            return first_slope - second_slope
        case "*":
            return first_slope * second + first * second_slope
        case "/":
            return first_slope / second - first * second_slope / second**2
        case "pow":
            return first_slope * second * first ** (second.value - 1)
        case "ln":
            return first_slope / first
    return first_slope * expression


class Membership(Stored, tag="membership"):
    """A column holds one of some values or, if negated, none of them."""

    column: str
    values: pa.Array
    negated: bool = False

    @property
    def columns(self) -> list[str]:
        return [self.column]

    @cached_property
    def prints(self) -> np.ndarray:
        return fingerprints(self.values)

    def admits(self, values: pa.Array) -> np.ndarray:
        """NULL is admitted, since it may be anything."""
        prints = fingerprints(values)
        return (np.isin(prints, self.prints) != self.negated) | (prints == UNKNOWN)

    def may_hold(self, readings: Readings) -> np.ndarray:
        return self.admits(readings.table[self.column])


Condition = Comparison | Membership


class Clause(Stored):
    """At least one of the conditions holds, so each must hold wherever the others cannot."""

    conditions: list[Condition]

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for condition in self.conditions for name in condition.columns))

    def may_hold(self, readings: Readings) -> np.ndarray:
        return np.any([condition.may_hold(readings) for condition in self.conditions], axis=0)

    def binds(self, condition: Condition, readings: Readings) -> np.ndarray:
        """The rows in which no other condition can hold."""
        binding = np.ones(len(readings), bool)
        for other in self.conditions:
            if other is not condition:
                binding &= ~other.may_hold(readings)
        return binding


class Constraint(Stored):
    """A rule of the kind 'formula' or 'bound'. All its clauses hold."""

    kind: str
    target: str  # the column that the rule is listed under
    text: str
    clauses: list[Clause]
    support: int = 0  # the known rows that test it
    kept: int = 0  # those of them that keep it
    declared: bool = False

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for clause in self.clauses for name in clause.columns))

    def counted(self, readings: Readings) -> "Constraint":
        """With the support of these rows. A row that the rule's condition excuses does not test it."""
        tested, broken = np.zeros((2, len(readings)), bool)
        for clause in self.clauses:
            rows = readings.are_known(clause.columns) & clause.binds(clause.conditions[-1], readings)
            tested |= rows
            broken |= rows & ~clause.conditions[-1].may_hold(readings)
        return msgspec.structs.replace(self, support=int(tested.sum()), kept=int(np.sum(tested & ~broken)))

    @property
    def confidence(self) -> float:
        """The chance that the next row keeps it. A found rule is charged half an exception that was not yet seen."""
        return (self.kept + (1.0 if self.declared else 0.5)) / (self.support + 1)
