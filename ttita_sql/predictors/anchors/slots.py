"""A label of a series is predicted by its slot: the same as the one before, the same as the one after, and so on.

What is learned of slots holds for all labels alike, however many there are.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...stored import Stored
from ...table.column import Column
from ...table.series_history import Nearby, Track
from ..base import Task
from ..features import Features
from ..forest import Forest
from ..residuals import Guesses
from .cells import Cells
from .clues import MAX_MATCHED, share_label
from .lessons import Examples, plan_boosting, read_row, row_numbers

NEIGHBOURS = 6  # on each side
COMMONEST = 4  # labels, which have a slot of their own
NEIGHBOUR_SLOTS = 3  # the nearest label, that on the other side, and the commonest among all neighbours
SLOTS = NEIGHBOUR_SLOTS + COMMONEST + 1  # the last is for any other label
FEWEST_SLOT_CELLS = 10
LEAST_PROBABILITY = 1e-4  # shared among all labels, so that none is impossible


class Slots(NamedTuple):
    nearby: Nearby  # its values are indexes of labels
    rows: np.ndarray  # of the neighbours, in the history
    distances: np.ndarray  # [cells, 2] to the nearest on each side, in steps
    labels: np.ndarray  # [cells, SLOTS - 1] with NaN for a slot that is empty

    @classmethod
    def of(cls, cells: Cells, column: Column) -> "Slots":
        place, labels = cells.place, column.labels
        assert place is not None and labels is not None and cells.series is not None

        def compute() -> Track:
            indexes = labels.encode(place.column(column.name))
            return Track(place.history.entities, place.history.times, np.where(indexes < 0, np.nan, indexes))

        track = place.history.remember(("label track", column.name), compute)
        nearby = track.around(place.entities, place.times, NEIGHBOURS, cells.skipped)
        distances = np.abs(nearby.times[:, :, 0] - place.times[:, None]) / cells.series.step
        # A tie goes to the earlier label, which is the usual carrying forward.
        is_later_nearer = np.nan_to_num(distances[:, 1:], nan=np.inf) < np.nan_to_num(distances[:, :1], nan=np.inf)
        nearest = np.where(is_later_nearer, nearby.values[:, ::-1, 0], nearby.values[:, :, 0])
        by_nearness = nearby.values.transpose(0, 2, 1).reshape(len(cells), 2 * NEIGHBOURS)
        votes = (by_nearness[:, :, None] == by_nearness[:, None, :]).sum(2)
        usual = by_nearness[np.arange(len(cells)), votes.argmax(1)]
        commonest = np.where(np.arange(COMMONEST) < len(labels), np.arange(COMMONEST), np.nan)
        slots = np.column_stack([nearest, usual, np.tile(commonest, (len(cells), 1))])
        return cls(nearby, track.rows_at(nearby.positions), distances, slots)

    def holding(self, truth: np.ndarray) -> np.ndarray:
        """The first slot that holds each true label."""
        return np.column_stack([self.labels == truth[:, None], np.ones(len(truth), bool)]).argmax(1)

    def probabilities(self, by_slot: np.ndarray, column: Column) -> np.ndarray:
        """[cells, labels] from [cells, SLOTS]. A cell with no neighbour gets NaN, which abstains."""
        assert column.labels is not None
        shares = column.labels.counts / column.labels.counts.sum()
        rarer = np.where(np.arange(len(shares)) < COMMONEST, 0, shares)
        probabilities = by_slot[:, -1:] * rarer / (rarer.sum() or 1) + LEAST_PROBABILITY * shares
        for labels, chances in zip(self.labels.T, by_slot.T, strict=False):
            cells = np.flatnonzero(~np.isnan(labels))
            probabilities[cells, labels[cells].astype(np.int64)] += chances[cells]
        probabilities[np.isnan(self.labels[:, 0])] = np.nan
        return np.asarray(probabilities / probabilities.sum(1, keepdims=True))


class SlotLearner(Stored):
    """Boosted trees that choose a slot, from the neighbours and the row."""

    features: Features
    matched: list[str]  # other labels, whose changes may go with the target's
    slots: np.ndarray  # the slot of each of the forest's outputs
    forest: Forest

    @classmethod
    def fit(cls, task: Task, target: str, fold: int | None, earlier: "SlotLearner | None") -> "SlotLearner | None":
        """With no fold it learns from all rows. An `earlier` one settles the count of trees."""
        column, series = task.columns[target], task.table.series
        assert series is not None
        allowed = np.ones(len(task.table), bool) if fold is None else task.split.training(fold)
        examples = Examples.of(task, target, allowed, [], is_training=True)
        slots = Slots.of(examples.cells, column)
        truth = _true_slots(slots, examples.cells, column)
        learned = np.flatnonzero(np.bincount(truth[truth >= 0], minlength=SLOTS) >= FEWEST_SLOT_CELLS)
        if len(learned) < 2:
            return None
        features, row = examples.row_features(task, column, examples.cells.row[target], unread=[])
        varying = [name for name in task.relevance[target] if name not in (*series.names, *series.constants)]
        matched = [name for name in varying if task.columns[name].kind == "category"][:MAX_MATCHED]

        def lesson(cells: Cells, slots: Slots, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            truth = _true_slots(slots, cells, column)
            usable = np.isin(truth, learned)
            return _matrix(cells, slots, row, [task.columns[name] for name in matched])[usable], np.searchsorted(
                learned, truth[usable]
            )

        boosting, checked = plan_boosting(task, examples, len(learned))._replace(loss="log_loss"), None
        if earlier is not None:
            boosting = boosting._replace(rounds=earlier.forest.rounds)
        elif fold is not None:
            cells = Examples.of(task, target, task.split.folds[fold], [], is_training=False).cells
            checked = lesson(cells, Slots.of(cells, column), read_row(features, cells.row, task.columns))
        return cls(features, matched, learned, Forest.fit(*lesson(examples.cells, slots, row), boosting, checked))

    def guess(self, cells: Cells, columns: Mapping[str, Column]) -> Guesses:
        slots, row = Slots.of(cells, columns[cells.target]), read_row(self.features, cells.row, columns)
        by_slot = np.zeros((len(cells), SLOTS))
        by_slot[:, self.slots] = self.forest.probabilities(
            _matrix(cells, slots, row, [columns[name] for name in self.matched])
        )
        return Guesses(slots.probabilities(by_slot, columns[cells.target]), row_numbers(self.features, row))


def _true_slots(slots: Slots, cells: Cells, column: Column) -> np.ndarray:
    """-1 for a cell with no neighbour. Where every label has a slot of its own, the neighbours' slots go unused."""
    assert column.labels is not None
    truth = column.indexes(cells.row)
    chosen = NEIGHBOUR_SLOTS + truth if len(column.labels) <= COMMONEST else slots.holding(truth)
    return np.where(np.isnan(slots.labels[:, 0]) | (truth < 0), -1, chosen)


def _matrix(cells: Cells, slots: Slots, row: np.ndarray, matched: list[Column]) -> np.ndarray:
    values = slots.nearby.values
    neighbours = values.reshape(len(cells), 2 * NEIGHBOURS)
    count = (~np.isnan(neighbours)).sum(1, keepdims=True)
    shares = (neighbours[:, None, :] == slots.labels[:, :, None]).sum(2) / count.clip(min=1)
    run_lengths = np.cumprod(values == values[:, :, :1], axis=2).sum(2)
    agreements = slots.labels[:, :NEIGHBOUR_SLOTS] == np.roll(slots.labels[:, :NEIGHBOUR_SLOTS], 1, axis=1)
    is_later_nearer = slots.labels[:, :1] != values[:, :1, 0]
    matches = [share_label(cells, column, slots.rows[:, :, :1])[:, :, 0] for column in matched]
    matches = [np.where(is_later_nearer, match[:, ::-1], match) for match in matches]
    nearest = [values[:, :, 0], values[:, :, 1], slots.labels[:, :NEIGHBOUR_SLOTS], slots.distances]
    return np.column_stack(
        [*nearest, np.abs(np.diff(slots.distances)), shares, count, run_lengths, agreements, *matches, row]
    )
