"""Training examples: batches of rows, with some of their known cells hidden afresh."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .cells import Cells
from .network.shapes import Answer, Asked, Batch
from .recipe import Reading

MAX_EXTRA_HIDDEN = 0.4  # each row hides one target, and up to this share of the others
REAL_PATTERNS = 0.5  # the share of rows that also lose what that target's real gaps tend to lack
WAVE_GAPS = 0.12  # the share of a panel's rows that lose the waves around them
EMPTY_WAVES = 0.5  # the share of those that also lose their own cells
SHORT_ANSWER = 31  # tokens
WRITING_COST = 8  # of a token, against that of reading one
SORTED_BATCHES = 16  # rows are sorted by length within this many batches


class Example(NamedTuple):
    batch: Batch
    asked: Asked
    answers: list[Answer]


class Examples:
    def __init__(self, cells: Cells, reading: Reading, seed: int) -> None:
        self.cells, self.reading, self.random = cells, reading, np.random.default_rng(seed)
        layout = cells.layout
        self.is_target = np.array([column.target for column in layout.columns])
        self.texts = layout.targets("text")
        index = (layout.panel.entity, layout.panel.period) if layout.panel else ()
        self.is_index = np.array([column.name in index for column in layout.columns])
        # Text has far more to learn than a number, so it is asked for about as often as all the rest.
        self.weights = self.is_target.astype(float)
        self.weights[self.texts] = max(1, len(layout.targets("number", "category")) / max(1, len(self.texts)))

    def hide(self, rows: np.ndarray) -> np.ndarray:
        """The cells [rows, C] that the network may not read. Each row has one target in focus, which is always hidden."""
        known, random = self.cells.known[rows], self.random
        if not self.reading.joint:
            return np.broadcast_to(self.is_target, known.shape)
        rates = np.where(
            self.is_target, random.uniform(0, MAX_EXTRA_HIDDEN, (len(rows), 1)), self.reading.hidden_inputs
        )
        hidden = random.random(known.shape) < rates
        focus = (self.weights * known / random.exponential(size=known.shape)).argmax(1)
        hidden |= random.random((len(rows), 1)) < REAL_PATTERNS * self.cells.shared_gaps[focus]
        for text in self.texts:  # hiding one of these would cost the text its lookalike
            hidden[np.ix_(focus == text, self.cells.layout.compared_targets(text))] = False
        hidden[np.arange(len(rows)), focus] = True
        return np.asarray(hidden & ~self.is_index)

    def make(self, rows: np.ndarray, hidden: np.ndarray) -> Example:
        cells, wave_gap = self.cells, None
        if cells.layout.panel and self.reading.joint:
            # Long gaps, and waves in which nobody was asked anything, must be met in training too.
            gapped = self.random.random((len(rows), 1)) < WAVE_GAPS
            reach = self.random.uniform(0, cells.layout.panel.waves / 2 + 1, (len(rows), 2))
            wave_gap = reach * [-1, 1] * gapped
            hidden = hidden | (gapped & (self.random.random((len(rows), 1)) < EMPTY_WAVES) & ~self.is_index)
        known = cells.known[rows]
        asked = known & hidden & self.is_target
        answers = [cells.answer(i, rows, asked[:, i]) for i in self.texts if asked[:, i].any()]
        batch = cells.batch(rows, known & ~hidden, None if answers else asked, wave_gap)
        return Example(batch, cells.asked(asked), answers)

    def batches(self, rows: np.ndarray, size: int) -> Iterator[Example]:
        """The rows in batches of similar length, in random order."""
        hidden = self.hide(rows)
        lengths = self.cells.words.read_lengths(rows, self.cells.known[rows] & ~hidden).sum(1)
        # Short answers stay mixed: padding them is cheap, and a batch of one length is a poor lesson in when to stop.
        written = sum(np.where(hidden[:, i], self.cells.words.lengths(i, rows), 0) for i in self.texts)
        order = np.argsort(lengths + WRITING_COST * np.maximum(written - SHORT_ANSWER, 0), kind="stable")
        for start in self.random.permutation(np.arange(0, len(rows), size)):
            part = order[start : start + size]
            yield self.make(rows[part], hidden[part])

    def endless(self, rows: np.ndarray, size: int) -> Iterator[Example]:
        queue = rows[:0]
        while True:
            while len(queue) < size * SORTED_BATCHES:
                queue = np.concatenate([queue, self.random.permutation(rows)])
            pool, queue = queue[: size * SORTED_BATCHES], queue[size * SORTED_BATCHES :]
            yield from self.batches(pool, size)
