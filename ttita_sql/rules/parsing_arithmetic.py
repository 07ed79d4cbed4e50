"""Reads the two sides of a declared comparison, with SQL's meaning for dates, timestamps and intervals."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import pyarrow as pa
from sqlglot import exp

from ..errors import TtitaError, require_name
from ..table.table import Table
from ..table.values import SECONDS_PER_DAY, TEXT, as_numbers, is_time
from .expressions import Expression, column, number
from .sample import holds_numbers

MOST_PARTS = 200
OPERATIONS: dict[type, str] = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/"}
INTERVAL_SECONDS = {"SECOND": 1, "MINUTE": 60, "HOUR": 3_600, "DAY": SECONDS_PER_DAY, "WEEK": 7 * SECONDS_PER_DAY}
# The unit of each operation's result. All but plain numbers are counted in seconds.
RESULT_UNITS = {
    **{("number", operation, "number"): "number" for operation in "+-*/"},
    **{("moment", operation, "interval"): "moment" for operation in "+-"},
    **{("interval", operation, "interval"): "interval" for operation in "+-"},
    **{("interval", operation, "number"): "interval" for operation in "*/"},
    ("interval", "+", "moment"): "moment",
    ("number", "*", "interval"): "interval",
    ("moment", "-", "moment"): "interval",
}


class Unsupported(Exception):
    """Valid SQL that is no rule."""


class Quantity(NamedTuple):
    expression: Expression
    unit: str  # 'number', 'interval' or 'moment'
    is_date: bool = False


class ArithmeticParser:
    def __init__(self, table: Table, kinds: Mapping[str, str]) -> None:
        self.table, self.kinds = table, kinds

    def column_name(self, node: exp.Column) -> str:
        return require_name("column", ".".join(part.name for part in node.parts), self.kinds)

    def holds_numbers(self, node: exp.Column) -> bool:
        return holds_numbers(self.table, self.kinds, self.column_name(node))

    def sides(self, left_node: exp.Expr, right_node: exp.Expr) -> tuple[Expression, Expression]:
        if sum(1 for node in (left_node, right_node) for _ in node.walk()) > MOST_PARTS:
            raise Unsupported(f"It has more than {MOST_PARTS} parts.")
        left, right = self._quantity(left_node), self._quantity(right_node)
        if left.unit != right.unit:
            raise TtitaError(f"It compares {_described(left)} with {_described(right)}. epoch(...) counts seconds.")
        if not (left.expression.columns or right.expression.columns):
            raise Unsupported("One of its comparisons names no column.")
        return left.expression, right.expression

    def _quantity(self, node: exp.Expr) -> Quantity:
        if isinstance(node, exp.Paren):
            return self._quantity(node.this)
        if isinstance(node, exp.Column):
            return self._column(node)
        if node.is_number:
            return Quantity(number(_constant(node)), "number")
        if node.is_string or (isinstance(node, exp.Cast) and node.this.is_string):
            return _moment(node.name)
        if isinstance(node, exp.Neg):
            return _combined(Quantity(number(-1), "number"), "*", self._quantity(node.this))
        if type(node) in OPERATIONS:
            return _combined(self._quantity(node.this), OPERATIONS[type(node)], self._quantity(node.expression))
        if isinstance(node, exp.Interval) and (seconds := INTERVAL_SECONDS.get(node.text("unit").upper().rstrip("S"))):
            count = (
                Quantity(number(_constant(node.this)), "number") if node.this.is_string else self._quantity(node.this)
            )
            return _combined(count, "*", Quantity(number(seconds), "interval"))
        if isinstance(node, exp.TimeToUnix):
            return Quantity(self._quantity(node.this).expression, "number")
        if isinstance(node, exp.Pow | exp.Ln | exp.Exp) and (inner := self._quantity(node.this)).unit == "number":
            if not isinstance(node, exp.Pow):
                return Quantity(Expression(node.key, [inner.expression]), "number")
            if node.expression.is_number and (exponent := _constant(node.expression)):
                return Quantity(inner.expression**exponent, "number")
        raise Unsupported(f"{node.sql('duckdb')!r} is not such arithmetic.")

    def _column(self, node: exp.Column) -> Quantity:
        name = self.column_name(node)
        if not self.holds_numbers(node):
            raise TtitaError(f"The column {name!r} holds no numbers or times. Compare it with a value by =, <> or IN.")
        arrow_type = self.table[name].type
        return Quantity(column(name), "moment" if is_time(arrow_type) else "number", pa.types.is_date(arrow_type))


def _combined(first: Quantity, operation: str, second: Quantity) -> Quantity:
    """As in SQL, a number added to a date counts days, and so does the difference of two dates."""
    day = number(SECONDS_PER_DAY)
    if operation == "+" and first.unit == "number" and second.is_date:
        first, second = second, first
    if first.is_date and operation in "+-" and second.unit == "number":
        return Quantity(Expression(operation, [first.expression, second.expression * day]), "moment", is_date=True)
    if first.is_date and operation == "-" and second.is_date:
        return Quantity((first.expression - second.expression) / day, "number")
    unit = RESULT_UNITS.get((first.unit, operation, second.unit))
    if unit is None:
        raise TtitaError(f"{operation} cannot join {_described(first)} and {_described(second)}. Write INTERVAL 3 DAY.")
    return Quantity(Expression(operation, [first.expression, second.expression]), unit)


def _described(quantity: Quantity) -> str:
    return {"number": "a number", "interval": "an interval", "moment": "a date or time"}[quantity.unit]


def _constant(node: exp.Expr) -> float:
    try:
        value = float(node.name if node.is_string else node.to_py())
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise Unsupported(f"{node.sql('duckdb')} is not a finite number.")
    return value


def _moment(text: str) -> Quantity:
    """A text without a zone is read as UTC, and one without a day as a time of day."""
    stamps = [text, f"1970-01-01 {text}"]
    for stamp, arrow_type in [(each, pa.timestamp("us", zone)) for each in stamps for zone in (None, "UTC")]:
        try:
            seconds = as_numbers(pa.array([stamp], TEXT).cast(arrow_type))[0]
        except pa.ArrowInvalid:
            continue
        return Quantity(number(seconds), "moment", is_date=":" not in text)
    raise TtitaError(f"{text!r} is not a number, a date such as '2024-12-31', or a time.")
