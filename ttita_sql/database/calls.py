"""Writes calls of the public functions, for the doors that drive them from Python."""

from collections.abc import Mapping
from typing import Any

from .names import literal, quote


def constant(value: Any) -> str:
    if isinstance(value, str):
        return literal(value)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{literal(key)}: {constant(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple | range):
        return "[" + ", ".join(map(constant, value)) + "]"
    return repr(value) if isinstance(value, int | float) else literal(str(value))


def call(function: str, source: str, options: Mapping[str, Any]) -> str:
    """Options that are None or empty are left to their defaults."""
    given = {name: value for name, value in options.items() if value is not None and value not in ([], {})}
    return f"{function}({literal(source)}{''.join(f', {quote(name)} := {constant(value)}' for name, value in given.items())})"
