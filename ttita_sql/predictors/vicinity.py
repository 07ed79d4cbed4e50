"""Corrects a guess by how the same predictors missed the known rows that lie closest to it.

Trees and networks see a number in a few hundred steps at best. They cannot tell one street from the next by its
coordinates, nor notice that rows with the very same amount belong together. Their misses then gather in places.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from ..stored import Stored
from ..table.column import Column
from ..table.table import Table
from .estimates import LabelEstimate, NumberEstimate
from .one_hot import one_hot

NEIGHBOURS = 12
LEAST_SIZE = 1e-4  # in standard deviations. Smaller ones are lost in the donors' float32.


def points_of(by: Sequence[str], table: Table, columns: Mapping[str, Column], rows: np.ndarray) -> np.ndarray:
    """[rows, len(by)] in standard deviations. NaN stands for missing, and for a number beyond the training range."""
    points = np.empty((len(rows), len(by)), np.float32)
    for axis, column in enumerate(columns[name] for name in by):
        assert column.scale is not None
        numbers = column.numbers(table)[rows]
        points[:, axis] = np.where(column.scale.beyond(numbers) > 0, np.nan, column.scale.standardize(numbers))
    return points


def search_tree(points: np.ndarray) -> Any:
    from scipy.spatial import KDTree

    return KDTree(points, balanced_tree=False)


class Nearest(NamedTuple):
    """Both are [rows, NEIGHBOURS]. A row that lacks a coordinate is infinitely far from every donor."""

    distances: np.ndarray
    donors: np.ndarray

    @classmethod
    def find(cls, tree: Any, points: np.ndarray) -> Self:
        shape, is_placed = (len(points), NEIGHBOURS), ~np.isnan(points).any(1)
        distances, donors = np.full(shape, np.inf), np.zeros(shape, np.int64)
        distances[is_placed], donors[is_placed] = tree.query(points[is_placed], NEIGHBOURS)
        return cls(distances, donors)

    def weights(self, reach: float) -> np.ndarray:
        """1 for a donor at the very same point, and a half for one that is `reach` away."""
        return np.asarray(1 / (1 + (self.distances / reach) ** 2))


class Vicinity(Stored):
    """The donors are known rows of one target, at least NEIGHBOURS of them."""

    by: list[str]  # the one or two numbers or times that place a row
    points: np.ndarray  # [donors, len(by)]
    truth: np.ndarray  # [donors] standardized numbers, or indexes of labels
    guesses: np.ndarray  # [donors] standardized numbers, or [donors, labels] probabilities
    reach: float
    prior: float  # a correction is held back as if by this many donors that were guessed exactly
    is_relative: bool = False  # whether a positive number is corrected by a factor
    pull: float = 0  # how much it also counts that a donor was guessed higher or lower than this row
    held_out: int = 0  # the last so many donors were held out of training

    def as_scored(self) -> Self:
        """Without the held-out rows, so that it can be tested on them."""
        kept = slice(len(self.points) - self.held_out)
        return replace(self, points=self.points[kept], truth=self.truth[kept], guesses=self.guesses[kept], held_out=0)

    @cached_property
    def _tree(self) -> Any:
        return search_tree(self.points)

    def nearest(self, table: Table, columns: Mapping[str, Column], rows: np.ndarray) -> Nearest:
        return Nearest.find(self._tree, points_of(self.by, table, columns, rows))

    def corrected(self, estimate: Any, column: Column, nearest: Nearest) -> Any:
        if isinstance(estimate, LabelEstimate):
            return self._corrected_labels(estimate, nearest)
        return self._corrected_numbers(estimate, column, nearest)

    def _corrected_numbers(self, estimate: NumberEstimate, column: Column, nearest: Nearest) -> NumberEstimate:
        """Only the best guess moves. Moving the distribution too would take draws off common values such as zero."""
        scale = column.scale
        assert scale is not None
        truth, guesses = (each[nearest.donors].astype(np.float64) for each in (self.truth, self.guesses))
        own, misses, weights = scale.standardize(estimate.means), truth - guesses, nearest.weights(self.reach)
        if self.is_relative:
            zero = -scale.mean / scale.deviation
            # With half of the truth as its least size, a donor that was guessed near zero can at most triple a guess.
            sizes = np.maximum(guesses - zero, (truth - zero) / 2).clip(min=LEAST_SIZE)
            misses *= (own[:, None] - zero) / sizes
        misses += self.pull * (guesses - own[:, None])
        shifts = (weights * misses).sum(1) / (weights.sum(1) + self.prior)
        # A guess that follows its row beyond the training range has left every donor behind.
        stays = (shifts == 0) | (scale.beyond(estimate.means) > 0)
        return NumberEstimate(np.where(stays, estimate.means, scale.restore(own + shifts)), estimate.distribute)

    def _corrected_labels(self, estimate: LabelEstimate, nearest: Nearest) -> LabelEstimate:
        """Each label's odds grow by how much more often the donors had it than was expected of them."""
        weights, labels = nearest.weights(self.reach), self.guesses.shape[1]
        observed, expected = np.full((2, len(weights), labels), self.prior, float)
        for weight, donors in zip(weights.T, nearest.donors.T, strict=True):
            observed += weight[:, None] * one_hot(self.truth[donors], labels)
            expected += weight[:, None] * self.guesses[donors]

        def tilted(probabilities: np.ndarray) -> np.ndarray:
            odds = probabilities * observed / expected
            return np.asarray(odds / odds.sum(1, keepdims=True))

        return LabelEstimate(tilted(estimate.scores), lambda key: tilted(estimate.distribute(key)))
