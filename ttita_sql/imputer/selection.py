"""Which columns a training fills, which it reads, and as what kind."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from ..errors import TtitaError, require_name
from ..options import TrainOptions
from ..table.kinds import FILLABLE
from ..table.profile import ColumnProfile, inapplicable_groups, profile_table
from ..table.values import is_string_list

MAX_COLUMNS = 1_000


@dataclass
class Selection:
    profiles: dict[str, ColumnProfile]  # the columns in use, in the source's order
    targets: list[str]
    panel: tuple[str, str] | None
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
    panel = resolve([options.entity, options.period]) if options.entity and options.period else []
    if len(panel) == 1:
        raise TtitaError(f"The entity and the period must be different columns, but both are {panel[0]!r}.")
    excluded, features = resolve(options.exclude), resolve(options.features)
    for name in features:
        if profiles[name].kind == "other" and (reason := why_no_input(profiles[name])):
            raise TtitaError(f"Column {name!r} cannot be an input: it {reason}.")
    targets = resolve(options.target)
    for name in targets:
        if name in panel or name in excluded:
            raise TtitaError(
                f"Column {name!r} cannot be a target: it is {'excluded' if name in excluded else 'part of the panel index'}."
            )
        if reason := profiles[name].why_not_filled():
            fix = f" If it holds ordinary values, say so with kinds := {{{name!r}: 'category'}}, 'number' or 'text'."
            raise TtitaError(
                f"Column {name!r} cannot be filled: it {reason}.{fix if profiles[name].kind == 'key' else ''}"
            )
    inputs = [name for name in (profiles if options.features is None else features) if name not in excluded]
    inputs = [name for name in inputs if not why_no_input(profiles[name])]
    inapplicable = {}
    if not targets:
        targets = _default_targets([profile for name, profile in profiles.items() if name not in excluded + panel])
        grouping = {name: profiles[name] for name in inputs + targets}
        inapplicable = {name: groups for name in targets if (groups := inapplicable_groups(profiles[name], grouping))}
    used = {name: profile for name, profile in profiles.items() if name in {*inputs, *targets, *panel}}
    if len(used) > MAX_COLUMNS:
        raise TtitaError(
            f"A model reads at most {MAX_COLUMNS:,} columns, not {len(used):,}. Choose some with features or exclude."
        )
    codes = dict(zip(resolve(list(options.missing_values)), options.missing_values.values(), strict=False))
    return Selection(used, targets, (panel[0], panel[1]) if panel else None, codes, inapplicable)


def _default_targets(profiles: list[ColumnProfile]) -> list[str]:
    gappy = [profile for profile in profiles if profile.gaps.any()]
    if targets := [profile.name for profile in gappy if not profile.why_not_filled()]:
        return targets
    reasons = "; ".join(f"{profile.name!r} {profile.why_not_filled()}" for profile in gappy[:10])
    raise TtitaError(
        f"No column with missing cells can be filled: {reasons}."
        if gappy
        else "No cell is missing. Name a target to train for later data, or declare codes with missing_values."
    )


def describe_missing(table: pa.Table, sql_types: Mapping[str, str], options: TrainOptions) -> list[dict[str, object]]:
    """The rows of `ttita_missing`."""
    profiles = profile_table(table, sql_types, options.kinds, options.missing_values)
    rows: list[dict[str, object]] = []
    for profile in profiles.values():
        missing, notes = int(profile.gaps.sum()), []
        if reason := why_no_input(profile):
            notes.append(f"Not used: it {reason}.")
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
