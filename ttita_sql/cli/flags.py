"""The commands' flags. Those of training and filling follow from the declarations in `options`."""

import inspect
import json
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

import typer

from ..errors import TtitaError
from ..options import Option, options_of

Flags = Mapping[str, Any]  # None for a flag that was not given
PYTHON_TYPES = {"flag": bool, "text": str, "whole": int, "number": float, "list": list[str], "struct": list[str]}


class Flag(NamedTuple):
    name: str
    spelling: str
    python_type: Any
    metavar: str | None
    help: str

    @classmethod
    def of(cls, option: Option) -> "Flag":
        shape, spelling, text = option.value_type.shape, option.flag, option.help
        if shape == "flag" and option.default:
            spelling = f"{spelling}/--no-{spelling.removeprefix('--')}"
        if shape in ("list", "struct"):
            text += " Repeatable."
        elif option.default not in (None, False):
            text += f" Default: {'on' if option.default is True else option.default}."
        return cls(option.name, spelling, PYTHON_TYPES[shape], option.metavar, text)

    def parameter(self) -> inspect.Parameter:
        declared = typer.Option(self.spelling, help=self.help, metavar=self.metavar, show_default=False)
        annotation = Annotated[self.python_type | None, declared]  # type: ignore[name-defined]
        return inspect.Parameter(self.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


# ttita_evaluate takes the options of training that do not concern storing the model.
TRAINING, FILLING = options_of("evaluate"), options_of("impute")
TRAINING_FLAGS = [Flag.of(option) for option in TRAINING]
FILLING_FLAGS = [Flag.of(option) for option in FILLING]
# fmt: off
FILE_FLAGS = [
    Flag("sheet", "--sheet", str, "NAME", "Workbooks: the sheet to read."),
    Flag("encoding", "--encoding", str, "NAME", "Any of Python's codecs, such as cp1252 or utf-16. Default: utf-8."),
    Flag("delimiter", "--delimiter", str, "CHARACTER", "CSV: what separates the fields. Default: detected."),
    Flag("quote", "--quote", str, "CHARACTER", "CSV: what encloses a field, or '' for nothing. Default: \"."),
    Flag("escape", "--escape", str, "CHARACTER", "CSV: what precedes a quote inside a field. Default: another quote."),
    Flag("skip", "--skip", int, "N", "The number of lines above the header."),
    Flag("header", "--header/--no-header", bool, None, "Whether a row names the columns."),
    Flag("na", "--na", list[str], "TEXT", "A text or number that means missing in every column, or '' for none. Repeatable."),
    Flag("decimal_comma", "--decimal-comma/--no-decimal-comma", bool, None, "Whether 1,500 is one and a half."),
    Flag("date_format", "--date-format", list[str], "FORMAT", "How dates are written, such as %d/%m/%Y. Repeatable."),
]
# fmt: on


def with_flags(*flags: Flag) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Shows Typer these flags in place of a command's `**flags`. The first declaration of a name counts."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        *own, _ = inspect.signature(command).parameters.values()
        parameters = {parameter.name: parameter for parameter in own}
        for flag in flags:
            parameters.setdefault(flag.name, flag.parameter())
        command.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
        command.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
        return command

    return decorate


def pairs(flag: str, items: list[str] | None) -> list[tuple[str, str]]:
    for item in items or []:
        if "=" not in item:
            raise TtitaError(f"{flag} takes NAME=VALUE, not {item!r}.")
    return [(name, value) for name, _, value in (item.rpartition("=") for item in items or [])]


def _value(option: Option, given: Any) -> Any:
    """A flag's value as SQL would give it."""
    if option.value_type.shape != "struct":
        return given or None if option.value_type.shape == "list" else given
    items, given_pairs = option.value_type.items, pairs(option.flag, given)
    if items is None:
        try:
            return {key: json.loads(value) for key, value in given_pairs}
        except json.JSONDecodeError as error:
            raise TtitaError(f"{option.flag} takes a number, true or false, not {error.doc!r}.") from None
    if items.shape == "list":
        return {name: [value for other, value in given_pairs if other == name] for name, _ in given_pairs}
    return dict(given_pairs)


def training_options(flags: Flags) -> dict[str, Any]:
    return {option.name: _value(option, flags.get(option.name)) for option in TRAINING}


def filling_options(flags: Flags) -> dict[str, Any]:
    """Without the model's name, which depends on the file."""
    return {option.name: _value(option, flags.get(option.name)) for option in FILLING if option.name != "model"}
