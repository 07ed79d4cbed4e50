"""What a table holds and lacks: the facts behind `ttita_missing` and the default choice of targets."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import TtitaError, require_name
from .kinds import FILLABLE, holds_contact_details, infer_kind, is_readable
from .labels import Labels
from .missing_codes import TEXT_CODES, suspected_numbers, suspected_texts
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

MIN_KNOWN = 5
MIN_KNOWN_TEXTS = 20
# A group of rows in which a column is never known shows that it does not apply there, on these conditions.
MIN_GROUP_ROWS = 10
CHANCE_LEVEL = 1e-3  # shared among all the groups and columns of a table
MAX_FLAG_VALUES = 5  # integers of so few small values mark groups, as labels do
LARGEST_FLAG = 10
# More labels than this tend to name products or places, where a value is unrecorded rather than inapplicable.
MAX_STATUS_LABELS = 30
LARGE_GROUP_SHARE = 0.05  # among those, only so large a group counts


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
        needed = MIN_KNOWN_TEXTS if self.kind == "text" else MIN_KNOWN
        if self.known_count < needed:
            return f"has only {self.known_count} known values, and training needs {needed}"
        return None

    def suspected_codes(self) -> list[str]:
        """Values that look as if they meant 'missing'."""
        if is_string(self.array.type):
            return suspected_texts(self.array.filter(pa.array(~self.gaps)))
        return suspected_numbers(as_numbers(self.known.drop_null())) if self.kind == "number" else []

    @cached_property
    def groups(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Each row's group or -1, and each group's size, if the column sorts its rows into groups."""
        if self.kind == "category":
            labels = Labels.fit(self.known)
            return labels.encode(self.known), labels.counts
        if self.kind != "number":
            return None
        numbers = as_numbers(self.known)
        values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
        if len(values) < 2 or (values != np.rint(values)).any():
            return None
        if len(values) <= MAX_FLAG_VALUES and np.abs(values).max() <= LARGEST_FLAG:
            return np.where(np.isnan(numbers), -1, np.searchsorted(values, numbers)), counts
        is_a_count_that_is_often_0 = values[0] == 0 and counts[0] >= 2 * counts[1:].max()  # such as of children
        return (np.where(numbers == 0, 0, -1), counts[:1]) if is_a_count_that_is_often_0 else None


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
    """The labels of other columns under which `target` is never known, where chance cannot explain that."""
    grouping = {name: other.groups for name, other in profiles.items() if other is not target and other.groups}
    gap_rows = np.flatnonzero(target.gaps)
    candidates = [
        (name, gap_rows[indexes[gap_rows] == group])
        for name, (indexes, sizes) in grouping.items()
        for group in _never_known(indexes[gap_rows], sizes)
    ]
    comparisons = len(profiles) * sum(len(sizes) for _, sizes in grouping.values())
    unexplained = target.gaps.copy()
    found: dict[str, list[str]] = {}
    # The largest group goes first, and a later one must stand on the gaps that are left.
    for name, rows in sorted(candidates, key=lambda candidate: -len(candidate[1])):
        size, other_gaps = unexplained[rows].sum(), unexplained.sum()
        gap_share = other_gaps / max(1, other_gaps + target.known_count)
        labels = sorted(pc.unique(as_labels(profiles[name].known.take(rows))).to_pylist())
        # A label such as 'unknown' marks rows of which little was recorded, not rows to which it does not apply.
        is_vague = labels[0].lower() in TEXT_CODES
        if size >= MIN_GROUP_ROWS and gap_share**size * comparisons < CHANCE_LEVEL and not is_vague:
            found.setdefault(name, []).extend(labels)
            unexplained[rows] = False
    return found


def _never_known(groups_of_gaps: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The groups that are large enough to count, and in which every row is a gap."""
    smallest = max(MIN_GROUP_ROWS, LARGE_GROUP_SHARE * sizes.sum() if len(sizes) > MAX_STATUS_LABELS else 0)
    gap_counts = np.bincount(groups_of_gaps + 1, minlength=len(sizes) + 1)[1:]
    return np.flatnonzero((gap_counts == sizes) & (sizes >= smallest))
