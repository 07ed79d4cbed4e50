"""A row's numbers, times and labels as a matrix of floats near 1, with NaN for missing."""

from collections.abc import Mapping

import numpy as np

from ..stored import Stored
from ..table.column import Column
from ..table.table import Table
from ..table.values import CALENDAR_CYCLES
from .learner import Lesson

MAX_INDICATED_LABELS = 5  # up to this many get a feature each. More are described by what the target is like with them.
MAX_COMPONENTS = 4
DESCRIBING_LABELS = 32  # of a target, the commonest
PRIOR_ROWS = 5  # a label's description is drawn towards the average as if by this many average rows
CROSS_FITTED_BELOW = 50  # rows for each label. With fewer, a training row's own target would show through its label.
CROSS_FITTING_PARTS = 5
MAX_CORRECTED_NUMBERS = 16


class Feature(Stored):
    """What is read of one column."""

    column: str
    embedding: np.ndarray | None = None  # [labels + 1, width], with NaN in the last row for NULL and unseen labels
    calendar: bool = False  # whether a time also gives its place in the year, the week and the day

    @property
    def width(self) -> int:
        return (
            self.embedding.shape[1] if self.embedding is not None else 1 + len(CALENDAR_CYCLES) if self.calendar else 1
        )

    def read(self, table: Table, column: Column, rows: np.ndarray) -> np.ndarray:
        if self.embedding is not None:
            return np.asarray(self.embedding[column.indexes(table)[rows]])
        standardized = column.standardized(table)[rows, None]
        if not self.calendar:
            return standardized
        return np.hstack([standardized, column.numbers(table)[rows, None] / CALENDAR_CYCLES % 1])


class Features(Stored):
    parts: list[Feature]

    @classmethod
    def fit(cls, lesson: Lesson, most_columns: int, calendar: bool = False) -> tuple["Features", np.ndarray]:
        """Reads the most relevant columns. Also gives the matrix of the lesson's training rows."""
        parts, blocks, outcomes = [], [], _outcomes(lesson)
        for name in list(lesson.relevance)[:most_columns]:
            column = lesson.columns[name]
            if column.labels is None:
                part = Feature(name, calendar=calendar and column.kind == "time")
                block = part.read(lesson.table, column, lesson.training)
            else:
                indexes = column.indexes(lesson.table)[lesson.training]
                embedding, block = _embed_labels(indexes, len(column.labels), outcomes)
                part = Feature(name, embedding)
            parts.append(part)
            blocks.append(block)
        return cls(parts), np.hstack(blocks)

    def read(self, table: Table, columns: Mapping[str, Column], rows: np.ndarray) -> np.ndarray:
        return np.hstack([part.read(table, columns[part.column], rows) for part in self.parts], dtype=np.float64)

    def numbers(self, matrix: np.ndarray) -> np.ndarray:
        """The features in which a draw corrects the slope: the first of each of the most relevant columns."""
        starts = np.cumsum([0, *(part.width for part in self.parts[:-1])])
        return matrix[:, starts[:MAX_CORRECTED_NUMBERS]]


def _outcomes(lesson: Lesson) -> np.ndarray:
    """[training rows, outputs], centred: the number, or indicators of the commonest labels."""
    truth = lesson.truth(lesson.training)[:, None]
    outcomes = truth if lesson.target.is_numeric else truth == np.arange(min(DESCRIBING_LABELS, truth.max() + 1))
    return np.asarray(outcomes - outcomes.mean(0))


def _embed_labels(indexes: np.ndarray, labels: int, outcomes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An embedding [labels + 1, width], and the features of the rows that it was learned from."""
    known = indexes >= 0
    if labels <= MAX_INDICATED_LABELS:
        indicators = np.eye(labels)[:, : 1 if labels == 2 else labels]
        embedding = np.vstack([2 * indicators, np.full(indicators.shape[1], np.nan)]).astype(np.float32)
        return embedding, embedding[indexes].astype(np.float64)

    def mean_outcomes(among: np.ndarray, values: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(among & known)
        sums = np.column_stack([np.bincount(indexes[rows], value, labels) for value in values[rows].T])
        means = sums / (np.bincount(indexes[rows], minlength=labels)[:, None] + PRIOR_ROWS)
        return np.vstack([means, np.full(values.shape[1], np.nan)])

    means = mean_outcomes(known, outcomes)[:-1]
    counts = np.bincount(indexes[known], minlength=labels)[:, None]
    variances, directions = np.linalg.eigh(means.T @ (means * counts) / max(1, counts.sum()))
    components = outcomes @ directions[:, ::-1][:, :MAX_COMPONENTS] / np.sqrt(max(variances[-1], 1e-12))
    embedding = mean_outcomes(known, components).astype(np.float32)
    features = embedding[indexes].astype(np.float64)
    if known.sum() < CROSS_FITTED_BELOW * labels:
        parts = np.arange(len(indexes)) % CROSS_FITTING_PARTS
        for part in range(CROSS_FITTING_PARTS):
            features[parts == part] = mean_outcomes(parts != part, components)[indexes[parts == part]]
    return embedding, features
