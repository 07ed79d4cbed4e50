"""Weights on a cell's neighbours that estimate the cell. Each set is [cells, 2 sides, count] and sums to 1.

The same weights also apply to another stretch of the series, another column or another entity. How far they miss
there, which is called an echo, suggests how far they miss at the cell.
"""

from typing import NamedTuple

import numpy as np

from ...table.series_history import Nearby
from .cells import Cells
from .measure import Measure


class Window(NamedTuple):
    """Some cells' neighbours, in a series or across a sheet."""

    nearby: Nearby
    lags: np.ndarray  # [cells, 2, count] the neighbours' times less the cell's, in steps

    @property
    def distances(self) -> np.ndarray:
        """[cells, 2] to the nearest neighbour on each side."""
        return np.abs(self.lags[:, :, 0])

    def line(self, damping: float) -> np.ndarray:
        """Beyond an end, the last slope goes on, and shrinks by `damping` with each step."""
        weights, distances = np.zeros(self.lags.shape), self.distances
        is_end = np.isnan(distances[:, ::-1])  # for a side: whether the other one is empty
        reach = damping * (1 - damping**distances) / (1 - damping)
        overshoot = np.nan_to_num(reach / np.abs(self.lags[:, :, 1] - self.lags[:, :, 0]).clip(min=1))
        weights[:, :, 0] = np.where(is_end, 1 + overshoot, distances[:, ::-1] / distances.sum(1, keepdims=True))
        weights[:, :, 1] = np.where(is_end, -overshoot, 0)
        return np.where(np.isnan(self.lags), 0, weights)

    def curve(self) -> np.ndarray:
        """The cubic through two neighbours on each side, by Lagrange's formula. With fewer it has no weights."""
        lags = self.lags[:, :, :2].reshape(-1, 4)
        factors = np.ones(lags.shape)
        for turn in 1, 2, 3:
            others = np.roll(lags, turn, axis=1)
            factors *= others / (others - lags)
        weights = np.zeros(self.lags.shape)
        weights[:, :, :2] = np.nan_to_num(factors).reshape(-1, 2, 2)
        return weights

    def mean(self) -> np.ndarray:
        exists = ~np.isnan(self.lags)
        return exists / exists.sum((1, 2), keepdims=True).clip(min=1)

    def estimate(self, weights: np.ndarray, measure: Measure) -> np.ndarray:
        levels = self.nearby.values
        nearest = np.where(np.isnan(levels[:, 0, 0]), levels[:, 1, 0], levels[:, 0, 0])
        return nearest - echo(weights, measure.offsets(nearest[:, None, None], levels))


class Stencils(NamedTuple):
    line: np.ndarray
    curve: np.ndarray
    mean: np.ndarray

    @classmethod
    def of(cls, window: Window, damping: float) -> "Stencils":
        return cls(window.line(damping), window.curve(), window.mean())

    def echoes(self, rises: np.ndarray) -> np.ndarray:
        """[cells, stencils] from the `rises` [cells, 2 * count] of a value over those around it."""
        rises = rises.reshape(self.line.shape)
        return np.column_stack([echo(self.line, rises), echo(self.curve, rises), echo(self.mean, rises, True)])

    def misses(self, cells: Cells, measure: Measure) -> np.ndarray:
        """The same at known cells themselves."""
        levels = measure.levels(cells.numbers(cells.target))
        return self.echoes(measure.offsets(levels[:, None, None], cells.nearby(measure).values))


def echo(weights: np.ndarray, rises: np.ndarray, allows_gaps: bool = False) -> np.ndarray:
    """By how much a value exceeds the weights' estimate of it, given its `rises` over the values around it."""
    is_read = (weights != 0) & ~np.isnan(rises) if allows_gaps else weights != 0
    weights, rises = (np.where(is_read, part, 0) for part in (weights, rises))
    totals = np.einsum("csn->c", weights)
    return np.asarray(np.einsum("csn,csn->c", weights, rises) / np.where(totals > 0.01, totals, np.nan))


def known_mean(values: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    """As `np.nanmean`, with no warning where nothing is known."""
    counts = (~np.isnan(values)).sum(axis)
    return np.asarray(np.nan_to_num(values).sum(axis) / np.where(counts > 0, counts, np.nan))


def known_median(values: np.ndarray) -> np.ndarray:
    """Likewise for `np.nanmedian` along the last axis, and several times as fast."""
    counts = (~np.isnan(values)).sum(-1, keepdims=True)
    middles = np.concatenate([(counts - 1) // 2, counts // 2], -1)
    return np.asarray(np.take_along_axis(np.sort(values), middles, -1).mean(-1))  # NaN sorts last
