"""Rows in order of entity and time, and the search for a cell's neighbours among them."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..stored import Stored

NOWHERE = -1  # in place of a row, an entity or a position that does not exist


def find_sorted(ordered: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Each wanted value's position in `ordered`, or NOWHERE."""
    if not len(ordered):
        return np.full(wanted.shape, NOWHERE)
    positions = np.searchsorted(ordered, wanted).clip(max=len(ordered) - 1)
    return np.where(ordered[positions] == wanted, positions, NOWHERE)


def take(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The values at these positions, with NaN for NOWHERE."""
    return (
        np.where(positions == NOWHERE, np.nan, values[positions]) if len(values) else np.full(positions.shape, np.nan)
    )


class History(Stored):
    """Rows of a series, sorted by entity and time. A model keeps those of its training."""

    hashes: np.ndarray  # of each entity's name, sorted; an entity's number is its position here
    entities: np.ndarray
    times: np.ndarray
    columns: dict[str, pa.Array]

    def remember[Derived](self, key: Hashable, compute: Callable[[], Derived]) -> Derived:
        """What is derived from a model's history is computed once, and not for every batch."""
        if key not in self._derived:
            self._derived[key] = compute()
        return self._derived[key]

    @cached_property
    def _derived(self) -> dict[Hashable, Any]:
        return {}


class Nearby(NamedTuple):
    """Known values around some cells, as [cells, 2 sides, count]: earlier then later, nearest first."""

    positions: np.ndarray  # in the track, or NOWHERE
    times: np.ndarray
    values: np.ndarray


class Track:
    """The known values of one column. `entities`, `times` and `values` come sorted, with NaN for a gap."""

    def __init__(self, entities: np.ndarray, times: np.ndarray, values: np.ndarray) -> None:
        self.rows = np.flatnonzero(np.isfinite(values))
        self.entities, self.times, self.values = entities[self.rows], times[self.rows], values[self.rows]

    @cached_property
    def _keys(self) -> np.ndarray:
        return _sort_keys(self.entities, self.times)

    def search(self, entities: np.ndarray, times: np.ndarray, inclusive: bool = False) -> np.ndarray:
        """How many values come before each entity and time, or if `inclusive`, no later."""
        return np.searchsorted(self._keys, _sort_keys(entities, times), "right" if inclusive else "left")

    def around(self, entities: np.ndarray, times: np.ndarray, count: int, skipped: np.ndarray | int = 0) -> Nearby:
        """The nearest `count` values on each side of each time, beyond the `skipped` [cells, 2] nearest."""
        nearest = np.column_stack([self.search(entities, times) - 1, self.search(entities, times, inclusive=True)])
        away = np.array([-1, 1])
        positions = (nearest + away * skipped)[:, :, None] + away[:, None] * np.arange(count)
        positions[(positions < 0) | (positions >= len(self.rows))] = NOWHERE
        positions[take(self.entities, positions) != entities[:, None, None]] = NOWHERE
        return Nearby(positions, take(self.times, positions), take(self.values, positions))

    def rows_at(self, positions: np.ndarray) -> np.ndarray:
        return np.nan_to_num(take(self.rows, positions), nan=NOWHERE).astype(np.int64)

    def at(self, entities: np.ndarray, times: np.ndarray, tolerance: float) -> np.ndarray:
        """The position of the first value within the tolerance of each time, or NOWHERE."""
        positions = self.search(entities, np.nan_to_num(times - tolerance, nan=np.inf))
        positions[positions == len(self.rows)] = NOWHERE
        is_near = (take(self.entities, positions) == entities) & (take(self.times, positions) <= times + tolerance)
        return np.where(is_near, positions, NOWHERE)


def _sort_keys(entities: np.ndarray, times: np.ndarray) -> np.ndarray:
    """NumPy orders complex numbers by their real part first, so one binary search finds an entity and a time."""
    keys = np.empty(times.shape, np.complex128)
    keys.real, keys.imag = entities, times
    return keys
