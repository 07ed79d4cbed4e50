"""What other entities showed around a cell's period. It is read from the model's history, never from the batch."""

from typing import NamedTuple

import numpy as np

from ...stored import Stored
from ...table.series import Series
from ...table.series_history import NOWHERE, find_sorted
from ...table.values import as_numbers
from .cells import NEIGHBOURS, Cells
from .measure import Measure
from .stencils import Stencils, known_mean

MAX_GRID_CELLS = 4_000_000
LEAST_DENSITY = 0.1  # below this share of all entities' periods, they hardly have periods in common
PARTS = 8  # of the entities. Each follows the trend of the others, in which it has no share.
WILD_STEP = 5  # mean steps of the entity
# Choosing an entity's own peers takes many periods, and time in the square of the entities.
FEWEST_PERIODS, MAX_ENTITIES, MAX_COMPARED_PERIODS = 40, 1_500, 4_000
PEERS = 12
ERAS = 5  # an era's peers are chosen and weighted on the other eras, so that no cell helps to predict itself
PRIOR_PERIODS = 12  # a ridge penalty, which counts as this many periods without any relation


class Grid(NamedTuple):
    periods: np.ndarray
    levels: np.ndarray  # [entities + 1, periods + 1] with NaN in the last of each, for NOWHERE
    steps: np.ndarray  # [entities, periods - 1] with wild ones clipped
    trends: np.ndarray  # [PARTS + 1, periods + 1] the running sum of the mean step; the last is of all entities

    @classmethod
    def of(cls, series: Series, target: str, measure: Measure) -> "Grid | None":
        history = series.history
        if history is None or target not in history.columns or len(history.hashes) < 2:
            return None

        def compute() -> Grid | None:
            periods, places = np.unique(history.times, return_inverse=True)
            size = len(history.hashes) * len(periods)
            if size > min(MAX_GRID_CELLS, len(places) / LEAST_DENSITY):
                return None
            levels = np.full((len(history.hashes) + 1, len(periods) + 1), np.nan)
            levels[history.entities, places] = measure.levels(as_numbers(history.columns[target]))
            steps = measure.offsets(levels[:-1, 1:-1], levels[:-1, :-2])
            limits = WILD_STEP * np.nan_to_num(known_mean(np.abs(steps), 1))[:, None]
            steps = steps.clip(-limits, limits)
            return cls(periods, levels, steps, _trends(steps))

        return history.remember(("grid", target, measure), compute)


def _trends(steps: np.ndarray) -> np.ndarray:
    parts = np.arange(len(steps)) % PARTS
    means = np.array([known_mean(steps[parts != part], 0) for part in range(PARTS + 1)])
    sums = np.pad(np.nan_to_num(means).cumsum(1), ((0, 0), (1, 0)))
    is_linked = np.pad(~np.isnan(means), ((0, 0), (1, 1)))
    return np.pad(
        np.where(is_linked[:, 1:] | is_linked[:, :-1], sums, np.nan), ((0, 0), (0, 1)), constant_values=np.nan
    )


class Peers(Stored):
    """The entities that move most like each one. With too few periods to tell, there is only the common trend."""

    era_starts: np.ndarray  # [ERAS - 1]
    entities: np.ndarray  # [eras, entities, peers]
    weights: np.ndarray  # likewise, of a regression on the peers' steps, each in units of its own
    step_sizes: np.ndarray  # [entities]

    @classmethod
    def fit(cls, series: Series, target: str, measure: Measure) -> "Peers | None":
        if (grid := Grid.of(series, target, measure)) is None:
            return None
        count, steps = len(grid.steps), grid.steps[:, -MAX_COMPARED_PERIODS:]
        if steps.shape[1] < FEWEST_PERIODS or count > MAX_ENTITIES:
            return cls(np.empty(0), np.empty((1, 0, 0), np.int32), np.empty((1, 0, 0)), np.empty(0))
        steps = steps - known_mean(steps, 1)[:, None]
        sizes = np.sqrt(np.nan_to_num(known_mean(steps**2, 1))) + 1e-30
        eras = np.arange(steps.shape[1]) * ERAS // steps.shape[1]
        chosen = [_regress_on_peers(steps[:, eras != era] / sizes[:, None]) for era in range(ERAS)]
        starts = grid.periods[-steps.shape[1] :][np.searchsorted(eras, np.arange(1, ERAS))]
        entities, weights = (np.array(part) for part in zip(*chosen, strict=True))
        return cls(starts, entities.astype(np.int32), weights.astype(np.float32), sizes)

    def echoes(self, cells: Cells, stencils: Stencils, measure: Measure) -> np.ndarray:
        """[cells, stencils] in the common trend, followed by as many among the entity's own peers if it has any."""
        series = cells.series
        assert series is not None and series.history is not None and cells.place is not None
        grid = Grid.of(series, cells.target, measure)
        assert grid is not None
        entities = find_sorted(series.history.hashes, series.hashes(cells.row))
        now = np.where(cells.lacks_peers, NOWHERE, find_sorted(grid.periods, cells.place.times))[:, None]
        around = find_sorted(grid.periods, cells.nearby(measure).times.reshape(-1, 2 * NEIGHBOURS))

        def echoes_of(levels: np.ndarray, sources: np.ndarray) -> np.ndarray:
            return stencils.echoes(measure.offsets(levels[sources[:, None], now], levels[sources[:, None], around]))

        common = echoes_of(grid.trends, np.where(entities == NOWHERE, PARTS, entities % PARTS))
        if not len(self.step_sizes):
            return common
        eras = np.searchsorted(self.era_starts, cells.place.times, "right")
        peers = np.where(entities[:, None] == NOWHERE, NOWHERE, self.entities[eras, entities])
        weights = self.weights[eras, entities][:, None, :]
        each = np.stack([echoes_of(grid.levels, peer) / self.step_sizes[peer, None] for peer in peers.T], axis=2)
        # A peer that is missing too is taken to move as the others do.
        leanings = known_mean(each * weights, 2) / known_mean(each * 0 + np.abs(weights) + 1e-9, 2)
        each = np.where(np.isnan(each), leanings[:, :, None] * np.sign(weights), each)
        return np.hstack([common, (each * weights).sum(2) * self.step_sizes[entities, None]])


def _regress_on_peers(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each entity's peers and their weights, from standardized steps [entities, periods]."""
    known, filled = (~np.isnan(steps)).astype(float), np.nan_to_num(steps)
    shared_periods = known @ known.T
    correlations = (filled @ filled.T / (shared_periods + 1)).clip(-1, 1)
    evidence = np.abs(correlations) * shared_periods / (shared_periods + PRIOR_PERIODS)
    np.fill_diagonal(evidence, -1)
    peers = np.argsort(-evidence, axis=1, kind="stable")[:, : min(PEERS, len(steps) - 1)]
    # Correlations over different periods need not be consistent, so the negative eigenvalues are dropped.
    among = correlations[peers[:, :, None], peers[:, None, :]]
    eigenvalues, eigenvectors = np.linalg.eigh(among)
    penalty = PRIOR_PERIODS / (np.take_along_axis(shared_periods, peers, 1).mean(1, keepdims=True) + 1) + 0.1
    projected = np.einsum("epk,ep->ek", eigenvectors, np.take_along_axis(correlations, peers, 1))
    return peers, np.einsum("epk,ek->ep", eigenvectors, projected / (eigenvalues.clip(min=0) + penalty))
