"""The options of training and filling, checked once, as they arrive from SQL or a command line."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

from .errors import TtitaError, require_name, unknown
from .table.kinds import KINDS

EFFORTS = ("fast", "normal", "best")
PRESETS = ("auto", "paper")
Check = Callable[[str, Any], Any]


def wrong(option: str, expected: str, value: Any) -> TtitaError:
    return TtitaError(f"The option {option} must be {expected}, not {value!r}.")


def text(option: str, value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise wrong(option, "a non-empty string", value)
    return value


def flag(option: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise wrong(option, "true or false", value)
    return value


def name_list(option: str, value: Any) -> list[str]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise wrong(option, "a column name or a list of them", value)
    return list(names)


def target_list(option: str, value: Any) -> list[str]:
    if not (names := name_list(option, value)):
        raise wrong(option, "at least one column", value)
    return names


def value_list(option: str, value: Any) -> list[str]:
    values = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(item, dict | list) for item in values):
        raise wrong(option, "a list of values", value)
    return [str(item).lower() if isinstance(item, bool) else str(item) for item in values if item is not None]


def one_of(choices: Sequence[str]) -> Check:
    return lambda option, value: require_name(option, text(option, value), choices)


def number(low: float, high: float = math.inf, whole: bool = False) -> Check:
    def check(option: str, value: Any) -> float:
        numeric = isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
        if not (numeric and low <= value <= high and (not whole or value == int(value))):
            bounds = f"from {low:g} to {high:g}" if high < math.inf else f"of at least {low:g}"
            raise wrong(option, f"a {'whole ' * whole}number {bounds}", value)
        return int(value) if whole else float(value)

    return check


def struct_of(check: Check, example: str) -> Check:
    def check_struct(option: str, value: Any) -> dict[str, Any]:
        if not isinstance(value, Mapping):
            raise wrong(option, f"a struct such as {example}", value)
        return {key: check(option, item) for key, item in value.items()}

    return check_struct


def device_name(option: str, value: Any) -> str:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:[0-9]+)?", name := text(option, value).lower()):
        raise unknown("device", value, ["auto", "cpu", "cuda", "mps"])
    return name


def conditions(option: str, value: Any) -> str | dict[str, str]:
    return value if isinstance(value, str) else struct_of(text, "{price: 'sold'}")(option, value)


def option(check: Check, default: Any = None) -> Any:
    return field(
        default_factory=lambda: dict(default) if isinstance(default, dict) else default, metadata={"check": check}
    )


@dataclass(frozen=True)
class Options:
    target: list[str] | None = option(target_list)
    effort: str = option(one_of(EFFORTS), "normal")
    seed: int = option(number(0, 2**63 - 1, whole=True), 0)
    device: str = option(device_name, "auto")

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """NULL means the default."""
        checks = {each.name: each.metadata["check"] for each in fields(cls)}
        return cls(
            **{
                name: checks[require_name("option", name, checks)](name, v)
                for name, v in given.items()
                if v is not None
            }
        )


@dataclass(frozen=True)
class TrainOptions(Options):
    features: list[str] | None = option(name_list)
    exclude: list[str] | None = option(name_list)
    kinds: dict[str, str] = option(struct_of(lambda _, kind: one_of(KINDS)("kind", kind), "{zip: 'category'}"), {})
    missing_values: dict[str, list[str]] = option(struct_of(value_list, "{hours: [999, -1]}"), {})
    entity: str | None = option(text)
    period: str | None = option(text)
    preset: str = option(one_of(PRESETS), "auto")
    options: dict[str, Any] = option(struct_of(lambda _, value: value, "{epochs: 5}"), {})
    max_seconds: float | None = option(number(0))

    def __post_init__(self) -> None:
        if (self.entity is None) != (self.period is None):
            raise TtitaError("A panel needs both entity and period.")


@dataclass(frozen=True)
class FillOptions(Options):
    version: int | None = option(number(1, whole=True))
    details: bool = option(flag, False)
    min_confidence: float = option(number(0, 1), 0.0)
    fill_where: str | dict[str, str] | None = option(conditions)
    draws: int | None = option(number(1, 10_000, whole=True))
    periods: list[str] | None = option(value_list)

    @property
    def needs_confidence(self) -> bool:
        return self.details or self.min_confidence > 0
