"""What the network sees of a panel: each row's nearest other waves, and what all entities showed in its period."""

from functools import cached_property

import numpy as np
from msgspec import field

from ...stored import Stored
from ...table.series import Timeline, spans

MAX_WAVES = 16  # a row attends to this many, so memory is linear in a series' length


class Panel(Stored):
    """What a model knows of its panel."""

    entity: str | None  # None for a single series
    period: str
    waves: int
    step: float  # the usual time between two waves
    periods: list[float] = field(default_factory=list)
    traits: list[int] = field(default_factory=list)  # number columns that never change within an entity
    # Per number target and period: how many entities were seen, and the sums of their deviations from their own
    # means, plain and then weighted by each trait. So a station in the north learns what that day was like there.
    counts: list[list[float]] = field(default_factory=list)
    sums: list[list[list[float]]] = field(default_factory=list)

    @classmethod
    def fit(cls, entity: str | None, period: str, timeline: Timeline) -> "Panel":
        steps = np.diff(timeline.times)[np.diff(timeline.entities) == 0]
        waves = int(np.clip(np.bincount(timeline.entities).max() - 1, 1, MAX_WAVES))
        return cls(entity, period, waves, float(np.median(steps)) if len(steps) else 1.0)

    def learn_periods(
        self, timeline: Timeline, values: np.ndarray, known: np.ndarray, loadings: np.ndarray
    ) -> np.ndarray:
        """Stores what entities show in each period, from `values` [rows, targets] where `known`.

        Returns each row's period mean without its own part, as a gap will meet it.
        """
        periods, index = np.unique(timeline.times, return_inverse=True)
        self.periods = periods.tolist()
        others = np.zeros(values.shape, np.float32)
        for i, (value, present) in enumerate(zip(values.T, known.T, strict=True)):
            level = np.bincount(timeline.entities, value * present) / (np.bincount(timeline.entities, present) + 1)
            parts = loadings * (value - level[timeline.entities]) * present
            sums, counts = np.array([np.bincount(index, part) for part in parts]), np.bincount(index, present)
            others[:, i] = ((sums[:, index] - parts) * loadings).sum(0) / (counts[index] - present + 1)
            self.sums.append(sums.tolist())
            self.counts.append(counts.tolist())
        return np.where(known, others, self.period_means(timeline.times, loadings))

    @cached_property
    def curves(self) -> list[tuple[np.ndarray, np.ndarray]]:
        pairs = zip(np.array(self.sums), np.array(self.counts), strict=True)
        return [(np.array(self.periods)[counts > 0], (sums / (counts + 1))[:, counts > 0]) for sums, counts in pairs]

    def period_means(self, times: np.ndarray, loadings: np.ndarray) -> np.ndarray:
        """[rows, targets]. A period not seen in training lies between its neighbours, or beyond them is average."""
        means = np.zeros((len(times), len(self.curves)), np.float32)
        for i, (periods, factors) in enumerate(self.curves):
            for loading, factor in zip(loadings, factors, strict=True):
                means[:, i] += loading * np.interp(times, periods, factor, left=0, right=0)
        return means


class Neighbours:
    """Finds each row's nearest waves among the rows that have a known target."""

    def __init__(self, timeline: Timeline, has_target: np.ndarray, values: np.ndarray, known: np.ndarray) -> None:
        self.entities, self.has_target = timeline.entities, has_target
        self.waves = np.flatnonzero(has_target)
        self.wave_entities = self.entities[self.waves]
        parts = np.stack([values * known, known], 1)[self.waves]  # [waves, 2, targets]
        self.running = np.concatenate([np.zeros((1, *parts.shape[1:])), parts.cumsum(0, dtype=np.float64)])

    def around(self, rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The waves' rows [B, K], which of them exist, and the entity's means beyond them [B, 2 * targets]."""
        first, end = spans(self.wave_entities, self.entities[rows])
        here, own_waves = np.searchsorted(self.waves, rows), np.where(self.has_target[rows], 1, 0)
        # A window around the row, shifted to stay within its entity. It skips the row's own wave.
        start = np.maximum(first, np.minimum(here - count // 2, end - own_waves - count))
        picks = start[:, None] + np.arange(count)
        picks += np.where(picks >= here[:, None], own_waves[:, None], 0)
        present, stop = picks < end[:, None], np.minimum(start + count + own_waves, end)
        far_sums, far_counts = (
            self.running[end] - self.running[stop] + self.running[start] - self.running[first]
        ).transpose(1, 0, 2)
        far_means = np.hstack([np.where(far_counts > 0, far_sums / far_counts.clip(min=1), 0), np.sign(far_counts)])
        found = self.waves[np.where(present, picks, 0)] if len(self.waves) else picks
        return np.where(present, found, rows[:, None]), present, far_means.astype(np.float32)
