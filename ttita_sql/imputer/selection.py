"""Which columns a training fills, which it reads, and as what kind."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from ..errors import NothingToFill, TtitaError, UnlearnableColumn, require_name
from ..options import TrainOptions
from ..table.kinds import FILLABLE
from ..table.profile import ColumnProfile, inapplicable_groups, profile_table
from ..table.series import Series
from ..table.values import is_string_list

MAX_COLUMNS = 1_000


@dataclass
class Selection:
    profiles: dict[str, ColumnProfile]  # the columns in use, in the source's order
    targets: list[str]  # that predictors can fill
    keys: list[str]  # with gaps. They become targets too if a rule turns out to determine them.
    series: Series | None  # as declared
    missing_values: dict[str, list[str]]
    inapplicable: dict[str, dict[str, list[str]]]  # target, then column, then labels


def why_no_input(profile: ColumnProfile) -> str | None:
    if profile.kind == "other" and not is_string_list(profile.array.type):
        return profile.reason
    return None if profile.known_count else "has no known value"


def select_columns(table: pa.Table, sql_types: Mapping[str, str], options: TrainOptions) -> Selection:
    def resolve(names: list[str] | None) -> list[str]:
        return list(dict.fromkeys(require_name("column", name, table.column_names) for name in names or []))

    profiles = profile_table(table, sql_types, options.kinds, options.missing_values)
    index = resolve([name for name in (options.entity, options.period) if name])
    if options.entity and len(index) == 1:
        raise TtitaError(f"The entity and the period must be different columns, but both are {index[0]!r}.")
    excluded, features = resolve(options.exclude), resolve(options.features)
    for name in features:
        if profiles[name].kind == "other" and (reason := why_no_input(profiles[name])):
            raise TtitaError(f"Column {name!r} cannot be an input: it {reason}.")
    named = resolve(options.target)
    for name in named:
        if name in index or name in excluded:
            role = "excluded" if name in excluded else "part of the panel index"
            raise TtitaError(f"Column {name!r} cannot be a target: it is {role}.")
        if profiles[name].why_not_filled() and not _may_follow_a_rule(profiles[name]):
            raise not_fillable(profiles[name])
    gappy = [name for name, profile in profiles.items() if profile.gaps.any() and name not in excluded + index]
    targets = [name for name in named or gappy if not profiles[name].why_not_filled()]
    keys = [name for name in named or gappy if _may_follow_a_rule(profiles[name])]
    if not targets + keys:
        raise nothing_fillable([profiles[name] for name in gappy])
    inputs = [name for name in (profiles if options.features is None else features) if name not in excluded]
    inputs = [name for name in inputs if not why_no_input(profiles[name])]
    used = {name: profile for name, profile in profiles.items() if name in {*inputs, *targets, *keys, *index}}
    if len(used) > MAX_COLUMNS:
        raise TtitaError(
            f"A model reads at most {MAX_COLUMNS:,} columns, not {len(used):,}. Choose some with features or exclude."
        )
    grouping = {name: profile for name, profile in used.items() if name not in index}
    unnamed = [] if named else targets + keys
    inapplicable = {name: groups for name in unnamed if (groups := inapplicable_groups(profiles[name], grouping))}
    codes = dict(zip(resolve(list(options.missing_values)), options.missing_values.values(), strict=False))
    series = Series(index[0] if options.entity else None, index[-1], declared=True) if index else None
    return Selection(used, targets, keys, series, codes, inapplicable)


def _may_follow_a_rule(profile: ColumnProfile) -> bool:
    return profile.kind == "key" and profile.known_count > 0


def not_fillable(profile: ColumnProfile) -> TtitaError:
    message = f"Column {profile.name!r} cannot be filled: it {profile.why_not_filled()}"
    if profile.kind != "key":
        return UnlearnableColumn(profile.name, f"{message}.")
    fix = f"If it holds ordinary values, say so with kinds := {{{profile.name!r}: 'category'}}, 'number' or 'text'."
    return UnlearnableColumn(profile.name, f"{message}, and no other column determines it. {fix}")


def nothing_fillable(gappy: list[ColumnProfile]) -> TtitaError:
    if not gappy:
        return NothingToFill(
            "No cell is missing. Name a target to train for later data, or declare codes with missing_values."
        )
    reasons = "; ".join(f"{profile.name!r} {profile.why_not_filled()}" for profile in gappy[:10])
    return NothingToFill(f"No column with missing cells can be filled: {reasons}.")


def describe_missing(table: pa.Table, sql_types: Mapping[str, str], options: TrainOptions) -> list[dict[str, object]]:
    """The rows of `ttita_missing`."""
    profiles = profile_table(table, sql_types, options.kinds, options.missing_values)
    rows: list[dict[str, object]] = []
    for profile in profiles.values():
        missing, notes = int(profile.gaps.sum()), []
        if reason := why_no_input(profile):
            notes.append(f"Not used: it {reason}.")
        elif profile.kind == "key":
            notes.append(f"Never guessed, and filled only where a rule determines it: it {profile.reason}.")
        elif (reason := profile.why_not_filled()) and (missing or profile.kind not in FILLABLE):
            notes.append(f"Not filled: it {reason}.")
        elif missing:
            for column, labels in inapplicable_groups(profile, profiles).items():
                notes.append(
                    f"Never known where {column} is {' or '.join(map(repr, labels))}, so left NULL there unless named as a target."
                )
        if codes := profile.suspected_codes():
            notes.append(f"If these values mean missing, list them in missing_values: {', '.join(map(repr, codes))}.")
        rows.append(
            {
                "column_name": profile.name,
                "column_type": profile.sql_type,
                "kind": profile.kind,
                "missing": missing,
                "missing_share": missing / max(1, len(table)),
                "note": " ".join(notes) or None,
            }
        )
    return rows
