"""A target's anchors, in order of preference, and the way from an offset back to a value."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from ...stored import Stored
from ...table.table import Table
from ...table.values import as_numbers
from ..estimates import NumberEstimate
from ..histogram import Histogram
from .cells import Cells
from .groups import GroupAnchor
from .measure import Measure
from .nearby import ColumnAnchor, LevelAnchor, LineAnchor, SheetAnchor

Anchor = ColumnAnchor | LineAnchor | SheetAnchor | LevelAnchor | GroupAnchor

ROUND_CEILINGS = (1, 100)  # of shares and percentages
PILED_UP_SHARE = 0.02  # an extreme that this many of the values reach is the end of a scale
NO_LIMIT = float(np.finfo(float).max)


class Bases(NamedTuple):
    each: np.ndarray  # [cells, anchors] levels, with NaN where an anchor has none
    chosen: np.ndarray  # [cells] the first anchor that has one
    levels: np.ndarray  # [cells] that anchor's


class Anchoring(Stored):
    measure: Measure
    anchors: list[Anchor]
    limits: tuple[float, float]  # that the column's values respect by their nature

    @property
    def line(self) -> LineAnchor | None:
        return next((anchor for anchor in self.anchors if isinstance(anchor, LineAnchor)), None)

    def learned_from(self, table: Table, target: str, allowed: np.ndarray) -> "Anchoring":
        """With the groups' levels that the allowed rows show."""
        rows = np.flatnonzero(allowed)
        anchors = [
            anchor.learned_from(table, target, rows, self.measure) if isinstance(anchor, GroupAnchor) else anchor
            for anchor in self.anchors
        ]
        return replace(self, anchors=anchors)

    def bases(self, cells: Cells) -> Bases:
        each = np.column_stack([anchor.base(cells, self.measure) for anchor in self.anchors])
        chosen = np.isnan(each).argmin(1)
        return Bases(each, chosen, each[np.arange(len(cells)), chosen])

    def offsets(self, values: np.ndarray, bases: np.ndarray) -> np.ndarray:
        return self.measure.offsets(self.measure.levels(values), bases)

    def restore(self, offsets: NumberEstimate, bases: np.ndarray, typical: np.ndarray | None = None) -> NumberEstimate:
        """An estimate of values from one of offsets. A base of NaN abstains.

        A limit that the `typical` level, by default the base, lies beyond no longer holds: the table has outgrown it.
        """
        around = self.measure.values(bases if typical is None else typical)[:, None]
        floor, ceiling = self.limits
        low, high = np.where(around >= floor, floor, -NO_LIMIT), np.where(around <= ceiling, ceiling, NO_LIMIT)
        if self.measure.kind != "angle":
            return offsets.mapped(lambda moved: self.measure.values(bases[:, None] + moved).clip(low, high))
        unwrapped = offsets.mapped(lambda moved: self.measure.values(bases[:, None] + moved))
        return NumberEstimate(self.measure.wrapped(unwrapped.means), lambda key: self._wrap(unwrapped.distribute(key)))

    def _wrap(self, histogram: Histogram) -> Histogram:
        centers = self.measure.wrapped(histogram.centers)
        shift, start = centers - histogram.centers, self.measure.origin
        low, high = ((edges + shift).clip(start, start + self.measure.unit) for edges in histogram[:2])
        parts = low, high, np.broadcast_to(histogram.mass, centers.shape)
        return Histogram(*(np.take_along_axis(part, centers.argsort(1), 1) for part in parts))


def natural_limits(column: pa.Array, kind: str) -> tuple[float, float]:
    """A value may leave the range that training saw, but an amount keeps its sign, and a scale its ends."""
    values = as_numbers(column.drop_null())
    if kind != "number":
        return -NO_LIMIT, NO_LIMIT
    low, high = float(values.min()), float(values.max())

    def is_piled_up(extreme: float) -> bool:
        return bool((values == extreme).sum() >= max(3, PILED_UP_SHARE * len(values)))

    floor = low if is_piled_up(low) else 0 if low >= 0 else -NO_LIMIT
    ceilings = [limit for limit in ROUND_CEILINGS if low >= 0 and 0.9 * limit <= high <= limit]
    ceiling = high if is_piled_up(high) else 0 if high <= 0 else min(ceilings, default=NO_LIMIT)
    return float(floor), float(ceiling)
