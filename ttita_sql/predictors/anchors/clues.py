"""What the surroundings of a cell say of its offset, as matrices with NaN for missing."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...stored import Stored
from ...table.column import Column
from ...table.series_history import take
from .anchoring import Anchoring, Bases
from .cells import NEIGHBOURS, Cells
from .cycles import choose_cycles, cycle_echoes
from .echoes import choose_related, related_echoes
from .groups import GroupAnchor
from .measure import Measure
from .nearby import SheetAnchor, entity_mean
from .peers import Peers
from .stencils import Stencils, Window, known_mean, known_median

GAP_LENGTHS = (2.5, 4.5, 12, 60)  # in steps between the two neighbours. Gaps are told apart by these, and at an end.
GAP_CLASSES = len(GAP_LENGTHS) + 2
MAX_MATCHED = 4


class Clues(NamedTuple):
    bases: Bases
    situations: np.ndarray  # [cells] the anchor and the class of gap, for each of which the offsets have other slopes
    offsets: np.ndarray  # estimates of the offset, or of a multiple of it
    group_effects: np.ndarray  # kept from the trees, which could read a cell's own value out of its absence from them
    context: np.ndarray  # what only trees can use
    doubts: np.ndarray  # what the logarithm of the error rises or falls with
    typical: np.ndarray  # [cells] the level of the nearest known value


class ClueReader(Stored):
    anchoring: Anchoring
    cycles: list[float]
    related: dict[str, Measure]
    matched: list[str]  # labels such as a job, where the neighbours that share it count for more
    peers: Peers | None

    @classmethod
    def fit(cls, anchoring: Anchoring, cells: Cells, columns: Mapping[str, Column], ranked: list[str]) -> "ClueReader":
        """Chooses on some known cells. `ranked` has the other columns, the most relevant first."""
        line, series, measure = anchoring.line, cells.series, anchoring.measure
        if line is None or isinstance(line, SheetAnchor) or series is None:
            return cls(anchoring, [], {}, [], None)
        stencils = Stencils.of(line.window(cells, measure), line.damping)
        varying = [name for name in ranked if name not in (*series.names, *series.constants)]
        return cls(
            anchoring,
            choose_cycles(cells, stencils, measure),
            choose_related(cells, stencils, measure, {name: columns[name] for name in varying}),
            [name for name in varying if columns[name].kind == "category"][:MAX_MATCHED],
            Peers.fit(series, cells.target, measure),
        )

    def read(self, cells: Cells, columns: Mapping[str, Column]) -> Clues:
        anchors, measure, line = self.anchoring.anchors, self.anchoring.measure, self.anchoring.line
        bases = self.anchoring.bases(cells)
        is_group = np.array([isinstance(anchor, GroupAnchor) for anchor in anchors])
        effects = [anchor.effect(cells, measure) for anchor in anchors if isinstance(anchor, GroupAnchor)]
        size = np.where(is_group[bases.chosen], np.nan, bases.levels)
        scale = columns[cells.target].scale
        assert scale is not None
        # In a noisy series, a value far from the column's mean tends back to it.
        extremity = scale.standardize(measure.wrapped(measure.values(size)))
        clues = Clues(
            bases,
            situations=bases.chosen * GAP_CLASSES,
            offsets=np.column_stack([measure.offsets(bases.each[:, ~is_group], bases.levels[:, None]), extremity]),
            group_effects=np.column_stack([np.empty((len(cells), 0)), *effects]),
            context=bases.chosen[:, None],
            doubts=np.column_stack([size, bases.chosen[:, None] == np.arange(1, len(anchors))]),
            typical=bases.levels,
        )
        if line is None:
            return clues
        window = line.window(cells, measure)
        stencils = Stencils.of(window, line.damping)
        clues = self._with_neighbours(clues, window, stencils)
        return clues if isinstance(line, SheetAnchor) else self._with_series(clues, cells, stencils, columns)

    def _with_neighbours(self, clues: Clues, window: Window, stencils: Stencils) -> Clues:
        levels = window.nearby.values
        offsets = self.anchoring.measure.offsets(levels, clues.bases.levels[:, None, None])
        misses = stencils.echoes(offsets)[:, 1:]
        # The start of a series is read in a mirror, as if it were its end, so that both teach the same slopes.
        is_start = np.isnan(levels[:, 0, 0])
        levels, offsets, lags = (
            np.where(is_start[:, None, None], part[:, ::-1], part) for part in (levels, offsets, np.abs(window.lags))
        )
        distances, flat = lags[:, :, 0], offsets.reshape(-1, 2 * NEIGHBOURS)
        length = distances.sum(1)
        is_end = np.isnan(length)
        # How far a random walk is expected to stray from the line, as a variance.
        reach = np.where(is_end, distances[:, 0], distances.prod(1) / length)
        slopes = -np.diff(offsets, axis=2) / np.diff(lags, axis=2)  # towards the cell
        steepness, bends = known_mean(np.abs(slopes), (1, 2)), known_mean(np.abs(np.diff(slopes, axis=2)), (1, 2))
        across = np.abs(offsets[:, 1, 0] - offsets[:, 0, 0]) / length
        # Beyond an end: how far each of the last slopes would carry the value, and the steps that time has moved on.
        beyond = np.column_stack([slopes[:, 0], np.where(is_start, -1, 1)]) * np.where(is_end, reach, np.nan)[:, None]
        median = known_median(flat)
        return _extended(
            clues._replace(
                situations=clues.situations + np.where(is_end, GAP_CLASSES - 1, np.searchsorted(GAP_LENGTHS, length)),
                typical=np.where(np.isnan(levels[:, 0, 0]), clues.typical, levels[:, 0, 0]),
            ),
            offsets=[flat, misses, beyond, median],
            context=[distances, slopes[:, :, 0], bends, levels[:, :, 0], median + clues.bases.levels],
            doubts=[np.log(reach.clip(min=0.1)), is_end, *map(_log_size, (steepness, bends, across))],
        )

    def _with_series(self, clues: Clues, cells: Cells, stencils: Stencils, columns: Mapping[str, Column]) -> Clues:
        assert cells.place is not None
        measure, times = self.anchoring.measure, cells.place.times
        echoes = [cycle_echoes(cells, stencils, measure, cycle) for cycle in self.cycles]
        echoes += [self.peers.echoes(cells, stencils, measure)] if self.peers else []
        related = [related_echoes(cells, stencils, measure, *each) for each in self.related.items()]

        track = cells.place.track(cells.target, measure)
        steps = np.abs(measure.offsets(track.values, np.roll(track.values, 1)))
        steps[np.diff(track.entities, prepend=-1) != 0] = np.nan
        restlessness = entity_mean(cells, track, steps, reads_previous=True)

        neighbours = measure.offsets(cells.nearby(measure).values, clues.bases.levels[:, None, None])
        matches = [share_label(cells, columns[name], cells.neighbour_rows(measure)) for name in self.matched]
        matching = [known_mean(np.where(match == 1, neighbours, np.nan), (1, 2)) for match in matches]
        return _extended(
            clues,
            offsets=[*echoes, *related, *matching],
            context=[
                times,
                restlessness,
                *(times / cycle % 1 for cycle in self.cycles),
                *(match[:, :, 0] for match in matches),
            ],
            doubts=[_log_size(restlessness), *(np.isnan(each[:, 0]) for each in echoes)],
        )


def share_label(cells: Cells, column: Column, rows: np.ndarray) -> np.ndarray:
    """1 where these rows [cells, 2, count] of the history hold the cell's own label, 0 where another, or else NaN."""
    place, labels = cells.place, column.labels
    assert place is not None and labels is not None
    indexes = place.history.remember(("labels", column.name), lambda: labels.encode(place.column(column.name)))
    theirs, own = take(indexes, rows), column.indexes(cells.row)[:, None, None]
    return np.where((theirs >= 0) & (own >= 0), theirs == own, np.nan)


def _log_size(sizes: np.ndarray) -> np.ndarray:
    """[cells, 2]: its logarithm, and whether it has none for being zero up to rounding."""
    is_zero = sizes < 1e-12
    return np.column_stack([np.log(np.where(is_zero, np.nan, sizes)), is_zero])


def _extended(clues: Clues, offsets: list[np.ndarray], context: list[np.ndarray], doubts: list[np.ndarray]) -> Clues:
    return clues._replace(
        offsets=np.column_stack([clues.offsets, *offsets]),
        context=np.column_stack([clues.context, *context]),
        doubts=np.column_stack([clues.doubts, *doubts]),
    )
