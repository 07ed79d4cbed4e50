"""Rows in order of entity and time, and the search for a cell's neighbours among them."""

from functools import cached_property
from typing import NamedTuple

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


def pick(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The values at these positions, with NaN for NOWHERE."""
    return np.append(values, np.nan)[positions]


class History(Stored):
    """Rows of a series, sorted by entity and time. A model keeps those of its training."""

    hashes: np.ndarray  # of each entity's name, sorted; an entity's number is its position here
    entities: np.ndarray
    times: np.ndarray
    columns: dict[str, pa.Array]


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

    def around(self, entities: np.ndarray, since: np.ndarray, until: np.ndarray, count: int) -> Nearby:
        """Each entity's last `count` values before `since`, and its first `count` after `until`."""
        steps = np.arange(count)
        earlier = self.search(entities, since)[:, None] - 1 - steps
        later = self.search(entities, until, inclusive=True)[:, None] + steps
        positions = np.stack([earlier, later], axis=1).clip(NOWHERE, len(self.rows))
        positions[pick(self.entities, positions) != entities[:, None, None]] = NOWHERE
        return Nearby(positions, pick(self.times, positions), pick(self.values, positions))


def _sort_keys(entities: np.ndarray, times: np.ndarray) -> np.ndarray:
    """NumPy orders complex numbers by their real part first, so one binary search finds an entity and a time."""
    keys = np.empty(times.shape, np.complex128)
    keys.real, keys.imag = entities, times
    return keys
