"""Reads a declared rule. Its text is parsed and never run."""

import itertools
from collections.abc import Mapping

import pyarrow as pa
import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from ..errors import TtitaError
from ..table.table import Table
from ..table.values import TEXT, from_text, is_number
from .constraints import Clause, Comparison, Condition, Membership
from .parsing_arithmetic import ArithmeticParser, Unsupported

MOST_CHARACTERS = 2_000
MOST_CLAUSES = 32
SIGNS: dict[type, str] = {exp.EQ: "=", exp.GT: ">", exp.LT: ">", exp.GTE: ">=", exp.LTE: ">="}
OPPOSITES: dict[type, type] = {
    exp.EQ: exp.NEQ,
    exp.NEQ: exp.EQ,
    exp.GT: exp.LTE,
    exp.LTE: exp.GT,
    exp.LT: exp.GTE,
    exp.GTE: exp.LT,
}
SHAPE = "A rule is a comparison over + - * /, after an optional condition and OR, as in 'paid OR amount <= 0'."

Alternatives = list[Condition]  # of which at least one holds


class RuleParser:
    def __init__(self, text: str, table: Table, kinds: Mapping[str, str]) -> None:
        self.text, self.table = text, table
        self.arithmetic = ArithmeticParser(table, kinds)

    def clauses(self) -> list[Clause]:
        if len(self.text) > MOST_CHARACTERS:
            raise TtitaError(f"The rule {self.text[:60]!r}... is longer than {MOST_CHARACTERS} characters. Split it.")
        try:
            statements = sqlglot.parse(self.text, dialect="duckdb")
            if len(statements) != 1 or statements[0] is None:
                raise Unsupported("It is not one SQL expression.")
            return [Clause(conditions) for conditions in self._all_of(statements[0], negated=False)]
        except (SqlglotError, RecursionError):
            raise TtitaError(f"The rule {self.text!r} is not one SQL expression. {SHAPE}") from None
        except Unsupported as error:
            raise TtitaError(f"The rule {self.text!r} cannot be used. {error} {SHAPE}") from None
        except TtitaError as error:
            raise TtitaError(f"The rule {self.text!r} cannot be used. {error}") from None

    def _all_of(self, node: exp.Expr, negated: bool) -> list[Alternatives]:
        """The node, or its negation, as several lists of alternatives that all hold."""
        if isinstance(node, exp.Paren):
            return self._all_of(node.this, negated)
        if isinstance(node, exp.Not):
            return self._all_of(node.this, not negated)
        if isinstance(node, exp.Between) and not node.args.get("symmetric"):
            above, below = (exp.GTE, node.args["low"]), (exp.LTE, node.args["high"])
            sides = [comparison(this=node.this.copy(), expression=end.copy()) for comparison, end in (above, below)]
            return self._all_of(exp.and_(*sides), negated)
        if not isinstance(node, exp.And | exp.Or):
            return [self._alternatives(node, negated)]
        first, second = self._all_of(node.this, negated), self._all_of(node.expression, negated)
        if isinstance(node, exp.And) != negated:
            return first + second
        if len(first) * len(second) > MOST_CLAUSES:
            raise Unsupported(f"It has more than {MOST_CLAUSES} cases.")
        return [[*a, *b] for a, b in itertools.product(first, second)]

    def _alternatives(self, node: exp.Expr, negated: bool) -> Alternatives:
        if isinstance(node, exp.Column):
            return [self._membership(node, [exp.Boolean(this=not negated)], negated=False)]
        if isinstance(node, exp.In) and isinstance(node.this, exp.Column) and node.expressions:
            return [self._membership(node.this, node.expressions, negated)]
        if type(node) not in OPPOSITES:
            raise Unsupported(f"{node.sql('duckdb')!r} is not a comparison.")
        relation = OPPOSITES[type(node)] if negated else type(node)
        if relation in (exp.EQ, exp.NEQ):
            for name, value in itertools.permutations((node.this, node.expression)):
                if isinstance(name, exp.Column) and self._is_label(name, value, relation is exp.NEQ):
                    return [self._membership(name, [value], relation is exp.NEQ)]
        left, right = self.arithmetic.sides(node.this, node.expression)
        if relation is exp.NEQ:
            return [Comparison(left, ">", right), Comparison(right, ">", left)]
        if relation in (exp.LT, exp.LTE) or (relation is exp.EQ and right.name and not left.name):
            left, right = right, left
        return [Comparison(left, SIGNS[relation], right)]

    def _is_label(self, name: exp.Column, value: exp.Expr, is_excluded: bool) -> bool:
        if self.arithmetic.holds_numbers(name):
            return is_excluded and value.is_number
        return isinstance(value, exp.Literal | exp.Boolean)

    def _membership(self, node: exp.Column, values: list[exp.Expr], negated: bool) -> Membership:
        name = self.arithmetic.column_name(node)
        arrow_type = self.table[name].type
        texts = []
        for value in values:
            if isinstance(value, exp.Boolean) and (is_number(arrow_type) or pa.types.is_boolean(arrow_type)):
                texts.append("1" if value.this else "0")
            elif value.is_string or value.is_number:
                texts.append(value.name if value.is_string else value.sql())
            else:
                raise Unsupported(f"{value.sql('duckdb')!r} is not a value of the column {name!r}.")
        try:
            return Membership(name, from_text(pa.array(texts, TEXT), arrow_type), negated)
        except pa.ArrowException:
            raise TtitaError(f"The column {name!r} cannot hold {', '.join(map(repr, texts))}.") from None
