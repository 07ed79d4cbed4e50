"""The rows that rules and predictors read."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from .series import Series, Timeline
from .values import as_span, to_mask


@dataclass(frozen=True)
class Table:
    """Arrow columns with NULL wherever there is nothing to read: gaps, missing-value codes, blanks and infinities."""

    columns: Mapping[str, pa.Array]
    timeline: Timeline | None = None  # of a series or panel, whose rows then come sorted by entity and period
    series: Series | None = None  # the model's, which knows the neighbours of rows that come without theirs
    _encodings: dict[str, dict[Hashable, np.ndarray]] = field(default_factory=dict, repr=False, compare=False)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> pa.Array:
        return self.columns[name]

    def is_known(self, name: str) -> np.ndarray:
        return to_mask(self.columns[name].is_valid())

    def take(self, rows: np.ndarray) -> "Table":
        """These rows alone, without their place in a series."""
        indexes = pa.array(rows)
        return Table({name: column.take(indexes) for name, column in self.columns.items()}, None, self.series)

    def part(self, rows: np.ndarray) -> "Table":
        """As `take`, for a short-lived table: rows that follow one another are not copied."""
        span = as_span(rows)
        if not isinstance(span, slice):
            return self.take(rows)
        return Table({name: column[span] for name, column in self.columns.items()}, None, self.series)

    def hiding(self, masks: Mapping[str, np.ndarray]) -> "Table":
        """The same rows, with NULL in the cells that each column's mask marks."""
        places = np.arange(len(self))
        hidden = {name: self.columns[name].take(pa.array(places, mask=mask)) for name, mask in masks.items()}
        return self.replacing(hidden)

    def replacing(self, columns: Mapping[str, pa.Array]) -> "Table":
        unchanged = {name: self._encodings.setdefault(name, {}) for name in self.columns if name not in columns}
        return Table({**self.columns, **columns}, self.timeline, self.series, unchanged)

    def encoded(self, name: str, encoding: Hashable, encode: Callable[[pa.Array], np.ndarray]) -> np.ndarray:
        """`encode` of a column, computed once for all the targets that read it. Do not write to the result."""
        known = self._encodings.setdefault(name, {})
        if encoding not in known:
            known[encoding] = encode(self.columns[name])
        return known[encoding]
