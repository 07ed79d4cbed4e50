"""Arithmetic over columns: its value, its range, and the solution of an equation for one column."""

import operator
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ..stored import Stored
from . import intervals
from .intervals import Interval


class Operation(NamedTuple):
    on_values: Callable[..., Any]
    on_ranges: Callable[..., Interval]


OPERATIONS = {
    "+": Operation(operator.add, intervals.add),
    "-": Operation(operator.sub, intervals.subtract),
    "*": Operation(operator.mul, intervals.multiply),
    "/": Operation(operator.truediv, intervals.divide),
    "pow": Operation(operator.pow, intervals.power),
    "ln": Operation(np.log, intervals.logarithm),
    "exp": Operation(np.exp, intervals.exponential),
}


class Expression(Stored, omit_defaults=True):
    operation: str  # 'column', 'number' or one of OPERATIONS
    operands: list["Expression"] = msgspec.field(default_factory=list)
    name: str = ""
    value: float = 0.0

    def __add__(self, other: "Expression") -> "Expression":
        return Expression("+", [self, other])

    def __sub__(self, other: "Expression") -> "Expression":
        return Expression("-", [self, other])

    def __mul__(self, other: "Expression") -> "Expression":
        return Expression("*", [self, other])

    def __truediv__(self, other: "Expression") -> "Expression":
        return Expression("/", [self, other])

    def __pow__(self, exponent: float) -> "Expression":
        return self if exponent == 1 else Expression("pow", [self, number(exponent)])

    @cached_property
    def columns(self) -> list[str]:
        if self.operation == "column":
            return [self.name]
        return list(dict.fromkeys(name for operand in self.operands for name in operand.columns))

    @cached_property
    def is_algebraic(self) -> bool:
        return self.operation not in ("ln", "exp") and all(operand.is_algebraic for operand in self.operands)

    @cached_property
    def has_root(self) -> bool:
        is_root = self.operation == "pow" and not self.operands[1].value.is_integer()
        return is_root or any(operand.has_root for operand in self.operands)

    def evaluate(self, read: Callable[[str], np.ndarray], constant: Callable[[float], Any] = np.float64) -> Any:
        if self.operation == "column":
            return read(self.name)
        if self.operation == "number":
            return constant(self.value)
        return OPERATIONS[self.operation].on_values(*(operand.evaluate(read, constant) for operand in self.operands))

    def range(self, read: Callable[[str], Interval], rows: int) -> Interval:
        if self.operation == "column":
            return read(self.name)
        if self.operation == "number":
            constant = np.full(rows, self.value)
            return Interval(constant, constant)
        return OPERATIONS[self.operation].on_ranges(*(operand.range(read, rows) for operand in self.operands))


def column(name: str) -> Expression:
    return Expression("column", name=name)


def number(value: float) -> Expression:
    return Expression("number", value=float(value))


def solve(left: Expression, right: Expression, name: str) -> Expression | None:
    """What the column equals where left = right, or None if the equation is too tangled to say."""
    if name not in left.columns:
        left, right = right, left
    if left.operation == "column" and name not in right.columns:
        return right
    places = [place for place, operand in enumerate(left.operands) if name in operand.columns]
    if len(places) == 1 and name not in right.columns:
        return solve(left.operands[places[0]], _undo(left, places[0], right), name)
    if left.operation == "/":
        return solve(left.operands[0], right * left.operands[1], name)
    line = _as_line(left - right, name)
    return None if line is None else (number(0) - line.offset) / line.slope


def _undo(outer: Expression, place: int, result: Expression) -> Expression:
    """What the operand in this place equals where outer = result."""
    if outer.operation in ("ln", "exp"):
        return Expression("exp" if outer.operation == "ln" else "ln", [result])
    other = outer.operands[1 - place]
    match outer.operation, place:
        case "+", _:
            return result - other
        case "*", _:
            return result / other
        case "-", 0:
            return result + other
        case "-", 1:
            return other - result
        case "/", 0:
            return result * other
        case "/", 1:
            return other / result
    return result ** (1 / other.value)


class Line(NamedTuple):
    slope: Expression
    offset: Expression


def _as_line(expression: Expression, name: str) -> Line | None:
    """The expression as slope * column + offset, for a column that occurs more than once."""
    if name not in expression.columns:
        return Line(number(0), expression)
    if expression.operation == "column":
        return Line(number(1), number(0))
    if expression.operation not in ("+", "-", "*", "/"):
        return None
    first, second = expression.operands
    a, b = _as_line(first, name), _as_line(second, name)
    if a is None or b is None:
        return None
    combine = OPERATIONS[expression.operation].on_values
    if expression.operation in ("+", "-"):
        return Line(combine(a.slope, b.slope), combine(a.offset, b.offset))
    if name not in second.columns:
        return Line(combine(a.slope, second), combine(a.offset, second))
    if expression.operation == "*" and name not in first.columns:
        return Line(first * b.slope, first * b.offset)
    return None
