"""Every option of training and filling, declared once.

The macros' parameters, the command's flags and the scikit-learn estimator's parameters all follow from the two
classes here. Fields stand in the order of the SQL functions' positional parameters, so a new one goes last.
"""

import re
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, NamedTuple, Self, get_args

import msgspec
from msgspec import Meta, field

from ..errors import TtitaError, require_name, unknown
from .value_types import (
    CONDITIONS,
    COUNT,
    FLAG,
    NAME,
    NAMES,
    SECONDS,
    SHARE,
    TARGETS,
    TEXTS,
    VALUES,
    ValueType,
    one_of,
    struct_of,
    whole_number,
)

EFFORTS = ("fast", "normal", "best")
PRESETS = ("auto", "paper")
RETRAIN = ("changed", "grown", "always")
DEVICES = ("auto", "cpu", "cuda", "mps")

# The SQL functions that an option may belong to. `scalar` is the scalar form of ttita_impute.
TRAINING = ("train", "evaluate")
FILLING = ("impute", "materialize")
EVERY_FORM = (*FILLING, "scalar")


def about(value_type: ValueType, functions: tuple[str, ...], metavar: str | None, text: str, flag: str = "") -> Meta:
    """A field's declaration. Its flag on the command line is its name, unless `flag` gives another."""
    return Meta(
        description=text, extra={"value_type": value_type, "functions": functions, "metavar": metavar, "flag": flag}
    )


class Option(NamedTuple):
    """One option, for the doors that offer it."""

    name: str
    value_type: ValueType  # `.shape` says how a command line collects it, and `.choices` what it may be
    default: Any
    help: str
    flag: str
    metavar: str | None
    functions: tuple[str, ...]


class Options(msgspec.Struct, frozen=True, kw_only=True):
    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Checks options as they arrive from SQL, Python or a command line. NULL means the default."""
        declared = declarations(cls)
        values = {require_name("option", name, declared): value for name, value in given.items() if value is not None}
        return cls(**{name: declared[name].value_type.check(name, value) for name, value in values.items()})

    def changed(self) -> dict[str, Any]:
        """The options that are not at their defaults. A later release's new options leave this as it is."""
        values = msgspec.structs.asdict(self)
        return {
            name: values[name] for name, option in declarations(type(self)).items() if values[name] != option.default
        }


# Two lines an option read as a table, which the formatter would spread over six.
# fmt: off
class TrainOptions(Options, frozen=True, kw_only=True):
    target: Annotated[list[str] | None, about(
        TARGETS, TRAINING, "COLUMN", "A column to fill. By default, all that have gaps.")] = None
    model: Annotated[str | None, about(
        NAME, ("train",), "NAME", "The name to store the model under. By default, the source's.")] = None
    features: Annotated[list[str] | None, about(
        NAMES, TRAINING, "COLUMN", "An input column. By default, all.", "--feature")] = None
    exclude: Annotated[list[str] | None, about(
        NAMES, TRAINING, "COLUMN", "A column to leave out.")] = None
    kinds: Annotated[dict[str, str], about(
        struct_of(NAME, "{zip: 'category'}"), (*TRAINING, "missing"), "COLUMN=KIND",
        "A column's kind, in place of the inferred one.", "--kind")] = field(default_factory=dict)
    missing_values: Annotated[dict[str, list[str]], about(
        struct_of(VALUES, "{hours: [999, -1]}"), (*TRAINING, "missing"), "COLUMN=CODE",
        "A code that means missing in one column.", "--missing-value")] = field(default_factory=dict)
    entity: Annotated[str | None, about(
        NAME, TRAINING, "COLUMN", "The column that tells a panel's series apart.")] = None
    period: Annotated[str | None, about(
        NAME, TRAINING, "COLUMN", "The column that orders a series or a panel.")] = None
    effort: Annotated[str, about(
        one_of(EFFORTS), TRAINING, "EFFORT", "How much computing to spend: fast, normal or best.")] = "normal"
    preset: Annotated[str, about(
        one_of(PRESETS), TRAINING, "PRESET", "auto, or paper for the published model.")] = "auto"
    options: Annotated[dict[str, Any], about(
        struct_of(None, "{epochs: 5}"), TRAINING, "KEY=VALUE", "One hyperparameter.", "--option")
    ] = field(default_factory=dict)
    max_seconds: Annotated[float | None, about(
        SECONDS, TRAINING, "SECONDS", "Stop training after about this long.")] = None
    seed: Annotated[int, about(
        whole_number(0, 2**63 - 1), TRAINING, "N", "The seed of all random choices.")] = 0
    device: Annotated[str, about(
        NAME, TRAINING, "DEVICE", "Where networks run: auto, cpu, cuda or mps.")] = "auto"
    retrain: Annotated[str, about(
        one_of(RETRAIN), ("train",), "WHEN", "When to replace the newest version: changed, grown or always.")
    ] = "changed"
    prune: Annotated[bool, about(
        FLAG, ("train",), None, "Drop the versions that nothing uses.")] = False
    rules: Annotated[list[str], about(
        TEXTS, TRAINING, "SQL", "A rule that every row keeps, such as 'total = quantity * price'.", "--rule")
    ] = field(default_factory=list)
    language_model: Annotated[str, about(
        NAME, TRAINING, "NAME", "A pretrained model for text: auto, none, a hub name or a folder.")] = "auto"

    def __post_init__(self) -> None:
        from ..table.kinds import KINDS  # not at the top, since connecting needs only the options' names

        if self.entity is not None and self.period is None:
            raise TtitaError("The option entity needs period too, the column that orders each entity's rows.")
        kinds = {column: require_name("kind", kind, KINDS) for column, kind in self.kinds.items()}
        msgspec.structs.force_setattr(self, "kinds", kinds)
        msgspec.structs.force_setattr(self, "device", _device_name(self.device))


class FillOptions(Options, frozen=True, kw_only=True):
    target: Annotated[list[str] | None, about(
        TARGETS, (*FILLING, "importance"), "COLUMN", "A column to fill. By default, all of the model's.")] = None
    model: Annotated[str | None, about(
        NAME, (*FILLING, "importance"), "NAME", "The stored model to apply. By default, the source's.")] = None
    version: Annotated[int | None, about(
        COUNT, (*EVERY_FORM, "importance"), "N", "The model's version. By default, the newest.")] = None
    details: Annotated[bool, about(
        FLAG, FILLING, None, "Add columns that flag each fill, with its method and confidence.")] = False
    min_confidence: Annotated[float, about(
        SHARE, EVERY_FORM, "0..1", "Leave less confident cells missing.")] = 0.0
    fill_where: Annotated[str | dict[str, str] | None, about(
        CONDITIONS, FILLING, "SQL", "Fill only the rows where this SQL condition holds.")] = None
    effort: Annotated[str, about(
        one_of(EFFORTS), EVERY_FORM, "EFFORT", "How much computing to spend: fast, normal or best.")] = "normal"
    seed: Annotated[int, about(
        whole_number(0, 2**63 - 1), EVERY_FORM, "N", "The seed of all random choices.")] = 0
    device: Annotated[str, about(
        NAME, (*EVERY_FORM, "importance"), "DEVICE", "Where networks run: auto, cpu, cuda or mps.")] = "auto"
    draws: Annotated[int | None, about(
        whole_number(1, 10_000), ("impute",), "M", "Give this many completed copies, sampled from the model.")] = None
    periods: Annotated[list[str] | None, about(
        VALUES, ("impute",), "PERIOD", "A period that every series should have a row for.", "--add-period")] = None
    view_name: Annotated[str | None, about(
        NAME, ("materialize",), "NAME", "The view's name. By default, the source's followed by _imputed.")] = None
    rounded: Annotated[bool, about(
        FLAG, EVERY_FORM, None, "Keep fills on the column's own grid, rather than give expected values.")] = True

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "device", _device_name(self.device))

    @property
    def needs_confidence(self) -> bool:
        return self.details or self.min_confidence > 0
# fmt: on


def _device_name(given: str) -> str:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:[0-9]+)?", given.lower()):
        raise unknown("device", given, DEVICES)
    return given.lower()


@cache
def declarations(options: type[Options]) -> dict[str, Option]:
    declared = {}
    for each in msgspec.structs.fields(options):
        _, meta = get_args(each.type)
        default = each.default_factory() if each.default is msgspec.NODEFAULT else each.default
        facts = meta.extra | {"flag": meta.extra["flag"] or "--" + each.name.replace("_", "-")}
        declared[each.name] = Option(name=each.name, default=default, help=meta.description, **facts)
    return declared


def options_of(function: str) -> list[Option]:
    """The options of one SQL function, named without `ttita_`, in the order of its parameters."""
    declared = [*declarations(TrainOptions).values(), *declarations(FillOptions).values()]
    return [option for option in declared if function in option.functions]
