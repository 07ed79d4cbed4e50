"""The values that options take. msgspec checks them, and a refusal says in words what was expected."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from ..errors import TtitaError, require_name

Shape = Literal["flag", "text", "whole", "number", "list", "struct"]
NonEmpty = Annotated[str, Meta(min_length=1)]


@dataclass(frozen=True)
class ValueType:
    shape: Shape
    annotation: Any
    expected: str  # ends the sentence "The option must be ..."
    widen: Callable[[Any], Any] = lambda value: value  # turns the other ways to write a value into the annotated one
    choices: Sequence[str] = ()
    items: "ValueType | None" = None  # of a struct

    def check(self, option: str, value: Any) -> Any:
        try:
            checked = msgspec.convert(self.widen(value), self.annotation)
        except msgspec.ValidationError:
            raise TtitaError(f"The option {option} must be {self.expected}, not {value!r}.") from None
        if self.items and isinstance(checked, Mapping):
            return {key: self.items.check(option, item) for key, item in checked.items()}
        return require_name(option, checked, self.choices) if self.choices else checked


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _as_texts(value: Any) -> list[Any]:
    """Values as SQL writes them, to be cast to their column's type. Nested ones stay, and so are refused."""
    items = [str(item).lower() if isinstance(item, bool) else item for item in _as_list(value) if item is not None]
    return [item if isinstance(item, dict | list) else str(item) for item in items]


def _as_whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _range(low: float, high: float | None) -> str:
    return f"of at least {low:g}" if high is None else f"from {low:g} to {high:g}"


def whole_number(low: int, high: int | None = None) -> ValueType:
    annotation = Annotated[int, Meta(ge=low, le=high)]
    return ValueType("whole", annotation, f"a whole number {_range(low, high)}", _as_whole)


def real_number(low: float, high: float | None = None) -> ValueType:
    annotation = Annotated[float, Meta(ge=low, le=sys.float_info.max if high is None else high)]
    return ValueType("number", annotation, f"a number {_range(low, high)}")


def one_of(choices: Sequence[str]) -> ValueType:
    return ValueType("text", NonEmpty, f"one of {', '.join(map(repr, choices))}", choices=choices)


def struct_of(items: ValueType | None, example: str) -> ValueType:
    return ValueType("struct", dict[str, Any], f"a struct such as {example}", items=items)


FLAG = ValueType("flag", bool, "true or false")
NAME = ValueType("text", NonEmpty, "a non-empty string")
NAMES = ValueType("list", list[str], "a column name or a list of them", _as_list)
TARGETS = ValueType(
    "list", Annotated[list[str], Meta(min_length=1)], "a column name or a list of at least one", _as_list
)
TEXTS = ValueType("list", list[NonEmpty], "a string or a list of them", _as_list)
VALUES = ValueType("list", list[str], "a list of values", _as_texts)
CONDITIONS = ValueType("text", str | dict[str, NonEmpty], "a condition, or a struct such as {price: 'sold'}")
COUNT = whole_number(1)
SECONDS = real_number(0)
SHARE = real_number(0, 1)
