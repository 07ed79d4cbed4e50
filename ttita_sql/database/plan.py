"""What one imputing call is to do, settled when its query is bound."""

import json
from functools import cached_property
from typing import TYPE_CHECKING, Any

import duckdb
import msgspec

from ..errors import TtitaError, require_name
from ..options import FillOptions
from .history import History
from .names import literal
from .registry import Registry
from .sessions import Call

if TYPE_CHECKING:
    from ..imputer.filling import Part


class Target(msgspec.Struct):
    name: str
    kind: str
    model_id: str
    missing_values: list[str]
    condition: str | None  # its fill_where, in brackets
    is_constant: bool
    zone: str  # the offset that a TIMETZ column's values have, which Arrow does not carry

    @property
    def has_interval(self) -> bool:
        return self.kind in ("number", "time")

    @property
    def details(self) -> list[str]:
        """The facts about a fill that the option details adds as columns."""
        return ["confidence", *(["low", "high"] if self.has_interval else []), "method"]

    def is_gap(self, cell: str) -> str:
        return is_gap(cell, self.missing_values)

    @property
    def is_wanted(self) -> str:
        return "true" if self.condition is None else f"coalesce({self.condition}::BOOLEAN, false)"


class SeriesIndex(msgspec.Struct, frozen=True):
    entity: str | None
    period: str
    declared: bool


class Plan(msgspec.Struct, dict=True):
    call: Call
    model: str
    targets: list[Target]
    columns: list[str]  # all that the models read
    missing_values: dict[str, list[str]]
    series: SeriesIndex | None
    lookups: list[list[str]]  # each a column, and then the columns whose values determine it
    once_complete: list[str]  # columns that are no targets only because they had no gaps in training
    may_download: bool  # a language model's base
    guard: str  # SQL that fails if the source is not the table whose model this is

    @classmethod
    def make(cls, call: Call) -> "Plan":
        options, history = FillOptions.parse(call.options()), History.find(call)
        parts = history.resolve(options.version, options.target)
        names = [name for _, names in parts for name in names]
        summaries, conditions = [version.summary for version, _ in parts], _conditions(options.fill_where, names)
        targets = [
            Target(
                name,
                row["kind"],
                version.id,
                version.summary["missing_values"].get(name, []),
                conditions.get(name),
                "constant" in version.predictors(name),
                version.summary.get("zones", {}).get(name, ""),
            )
            for version, own_names in parts
            for row in version.summary["targets"]
            if (name := row["target"]) in own_names
        ]
        series = _common_series(summaries, history.name)
        if options.periods is not None and not series:
            raise TtitaError(
                f"The option periods needs a panel or a series, and model {history.name!r} has none. "
                "Train it with the option period."
            )
        lookups = [lookup for each in summaries for lookup in each.get("lookups", [])]
        columns = list({column.lower(): column for each in summaries for column in each["reads"]}.values())
        complete = [] if options.target else summaries[-1].get("complete", [])
        return cls(
            call,
            history.name,
            targets,
            columns=columns,
            missing_values={name: codes for each in summaries for name, codes in each["missing_values"].items()},
            series=series,
            lookups=list({tuple(each): each for each in lookups}.values()) if call.has_whole_source else [],
            once_complete=[name for name in complete if name in columns and name not in names],
            may_download=call.may_download(),
            guard=history.source.guard(history.origin, names[0]) if history.source and history.origin else "true",
        )

    @cached_property
    def options(self) -> FillOptions:
        return FillOptions.parse(self.call.options())

    @property
    def has_conditions(self) -> bool:
        return any(target.condition for target in self.targets)

    @property
    def wanted(self) -> str:
        """SQL for whether a row's gap is to be filled, as a list by target. It is NULL where all always are."""
        return f"[{', '.join(target.is_wanted for target in self.targets)}]" if self.has_conditions else "NULL::BOOLEAN"

    @property
    def model_ids(self) -> list[str]:
        return list(dict.fromkeys(target.model_id for target in self.targets))

    def column_types(self) -> dict[str, str]:
        """The SQL types that the columns had in training. Where versions differ, the newest decides."""
        versions = [each for each in Registry(self.call).versions(self.model) if each.id in self.model_ids]
        return {name: sql_type for each in versions for name, sql_type in json.loads(each.summary["setup"])[1].items()}

    def parts(self) -> list["Part"]:
        from ..imputer.filling import Part

        registry = Registry(self.call)
        return [
            Part(registry.load(each), [t.name for t in self.targets if t.model_id == each]) for each in self.model_ids
        ]

    def pack(self) -> str:
        """All that filling needs. The rest only shapes the query."""
        return msgspec.json.encode(msgspec.structs.replace(self, guard="")).decode()

    @classmethod
    def unpack(cls, packed: str) -> "Plan":
        return msgspec.json.decode(packed, type=cls)


def is_gap(cell: str, missing_values: list[str]) -> str:
    """SQL that is true of every missing cell. Python has the last word on the few others that it lets through."""
    is_nan = f"CASE WHEN typeof({cell}) IN ('FLOAT', 'DOUBLE') THEN isnan(try_cast({cell} AS DOUBLE)) END"
    is_code = [f"{cell} = try(cast_to_type({literal(code)}, {cell}))" for code in missing_values]
    return f"coalesce({' OR '.join([f'{cell} IS NULL', is_nan, *is_code])}, false)"


def _common_series(summaries: list[dict[str, Any]], model: str) -> SeriesIndex | None:
    """The series whose entities must reach these versions whole."""
    indexes = [SeriesIndex(**each["series"]) for each in summaries if each.get("series")]
    panels = [each["panel"] for each in summaries if each.get("panel")]  # as format 1 wrote it
    indexes += [SeriesIndex(entity, period, declared=True) for entity, period in panels]
    declared = [each for each in indexes if each.declared]
    if len({(str(each.entity).lower(), each.period.lower()) for each in declared}) > 1:
        raise TtitaError(f"The versions of model {model!r} are different panels. Choose one with version or target.")
    if len({str(each.entity).lower() for each in indexes}) > 1:  # only the whole table keeps all their entities whole
        return msgspec.structs.replace((declared or indexes)[-1], entity=None)
    return (declared or indexes)[-1] if indexes else None


def _conditions(fill_where: str | dict[str, str] | None, targets: list[str]) -> dict[str, str]:
    if fill_where is None:
        return {}
    given = dict.fromkeys(targets, fill_where) if isinstance(fill_where, str) else fill_where
    return {require_name("target", name, targets): bracketed(condition) for name, condition in given.items()}


def bracketed(condition: str) -> str:
    """A fill_where as it will stand in a query. The line break ends a trailing comment."""
    try:
        # Parsed both ways, so that neither a second statement nor a stray bracket gets through.
        duckdb.SQLExpression(condition)
        duckdb.SQLExpression(wrapped := f"({condition}\n)")
    except duckdb.Error as error:
        raise TtitaError(f"The option fill_where must be one SQL expression, not {condition!r}: {error}") from None
    return wrapped
