"""Parses and quotes SQL names and literals."""

from typing import Any

from sqlglot import Dialect, TokenType, exp
from sqlglot.errors import TokenError

from ..errors import TtitaError

DUCKDB = Dialect.get_or_raise("duckdb")


def quote(*parts: str) -> str:
    return ".".join(exp.to_identifier(part, quoted=True).sql(DUCKDB) for part in parts)


def literal(value: str) -> str:
    if "\0" in value:  # ends a query's text
        return "(" + " || chr(0) || ".join(map(literal, value.split("\0"))) + ")"
    return exp.Literal.string(value).sql(DUCKDB)


def name_parts(name: str) -> list[str]:
    """'s."My T"' is ['s', 'My T']. What is no dotted name, such as a path, stays whole."""
    try:
        tokens = DUCKDB.tokenize(name)
    except TokenError:
        return [name]
    parts, dots = tokens[::2], tokens[1::2]
    words = all(
        token.token_type == TokenType.IDENTIFIER or name[token.start : token.end + 1].isidentifier() for token in parts
    )
    if words and len(parts) == len(dots) + 1 <= 3 and all(token.token_type == TokenType.DOT for token in dots):
        return [
            token.text if token.token_type == TokenType.IDENTIFIER else name[token.start : token.end + 1]
            for token in parts
        ]
    return [name]


def model_name(arguments: dict[str, Any], database: str) -> str:
    """The model that a call means, by default its source's, in one spelling for all the ways to write it."""
    name = arguments.get("model", arguments.get("source"))
    if not isinstance(name, str) or not name.strip():
        raise TtitaError(f"A model's name must be a non-empty string, not {name!r}.")
    *place, table = (part.lower() for part in name_parts(name))
    if place[:1] == [database.lower()]:
        place = place[1:]
    return ".".join([*(part for part in place if part != "main"), table])
