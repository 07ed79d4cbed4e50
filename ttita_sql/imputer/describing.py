"""Describes each column for the model, and gives predictors the table as they read it."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from ..errors import TtitaError, UnlearnableColumn
from ..table.column import NUMERIC_KINDS, Column
from ..table.grids import Grid
from ..table.labels import Labels
from ..table.privacy import Privacy
from ..table.profile import MIN_KNOWN_TEXTS, ColumnProfile
from ..table.scale import Scale
from ..table.table import Table
from ..table.values import without_blanks
from .selection import Selection

MAX_TARGET_LABELS = 200_000
MAX_INPUT_LABELS = 20_000
LABEL_WITNESSES = 30  # the most other columns that are asked whether two spellings differ in meaning


def describe_columns(selection: Selection) -> dict[str, Column]:
    """All but the privacy of texts, which `without_private_details` adds."""
    return {name: _describe(profile, selection) for name, profile in selection.profiles.items()}


def _describe(profile: ColumnProfile, selection: Selection) -> Column:
    name, kind = profile.name, "text" if profile.kind == "other" else profile.kind
    column = Column(name, kind, selection.missing_values.get(name, []))
    if kind in NUMERIC_KINDS:
        is_entity = selection.series is not None and name == selection.series.entity
        column.grid = Grid() if is_entity else Grid.fit(profile.known)
        column.scale = Scale.fit(column.grid.measure(profile.known))
    elif kind == "category" or (kind == "key" and profile.repeats):
        others = [other.known for other in selection.profiles.values() if other is not profile][:LABEL_WITNESSES]
        labels = Labels.fit(profile.known, others)
        if name not in selection.targets:  # an input's label that was seen once says nothing of other rows
            kept = max(1, min(int((labels.counts > 1).sum()), MAX_INPUT_LABELS))
            labels = replace(labels, spellings=pa.concat_arrays([labels.spellings[:kept]]), counts=labels.counts[:kept])
        elif len(labels) > MAX_TARGET_LABELS:
            raise UnlearnableColumn(
                name, f"Column {name!r} has {len(labels):,} labels, and a category can have {MAX_TARGET_LABELS:,}."
            )
        column.labels = labels
    return column


def measured(table: Table, columns: Mapping[str, Column]) -> Table:
    """With numbers on the scale that their grid measures, such as 20231231 as a date, and NULL for sentinels."""
    changed = {}
    for name, array in table.columns.items():
        column = columns[name]
        try:
            if column.grid is not None and not column.grid.is_plain:
                changed[name] = pa.array(column.grid.measure(array), from_pandas=True)
            elif column.is_numeric:
                column.numbers(table)
        except pa.ArrowException as error:
            raise TtitaError(f"Column {name!r} cannot be read as a {column.kind}, as in training: {error}") from None
    return table.replacing(changed)


def without_private_details(table: Table, columns: Mapping[str, Column], targets: list[str]) -> Table:
    """Text targets lose the details that their own row does not explain, so that no predictor learns them.

    It also sets the `privacy` of their columns, which fills then pass through.
    """
    cleaned = {}
    for name in (name for name in targets if columns[name].kind == "text"):
        others = {other: array for other, array in table.columns.items() if other != name}
        privacy = columns[name].privacy = Privacy.fit(table[name], others)
        cleaned[name] = without_blanks(privacy.keep_own_details(table[name], list(others.values())))
        if np.count_nonzero(cleaned[name].is_valid()) < MIN_KNOWN_TEXTS / 2:
            raise UnlearnableColumn(
                name, f"Column {name!r} holds little but addresses and long numbers, which are never generated."
            )
    return table.replacing(cleaned)
