"""Known cells made to look like a target's gaps, for anchors to be chosen and learned on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...table.hashing import hash_text, mix, uniform
from ...table.series_history import Track
from ...table.table import Table
from .cells import ALL, Cells
from .nearby import SheetAnchor

LEAST_COPIED_SHARE, MOST_COPIED_SHARE = 0.05, 0.7  # of the examples, which copy the run of a real gap
INVENTED_SHARE = 0.1  # which get a run that the table may only show later
SPARE_INVENTED_SHARE = 0.4  # likewise where a small table repeats its rows
LONGEST_INVENTED_RUNS = (6, 500)  # an eighth of the longest entity, within these limits
LOST_PERIOD_SHARE = 0.03  # of the examples that lack all other entities, as a period that nobody was asked does


def random_keys(rows: np.ndarray, target: str, seed: int) -> np.ndarray:
    """A training table's order does not depend on its source's, so a row's place in it is a fair key."""
    return mix(rows.astype(np.uint64), hash_text(target) + seed)


def shuffled_known_rows(table: Table, target: str, allowed: np.ndarray, seed: int) -> np.ndarray:
    rows = np.flatnonzero(table.is_known(target) & allowed)
    return rows[np.argsort(random_keys(rows, target, seed))]


def as_gaps(
    table: Table, target: str, rows: np.ndarray, keys: np.ndarray, sheet: SheetAnchor | None, is_spare: np.ndarray
) -> Cells:
    """These cells, each inside a run of gaps drawn by its key. Spare cells try more unusual runs."""
    cells = Cells.of(table, target, rows)
    if sheet is None and cells.place is None:
        return cells
    real = _sheet_gaps(table, target, sheet) if sheet else _series_gaps(table, target)
    lot, size, side = (uniform(mix(keys, salt)) for salt in range(3))

    periods = np.bincount(table.timeline.entities).max() if table.timeline and not sheet else 0
    length = (np.clip(periods / 8, *LONGEST_INVENTED_RUNS) ** size).astype(np.int64)
    earlier = (uniform(mix(keys, 3)) * length).astype(np.int64)
    invented = np.column_stack([np.where(side < 0.15, ALL, earlier), np.where(side > 0.6, ALL, length - 1 - earlier)])
    skipped = np.where((lot < np.where(is_spare, SPARE_INVENTED_SHARE, INVENTED_SHARE))[:, None], invented, 0)
    lacks_peers = uniform(mix(keys, 4)) < LOST_PERIOD_SHARE
    if len(real.runs):
        copies, copied = lot > 1 - real.copied_share(), (size * len(real.runs)).astype(np.int64)
        skipped[copies] = real.runs[copied[copies]]
        lacks_peers |= copies & real.lacks_peers[copied]
    return replace(cells, skipped=skipped, lacks_peers=lacks_peers)


class RealGaps(NamedTuple):
    runs: np.ndarray  # [gaps, 2] how many gaps come right before and after each one, with ALL where they reach an end
    lacks_peers: np.ndarray
    by_chance: float  # the share of the known cells that are beside a gap or an end

    @classmethod
    def of(cls, runs: np.ndarray, known: np.ndarray, lacks_peers: np.ndarray) -> "RealGaps":
        """From the runs of all rows. A gap with no neighbour on either side has nothing to teach."""
        rows = ~known & (runs < ALL).any(1)
        return cls(runs[rows], lacks_peers[rows], float(runs[known].any(1).mean()))

    def copied_share(self) -> float:
        """Known cells already meet scattered gaps as often as gaps do, so only what exceeds chance is copied."""
        is_unusual = self.runs.any(1) | self.lacks_peers
        excess = (is_unusual.mean() - self.by_chance) / max(1 - self.by_chance, 0.1)
        return float(np.clip(excess, LEAST_COPIED_SHARE, MOST_COPIED_SHARE))


def _series_gaps(table: Table, target: str) -> RealGaps:
    assert table.timeline is not None
    _, entities, times = table.timeline
    known, rows = table.is_known(target), np.arange(len(table), dtype=float)
    # Rows stand in for both the times and the values, so the distance to a neighbour counts rows.
    neighbours = Track(entities, rows, np.where(known, rows, np.nan)).around(entities, rows, 1).times[:, :, 0]
    runs = np.nan_to_num(np.abs(neighbours - rows[:, None]) - 1, nan=ALL).astype(np.int64)
    is_panel = entities[-1] > 0
    return RealGaps.of(runs, known, is_panel & ~np.isin(times, times[known]))


def _sheet_gaps(table: Table, target: str, sheet: SheetAnchor) -> RealGaps:
    runs, earlier = np.full((len(table), 2), ALL), int(np.searchsorted(sheet.lags, 0))
    for side, names in enumerate([sheet.columns[:earlier][::-1], sheet.columns[earlier:]]):
        for distance, name in reversed(list(enumerate(names))):
            runs[table.is_known(name), side] = distance
    # Every cell of the first or last column is at an end, which says nothing of its run.
    runs[:, [earlier == 0, earlier == len(sheet.columns)]] = 0
    return RealGaps.of(runs, table.is_known(target), np.zeros(len(table), bool))
