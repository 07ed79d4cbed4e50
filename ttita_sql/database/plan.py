"""What one imputing call is to do, settled when its query is bound."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import duckdb

from ..errors import TtitaError, require_name
from ..options import FillOptions
from .history import History
from .names import literal
from .registry import Registry
from .sessions import Call

if TYPE_CHECKING:
    from ..imputer.filling import Part


@dataclass
class Target:
    name: str
    kind: str
    model_id: str
    missing_values: list[str]
    condition: str | None  # its fill_where, in brackets

    @property
    def has_interval(self) -> bool:
        return self.kind in ("number", "time")

    def is_gap(self, cell: str) -> str:
        """SQL that is true of every missing cell. Python has the last word on the few others that it lets through."""
        tests = [f"{cell} IS NULL"]
        if self.kind != "text":
            tests.append(f"CASE WHEN typeof({cell}) IN ('FLOAT', 'DOUBLE') THEN isnan(try_cast({cell} AS DOUBLE)) END")
        tests += [f"{cell} = try(cast_to_type({literal(code)}, {cell}))" for code in self.missing_values]
        return f"coalesce({' OR '.join(tests)}, false)"

    @property
    def is_wanted(self) -> str:
        return "true" if self.condition is None else f"coalesce({self.condition}::BOOLEAN, false)"


@dataclass
class Plan:
    call: Call
    targets: list[Target]
    columns: list[str]  # all that the models read
    panel: list[str] | None  # entity and period
    model: str
    guard: str  # SQL that fails if the source is not the table whose model this is

    @classmethod
    def make(cls, call: Call) -> "Plan":
        options, history = FillOptions.parse(call.options()), History.find(call)
        name, parts = history.name, history.resolve(options.version, options.target)
        conditions = _conditions(options.fill_where, [target for _, names in parts for target in names])
        targets = [
            Target(t, row["kind"], version.id, version.summary["missing_values"].get(t, []), conditions.get(t))
            for version, names in parts
            for row in version.summary["targets"]
            if (t := row["target"]) in names
        ]
        panels = [version.summary["panel"] for version, _ in parts if version.summary["panel"]]
        if len({(entity.lower(), period.lower()) for entity, period in panels}) > 1:
            raise TtitaError(f"The versions of model {name!r} are different panels. Choose one with version or target.")
        if options.periods is not None and not panels:
            raise TtitaError(
                f"The option periods needs a panel, and model {name!r} was trained without entity and period."
            )
        columns = {column.lower(): column for version, _ in parts for column in version.summary["reads"]}
        guard = history.source.guard(history.origin, targets[0].name) if history.source and history.origin else "true"
        return cls(call, targets, list(columns.values()), panels[0] if panels else None, name, guard)

    @cached_property
    def options(self) -> FillOptions:
        return FillOptions.parse(self.call.options())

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
        return json.dumps(asdict(self) | {"guard": ""})  # only the query needs the guard

    @classmethod
    def unpack(cls, packed: str) -> "Plan":
        saved: dict[str, Any] = json.loads(packed)
        return cls(**saved | {"call": Call(**saved["call"]), "targets": [Target(**each) for each in saved["targets"]]})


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
