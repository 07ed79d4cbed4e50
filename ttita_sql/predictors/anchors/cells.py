"""Cells of one target, with all that may be read about them. That never includes a cell's own value."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...table.series import Series
from ...table.series_history import History, Nearby, Track
from ...table.table import Table
from ...table.values import as_numbers
from .measure import Measure

NEIGHBOURS = 4  # on each side
ALL = 2**40  # more neighbours than any series has


class Place(NamedTuple):
    """Where some cells lie among the rows of their series."""

    history: History
    entities: np.ndarray
    times: np.ndarray

    def column(self, name: str) -> pa.Array:
        return self.history.columns.get(name, pa.nulls(len(self.history.times)))

    def track(self, name: str, measure: Measure) -> Track:
        def compute() -> Track:
            return Track(self.history.entities, self.history.times, measure.levels(as_numbers(self.column(name))))

        return self.history.remember(("track", name, measure), compute)


@dataclass(frozen=True)
class Cells:
    target: str
    row: Table  # each cell's own row
    series: Series | None
    place: Place | None
    # The rest is for training, in which known cells play the part of gaps.
    skipped: np.ndarray  # [cells, 2] how many of the nearest earlier and later values count as missing too
    lacks_peers: np.ndarray  # whether the period counts as missing for all other entities
    counted: np.ndarray  # the cell's value if stored statistics include it, and otherwise NaN

    @classmethod
    def of(cls, table: Table, target: str, rows: np.ndarray) -> "Cells":
        series, count = table.series, len(rows)
        place = Place(*series.locate(table, rows)) if series and target not in series.names else None
        as_they_are = np.zeros((count, 2), np.int64), np.zeros(count, bool), np.full(count, np.nan)
        return cls(target, table.take(rows), series, place, *as_they_are)

    def __len__(self) -> int:
        return len(self.skipped)

    def numbers(self, name: str) -> np.ndarray:
        return as_numbers(self.row[name])

    def nearby(self, measure: Measure) -> Nearby:
        """The target's levels around each cell of a series."""
        assert self.place is not None
        if measure not in self._nearby:
            track = self.place.track(self.target, measure)
            self._nearby[measure] = track.around(self.place.entities, self.place.times, NEIGHBOURS, self.skipped)
        return self._nearby[measure]

    def neighbour_rows(self, measure: Measure) -> np.ndarray:
        """The rows of the history that hold those levels, or NOWHERE."""
        assert self.place is not None
        return self.place.track(self.target, measure).rows_at(self.nearby(measure).positions)

    @cached_property
    def _nearby(self) -> dict[Measure, Nearby]:
        return {}
