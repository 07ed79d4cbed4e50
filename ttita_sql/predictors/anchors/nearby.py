"""Anchors in a cell's own row or series. Each gives cells a base level, or NaN where it has none."""

import numpy as np

from ...stored import Stored
from ...table.series_history import Track, take
from .cells import NEIGHBOURS, Cells
from .measure import Measure
from .stencils import Window


class ColumnAnchor(Stored, tag="column"):
    """Another cell of the row, as the day of an order is to that of its shipment."""

    column: str
    shift: float  # the usual offset from it

    def base(self, cells: Cells, measure: Measure) -> np.ndarray:
        return measure.levels(cells.numbers(self.column)) + self.shift


class LineAnchor(Stored, tag="line"):
    """The line through the cell's neighbours in its series."""

    damping: float  # of the slope beyond an end: 0 repeats the last value

    def window(self, cells: Cells, measure: Measure) -> Window:
        assert cells.series is not None and cells.place is not None
        nearby = cells.nearby(measure)
        return Window(nearby, (nearby.times - cells.place.times[:, None, None]) / cells.series.step)

    def base(self, cells: Cells, measure: Measure) -> np.ndarray:
        window = self.window(cells, measure)
        return window.estimate(window.line(self.damping), measure)


class SheetAnchor(LineAnchor, tag="sheet"):
    """The line across a row whose columns are periods, such as 1990, 1991 and 1992."""

    columns: list[str]  # in order of time, without the target
    lags: list[float]  # their steps from the target

    def window(self, cells: Cells, measure: Measure) -> Window:
        levels = measure.levels(np.column_stack([cells.numbers(name) for name in self.columns]))
        rows = np.arange(len(cells))
        track = Track(rows.repeat(len(self.columns)), np.tile(self.lags, len(cells)), levels.ravel())
        nearby = track.around(rows, np.zeros(len(cells)), NEIGHBOURS, cells.skipped)
        return Window(nearby, nearby.times)


class LevelAnchor(Stored, tag="level"):
    """The mean of the entity's other values."""

    def base(self, cells: Cells, measure: Measure) -> np.ndarray:
        assert cells.place is not None
        track = cells.place.track(cells.target, measure)
        return entity_mean(cells, track, track.values)


def entity_mean(cells: Cells, track: Track, amounts: np.ndarray, reads_previous: bool = False) -> np.ndarray:
    """The mean of `amounts`, one for each value of the track, over what each cell may read of its entity.

    With `reads_previous`, an amount depends on the value before its own too, as a step does.
    """
    assert cells.place is not None
    entities, times = cells.place.entities, cells.place.times
    first, end = np.searchsorted(track.entities, entities), np.searchsorted(track.entities, entities, "right")
    own_start, own_end = track.search(entities, times), track.search(entities, times, inclusive=True)
    hidden_start = np.maximum(own_start - cells.skipped[:, 0], first)
    hidden_end = np.minimum(own_end + cells.skipped[:, 1] + (1 if reads_previous else 0), end)

    def readable_sum(parts: np.ndarray) -> np.ndarray:
        # Each entity is summed by itself, so that rounding does not depend on which others are in the batch.
        whole = take(np.bincount(track.entities, parts), np.where(end > first, entities, -1))
        running = np.append(0, np.cumsum(parts))
        is_single = hidden_end - hidden_start == 1
        single = take(parts, np.where(is_single, hidden_start, -1))
        return whole - np.where(is_single, single, running[hidden_end] - running[hidden_start])

    counts = readable_sum((~np.isnan(amounts)).astype(float))
    return readable_sum(np.nan_to_num(amounts)) / np.where(counts > 0.5, counts, np.nan)
