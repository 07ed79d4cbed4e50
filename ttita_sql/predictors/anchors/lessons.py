"""The examples from which one target of a task is learned."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...table.column import Column
from ...table.hashing import mix, uniform
from ...table.table import Table
from ..base import Task
from ..features import Features
from ..forest import Boosting
from ..learner import SHARED_GAP_STRENGTH, Lesson
from ..relevance import measure_relevance
from .anchoring import Anchor
from .cells import Cells
from .examples import as_gaps, random_keys, shuffled_known_rows
from .nearby import ColumnAnchor, SheetAnchor

MAX_ROW_FEATURES = 24
MOST_REPEATS = 4  # of a row, each time in another run of gaps
FALLBACK_SHARE = 0.08  # of the examples that lack their first anchor in the row, so that the next is learned too


class Effort(NamedTuple):
    examples: int  # for all targets together
    learning_rate: float
    rounds: int


EFFORTS = {"fast": Effort(60_000, 0.2, 60), "normal": Effort(300_000, 0.08, 300), "best": Effort(1_000_000, 0.04, 900)}
# Anchored to a column of its own row, a target leaves the trees little that plain ones have not learned already.
ROW_EFFORTS = {"fast": Effort(20_000, 0.3, 15), "normal": Effort(50_000, 0.2, 40), "best": EFFORTS["normal"]}
FEWEST_EXAMPLES = 5_000  # that a target may use, however many targets there are
ENOUGH_EXAMPLES = 20_000  # more are not made by repeating rows


class Examples(NamedTuple):
    cells: Cells
    distinct: int  # the cells repeat their rows after this many
    effort: Effort

    @classmethod
    def of(
        cls,
        task: Task,
        target: str,
        allowed: np.ndarray,
        anchors: list[Anchor],
        is_training: bool,
        most: int | None = None,
    ) -> "Examples":
        table, seed = task.table, task.options.seed
        sheet = next((anchor for anchor in anchors if isinstance(anchor, SheetAnchor)), None)
        has_runs = sheet is not None or table.series is not None
        is_in_row = not has_runs and any(isinstance(anchor, ColumnAnchor) for anchor in anchors)
        effort = (ROW_EFFORTS if is_in_row else EFFORTS)[task.options.effort]
        affordable = max(FEWEST_EXAMPLES, effort.examples // len(task.targets))
        most = min(affordable, most or affordable)
        distinct = shuffled_known_rows(table, target, allowed, seed)[:most]
        repeats = int(np.clip(min(most, ENOUGH_EXAMPLES) // max(1, len(distinct)), 1, MOST_REPEATS)) if has_runs else 1
        rows = np.tile(distinct, repeats)
        row_keys = mix(random_keys(rows, target, seed))
        turns = np.arange(repeats).repeat(len(distinct))
        cells = as_gaps(table, target, rows, mix(row_keys, turns), sheet, is_spare=is_training & (turns > 0))

        shared = task.shared_gap_masks(target, SHARED_GAP_STRENGTH if is_training else 1)
        spared = [*(table.series.names if table.series else []), *(sheet.columns if sheet else [])]
        hidden = {name: mask[rows] for name, mask in shared.items() if name not in spared}
        for place, anchor in enumerate(anchors[:-1]):
            if is_training and isinstance(anchor, ColumnAnchor):
                is_lacking = uniform(row_keys) < FALLBACK_SHARE / (1 + place)
                hidden[anchor.column] = is_lacking | hidden.get(anchor.column, False)
        return cls(replace(cells, row=cells.row.hiding(hidden)), len(distinct), effort)

    def row_features(
        self, task: Task, outcome: Column, truth: pa.Array, unread: list[str]
    ) -> tuple[Features, np.ndarray]:
        """Features of the row for learning `truth`, which has a value for each example, and the examples' matrix."""
        cells, rows = self.cells, np.arange(self.distinct)
        series = cells.series
        unread = [*unread, *([series.entity] if series and series.entity else [])]
        columns = {name: column for name, column in task.columns.items() if name not in unread} | {
            cells.target: outcome
        }
        table = cells.row.replacing({cells.target: truth}).take(rows)
        rows = rows[table.is_known(cells.target)]
        relevance = measure_relevance(table, columns, [cells.target], np.ones(self.distinct, bool))[cells.target]
        matrix = np.empty((self.distinct, 0))
        if not relevance:
            return Features([]), matrix[np.arange(len(cells)) % self.distinct]
        lesson = Lesson(table, columns, outcome, rows, rows[:0], relevance, task.options, 1)
        features, learned = Features.fit(lesson, MAX_ROW_FEATURES, calendar=True)
        matrix = features.read(table, columns, np.arange(self.distinct))
        matrix[rows] = learned
        return features, matrix[np.arange(len(cells)) % self.distinct]


def read_row(features: Features, row: Table, columns: Mapping[str, Column]) -> np.ndarray:
    return features.read(row, columns, np.arange(len(row))) if features.parts else np.empty((len(row), 0))


def row_numbers(features: Features, matrix: np.ndarray) -> np.ndarray:
    return features.numbers(matrix) if features.parts else matrix


def plan_boosting(task: Task, examples: Examples, outputs: int = 1) -> Boosting:
    effort, repeats = examples.effort, len(examples.cells) // examples.distinct
    # Larger steps where there is little to learn, or where each round grows a tree for each of several outputs.
    rate = effort.learning_rate if examples.distinct > 1_000 and outputs <= 2 else max(effort.learning_rate, 0.15)
    return Boosting(
        rounds=int(effort.rounds * effort.learning_rate / rate),
        learning_rate=rate,
        leaves=int(np.clip(np.sqrt(examples.distinct) / 3, 4, 31)),
        min_leaf_rows=repeats * int(np.clip(examples.distinct // 100, 8, 40)),
        regularization=10,
        feature_share=0.4,
        patience=int(np.ceil(1 / rate)),
        seed=task.options.seed,
    )
