"""What a table holds and lacks: the facts behind `ttita_missing` and the default choice of targets."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import TtitaError, require_name
from .kinds import FILLABLE, holds_contact_details, infer_kind, is_readable
from .values import (
    as_labels,
    as_numbers,
    gaps,
    is_number,
    is_string,
    is_string_list,
    is_time,
    learnable,
    most_common,
    plain,
)

MIN_KNOWN = 20
LARGE_GROUP_SHARE = 0.05
TEXT_CODES = ("", "-", "--", "?", "n/a", "na", "nan", "none", "null", "missing", "unknown", "#n/a")
NUMBER_CODES = (-1, -9, -99, -999, -9999, 99, 999, 9999, 99999, 999999)


@dataclass
class ColumnProfile:
    name: str
    sql_type: str
    kind: str
    reason: str
    array: pa.Array
    known: pa.Array  # NULL wherever there is nothing to learn from
    gaps: np.ndarray

    @property
    def known_count(self) -> int:
        return int(len(self.known) - self.known.null_count)

    @cached_property
    def counted(self) -> tuple[pa.Array, np.ndarray]:
        return most_common(as_labels(self.known))

    @property
    def repeats(self) -> bool:
        counts = self.counted[1]
        return bool(counts[counts > 1].sum() >= counts.sum() / 2)

    def why_not_filled(self) -> str | None:
        if self.kind not in FILLABLE:
            return self.reason
        if self.known_count < MIN_KNOWN:
            return f"has only {self.known_count} known values, and training needs {MIN_KNOWN}"
        return None

    def suspected_codes(self) -> list[str]:
        """Values that look as if they meant 'missing'."""
        if is_string(self.array.type):
            suspect = pc.is_in(
                pc.utf8_lower(pc.utf8_trim_whitespace(self.array)), pa.array(TEXT_CODES, self.array.type)
            )
            return sorted(pc.unique(self.array.filter(pc.and_(suspect, pa.array(~self.gaps)))).to_pylist())
        if self.kind != "number":
            return []
        numbers = as_numbers(self.known.drop_null())
        is_code = np.isin(numbers, NUMBER_CODES)
        rest = numbers[~is_code]
        if not len(rest):
            return []
        low, high = rest.min(), rest.max()
        codes = np.unique(numbers[is_code])
        return [f"{code:.0f}" for code in codes if code < min(2 * low, 0) or code > 1.5 * max(high, 0)]


def profile_table(
    table: pa.Table,
    sql_types: Mapping[str, str],
    kinds: Mapping[str, str],
    missing_values: Mapping[str, list[str]],
) -> dict[str, ColumnProfile]:
    names = table.column_names
    kinds = {require_name("column", name, names): kind for name, kind in kinds.items()}
    codes = {require_name("column", name, names): values for name, values in missing_values.items()}
    arrays = {name: plain(table[name]) for name in names}
    profiles = {}
    for name in names:
        sql_type = sql_types.get(name, "ENUM" if pa.types.is_dictionary(table[name].type) else "")
        array = arrays[name]
        readable = is_readable(array.type)
        known = learnable(name, array, codes.get(name, ())) if readable else pa.nulls(len(array))
        if name in kinds:
            _check_kind(name, kinds[name], array.type, known, sql_type)
            kind, reason = kinds[name], f"is declared as {kinds[name]!r}"
        else:
            others = [other for other in arrays.values() if other is not array]
            kind, reason = infer_kind(name, array.type, known, sql_type, others)
            if kind == "category" and is_string(known.type):  # a label that is not learned is never a fill
                known = pc.if_else(pa.array(holds_contact_details(known, others)), None, known)
        profiles[name] = ColumnProfile(
            name, sql_type, kind, reason, array, known, gaps(name, array, codes.get(name, ()))
        )
    return profiles


def _check_kind(name: str, kind: str, arrow_type: pa.DataType, known: pa.Array, sql_type: str) -> None:
    scalar = is_readable(arrow_type) and not is_string_list(arrow_type)
    fits = {
        "number": is_number(arrow_type) or is_string(arrow_type),
        "time": is_time(arrow_type),
        "category": scalar,
        "text": is_string(arrow_type) and not sql_type.startswith(("ENUM", "UUID", "JSON")),
        "key": scalar,
    }
    if not fits.get(kind, True):
        raise TtitaError(
            f"Column {name!r} of type {sql_type or arrow_type} cannot have the kind {kind!r}. Cast it first."
        )
    if kind == "number":
        try:
            as_numbers(known)
        except pa.ArrowInvalid as error:
            raise TtitaError(f"Column {name!r} cannot have the kind 'number': {error}") from None


def inapplicable_groups(target: ColumnProfile, profiles: Mapping[str, ColumnProfile]) -> dict[str, list[str]]:
    """Labels of other columns that mark a large group in which `target` is never known."""
    rows = len(target.gaps)
    # In a group of this size, chance alone would have left about ten values.
    smallest = max(MIN_KNOWN, LARGE_GROUP_SHARE * rows, 10 * rows / max(1, target.known_count))
    groups = {}
    for other in profiles.values():
        if other.kind != "category" or other is target or target.gaps.sum() < smallest:
            continue
        labels, counts = other.counted
        large = labels.filter(pa.array(counts >= smallest))
        never_known = large.filter(pc.invert(pc.is_in(large, as_labels(other.known).filter(pa.array(~target.gaps)))))
        # A label such as 'unknown' marks rows of which little was recorded, not rows to which it does not apply.
        if marks := [label for label in never_known.to_pylist() if label.lower() not in TEXT_CODES]:
            groups[other.name] = marks
    return groups
