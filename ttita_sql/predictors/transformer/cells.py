"""A table encoded once as arrays, from which batches are cut."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pyarrow as pa
import torch

from ...errors import TtitaError
from ...table.series import Timeline
from ...table.values import as_text, to_mask
from .layout import Layout
from .network.encoder import feature_starts
from .network.shapes import BOUNDARY, CASES, Answer, Asked, Batch, Waves, Words, round_up
from .panel import Neighbours
from .text.codec import MAX_WRITTEN_TOKENS
from .text.lookalikes import LIKENESS_LEVELS, Borrowed
from .text.tokens import ranks_within

MAX_TRAITS = 3


def marked_first(marks: np.ndarray, step: int) -> np.ndarray:
    """The flat places that are marked, and then enough others to round their number up."""
    return np.argsort(~marks.ravel(), kind="stable")[: round_up(marks.sum(), step)]


class Cells:
    def __init__(
        self, layout: Layout, known: Mapping[str, pa.Array], device: torch.device, timeline: Timeline | None
    ) -> None:
        """`known` has NULL wherever there is nothing to read. A panel's rows come in the order of its timeline."""
        self.layout, self.device, self.timeline = layout, device, timeline
        rows, columns = len(known[layout.columns[0].name]), len(layout.columns)
        shapes = layout.shapes
        self.feature_starts = feature_starts(shapes)
        self.shared_gaps = np.zeros((columns, columns))  # set for training, from the task's
        self.known = np.zeros((rows, columns), bool)
        self.codes = np.zeros((rows, columns), np.int32)
        self.features = np.zeros((rows, sum(shape.features for shape in shapes)), np.float32)
        self.worded = [i for i, column in enumerate(layout.columns) if column.read_tokens or shapes[i].head == "text"]
        self.read_limits = np.array([layout.columns[i].read_tokens for i in self.worded], np.int64)
        self.tokens = np.zeros(1, np.int32)
        self.token_starts = np.zeros((rows, len(self.worded)), np.int64)
        self.token_counts = np.zeros((rows, len(self.worded)), np.int64)
        # What stands in for a hidden text: its start, its count and its likeness.
        self.stand_ins = np.zeros((3, rows, len(self.worded)), np.int32)
        for i, column in enumerate(layout.columns):
            self._encode(i, known[column.name])
        self.values = known
        self.borrowed: dict[int, Borrowed] = {}
        self._find_lookalikes()
        if layout.panel is not None and timeline is not None and layout.panel.periods:
            self.period_means = layout.panel.period_means(timeline.times, self._loadings())

    def __len__(self) -> int:
        return len(self.known)

    def _encode(self, index: int, known: pa.Array) -> None:
        column = self.layout.columns[index]
        try:
            codes, features = column.codec.encode(known)
        except pa.ArrowException as error:
            raise TtitaError(
                f"Column {column.name!r} cannot be read as a {column.kind}, as in training: {error}"
            ) from None
        start = self.feature_starts[index]
        self.known[:, index], self.codes[:, index] = to_mask(known.is_valid()), codes
        self.features[:, start : start + features.shape[1]] = features
        if index in self.worded and self.layout.tokenizer is not None:
            limit = MAX_WRITTEN_TOKENS + 1 if column.target and column.kind == "text" else column.read_tokens
            tokens, slot = self.layout.tokenizer.encode(as_text(known), limit), self.worded.index(index)
            self.token_starts[:, slot], self.token_counts[:, slot] = (
                len(self.tokens) + tokens.starts,
                tokens.lengths,
            )
            self.tokens = np.concatenate([self.tokens, tokens.flat])

    def learn_periods(self, held_out: np.ndarray) -> None:
        """Completes the layout's panel from these rows."""
        panel, timeline = self.layout.panel, self.timeline
        assert panel is not None and timeline is not None
        same_entity = np.diff(timeline.entities) == 0
        numbers = [i for i, column in enumerate(self.layout.columns) if column.kind == "number" and not column.target]
        constant = [i for i in numbers if not np.diff(self.features[:, self.feature_starts[i]])[same_entity].any()]
        panel.traits = constant[:MAX_TRAITS]
        values, known = self.number_targets()
        self.period_means = panel.learn_periods(timeline, values, known & ~held_out[:, None], self._loadings())

    def _loadings(self) -> np.ndarray:
        """[1 + traits, rows]: ones, then the standardized traits."""
        assert self.layout.panel is not None
        traits = self.features[:, [self.feature_starts[i] for i in self.layout.panel.traits]]
        return np.vstack([np.ones(len(self)), traits.T.clip(-3, 3)])

    def _find_lookalikes(self) -> None:
        layout = self.layout
        for slot, column in enumerate(layout.columns[i] for i in self.worded):
            if column.lookalikes is not None and layout.tokenizer is not None:
                borrowed = column.lookalikes.borrow(layout.tokenizer, self.values, self.values[column.name])
                self.borrowed[self.worded[slot]], likeness = borrowed, borrowed.likeness
                tokens = layout.tokenizer.encode(borrowed.texts, column.read_tokens)
                self.stand_ins[:, :, slot] = len(self.tokens) + tokens.starts, tokens.lengths, likeness
                self.tokens = np.concatenate([self.tokens, tokens.flat])

    def others(self, index: int, rows: np.ndarray) -> dict[str, pa.Array]:
        """These rows' cells of every other column."""
        return {
            each.name: self.values[each.name].take(rows) for i, each in enumerate(self.layout.columns) if i != index
        }

    def likeness(self, index: int, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.stand_ins[2, rows, self.worded.index(index)])

    def lookalike_texts(self, index: int, rows: np.ndarray) -> pa.Array | None:
        return self.borrowed[index].texts.take(rows) if index in self.borrowed else None

    def number_targets(self) -> tuple[np.ndarray, np.ndarray]:
        """Standardized values [rows, number targets], and which are known."""
        numbers = self.layout.targets("number")
        return self.features[:, [self.feature_starts[i] for i in numbers]], self.known[:, numbers]

    @cached_property
    def neighbours(self) -> Neighbours:
        assert self.timeline is not None
        is_anchor = self.known[:, self.layout.targets("number", "category")].sum(1) > 0
        return Neighbours(self.timeline, is_anchor, *self.number_targets())

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=self.device.type == "cuda")

    def read_lengths(self, rows: np.ndarray, visible: np.ndarray) -> np.ndarray:
        """How many tokens the encoder reads of each worded cell, [B, worded], its closing boundary included."""
        counts = np.minimum(
            np.where(visible[:, self.worded], self.token_counts[rows], self.stand_ins[1, rows]), self.read_limits
        )
        return np.asarray(counts + (counts > 0))

    def batch(
        self, rows: np.ndarray, visible: np.ndarray, asked: np.ndarray | None = None, wave_gap: np.ndarray | None = None
    ) -> Batch:
        """With `asked` [B, C], the encoder finishes only those cells. A text's decoder reads all of them.

        `wave_gap` [B, 2] hides the waves between two offsets in time, counted in steps from each row.
        """
        words = self._words(rows, visible) if self.worded else None
        waves = self._waves(rows, wave_gap) if self.timeline is not None else None
        shown, codes, features = map(self.tensor, (visible, self.codes[rows].astype(np.int64), self.features[rows]))
        return Batch(
            shown, codes, features, words, waves, None if asked is None else self.tensor(marked_first(asked, 64))
        )

    def _words(self, rows: np.ndarray, visible: np.ndarray) -> Words:
        lengths = self.read_lengths(rows, visible)
        per_row, per_cell = lengths.sum(1), lengths.ravel()
        positions = ranks_within(per_cell)
        shown = visible[:, self.worded]
        starts = np.where(shown, self.token_starts[rows], self.stand_ins[0, rows])
        tokens = self.tokens.take(np.repeat(starts.ravel(), per_cell) + positions, mode="clip")
        # A boundary has no case of its own, so a stand-in's carries its likeness.
        closings = (BOUNDARY * CASES + np.searchsorted(LIKENESS_LEVELS, self.stand_ins[2, rows]) * ~shown).ravel()
        tokens[per_cell.cumsum()[per_cell > 0] - 1] = closings[per_cell > 0]
        columns = np.repeat(np.tile(self.worded, len(rows)), per_cell)
        grid = np.zeros((4, len(rows), round_up(1 + per_row.max(), 16)), np.int64)
        grid[0, :, 0] = BOUNDARY
        seats = np.repeat(np.arange(len(rows)) * grid.shape[2] + 1, per_row) + ranks_within(per_row)
        for plane, values in zip(grid, (*np.divmod(tokens, CASES), columns, positions), strict=True):
            plane.ravel()[seats] = values
        return Words(*self.tensor(grid))

    def _waves(self, rows: np.ndarray, wave_gap: np.ndarray | None) -> Waves:
        panel = self.layout.panel
        assert panel is not None and self.timeline is not None
        others, present, far_means = self.neighbours.around(rows, panel.waves)
        everyone = np.column_stack([rows, others])
        steps = (self.timeline.times[everyone] - panel.periods[0]) / panel.step
        if wave_gap is not None:
            offsets = steps[:, 1:] - steps[:, :1]
            present &= (offsets < wave_gap[:, :1]) | (offsets > wave_gap[:, 1:])
        visible = self.known[others] & present[..., None]
        codes, features = self.codes[others].astype(np.int64), self.features[others]
        parts = (present, visible, codes, features, steps.astype(np.float32), self.period_means[everyone], far_means)
        return Waves(*map(self.tensor, parts))

    def asked(self, asked: np.ndarray) -> Asked:
        rows = np.argsort(~asked.T, axis=1, kind="stable")[:, : round_up(asked.sum(0).max(), 16)]
        return Asked(self.tensor(rows), self.tensor(np.take_along_axis(asked.T, rows, 1)))

    def answer(self, index: int, rows: np.ndarray, asked: np.ndarray) -> Answer:
        """The true texts of a column, for the `asked` [B] of a batch's rows."""
        slot = self.worded.index(index)
        starts, counts = self.token_starts[rows[asked], slot], self.token_counts[rows[asked], slot]
        position = np.arange(round_up(min(counts.max(), MAX_WRITTEN_TOKENS) + 1, 8))
        tokens = self.tokens.take(starts[:, None] + position, mode="clip") * (position < counts[:, None])
        # A text that was cut at the limit has no end to learn.
        tokens[(position == counts[:, None]) & (position <= MAX_WRITTEN_TOKENS)] = BOUNDARY * CASES
        seats = marked_first(tokens > 0, 64)
        pieces, cases = np.divmod(
            np.pad(tokens, ((0, 0), (1, 0)), constant_values=BOUNDARY * CASES).astype(np.int64), CASES
        )
        return Answer(index, *map(self.tensor, (np.flatnonzero(asked), pieces, cases, seats)))
