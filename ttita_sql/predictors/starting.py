"""What related numbers tell trees of a target: features, and a first guess for them to correct."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from ..stored import Stored
from ..table.column import Column
from ..table.table import Table
from .learner import Lesson
from .related import Related

MOST_UNEXPLAINED = 0.6  # of the target's variance. A first guess that leaves more would only add its own noise.
CHECKED_ROWS = 2_000
# Errors grow with a positive number's size, so corrections are counted in this power of the first guess.
STRETCH_POWER = 0.5


class Begun(NamedTuple):
    features: np.ndarray  # [rows, F]
    guesses: np.ndarray  # [rows] standardized
    stretches: np.ndarray  # [rows] the unit of each row's correction

    def rest(self, truth: np.ndarray) -> np.ndarray:
        """What is left for the trees to learn."""
        return np.asarray((truth - self.guesses) / self.stretches)


class Start(Stored):
    target: str
    related: Related | None  # the target's own group, or else the one that says most of it
    has_guess: bool = False

    @classmethod
    def fit(cls, lesson: Lesson) -> Self:
        target = lesson.target.name

        def relevance(group: Related) -> tuple[bool, float]:
            return target in group.names, max(lesson.relevance.get(name, 0) for name in group.names)

        related = max(lesson.find_related(), key=relevance, default=None)
        if related is None or target not in related.names:
            return cls(target, related)
        start, rows = cls(target, related, has_guess=True), lesson.training[:CHECKED_ROWS]
        truth, guesses = lesson.truth(rows), start.read(lesson.table, lesson.columns, rows).guesses
        start.has_guess = bool(((truth - guesses) ** 2).mean() < MOST_UNEXPLAINED * truth.var())
        return start

    def read(self, table: Table, columns: Mapping[str, Column], rows: np.ndarray) -> Begun:
        guesses, stretches = np.zeros(len(rows)), np.ones(len(rows))
        if self.related is None:
            return Begun(np.empty((len(rows), 0)), guesses, stretches)
        levels = self.related.levels(table, columns, rows)
        is_target = np.array(self.related.names) == self.target
        levels[:, is_target] = np.nan
        explained = self.related.explain(levels)
        expected, variances = explained.expected[:, is_target], explained.variances[:, is_target]  # [rows, 1 or 0]
        surprises = np.where(np.isnan(levels), np.nan, explained.surprises)[:, ~is_target]
        if self.has_guess:
            axis, scale = self.related.axes[is_target.argmax()], columns[self.target].scale
            assert scale is not None
            numbers = axis.numbers(expected[:, 0], variances[:, 0])
            guesses = scale.standardize(numbers)
            if axis.is_logged:
                stretches = (numbers / axis.unit / np.exp(axis.mean)) ** STRETCH_POWER
        return Begun(np.hstack([expected, variances, surprises]), guesses, stretches)
