"""Rules written as SQL, for people to read."""

from collections.abc import Callable, Collection

import pyarrow as pa

from ..table.values import as_text, is_number
from .constraints import Membership
from .expressions import Expression

PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2}


def name_text(name: str) -> str:
    """Quoted only where SQL needs it."""
    from sqlglot import exp  # slow to import, and many tables have no rule to write

    return exp.to_identifier(name).sql("duckdb")


def value_text(values: pa.Array) -> str:
    """The array's first value."""
    from sqlglot import exp

    text: str = as_text(values)[0].as_py()
    return (
        text if is_number(values.type) or pa.types.is_boolean(values.type) else exp.Literal.string(text).sql("duckdb")
    )


def membership_text(membership: Membership) -> str:
    """Of a membership with one value."""
    return f"{name_text(membership.column)} {'<>' if membership.negated else '='} {value_text(membership.values)}"


def lookup_text(target: str, by: list[str]) -> str:
    return f"{name_text(target)} = mode({name_text(target)}) OVER (PARTITION BY {', '.join(map(name_text, by))})"


def expression_text(expression: Expression, times: Collection[str], spell: Callable[[str], str] = name_text) -> str:
    """The columns in `times` are counted in seconds."""
    if expression.operation == "column":
        return f"epoch({spell(expression.name)})" if expression.name in times else spell(expression.name)
    if expression.operation == "number":
        return f"{expression.value:.15g}"
    texts = [expression_text(operand, times, spell) for operand in expression.operands]
    if expression.operation not in PRECEDENCE:
        return f"{expression.operation}({', '.join(texts)})"
    own = PRECEDENCE[expression.operation]
    first, second = (PRECEDENCE.get(operand.operation, 3) for operand in expression.operands)
    left = f"({texts[0]})" if first < own else texts[0]
    right = f"({texts[1]})" if second < own or (second == own and expression.operation in "-/") else texts[1]
    return f"{left} {expression.operation} {right}"
