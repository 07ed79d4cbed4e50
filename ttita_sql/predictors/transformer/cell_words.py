"""The tokens of the cells that the network reads or writes as words."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...table.values import as_text
from .layout import Layout
from .network.shapes import BOUNDARY, CASES, round_up
from .text.codec import MAX_WRITTEN_TOKENS
from .text.lookalikes import LIKENESS_LEVELS, Borrowed
from .text.tokens import Tokens, ranks_within


class Extents(NamedTuple):
    """Where each cell's tokens lie among all of them, [rows, worded columns]."""

    starts: np.ndarray
    counts: np.ndarray


class CellWords:
    def __init__(self, layout: Layout, values: Mapping[str, pa.Array], known: np.ndarray) -> None:
        self.known, rows = known, len(known)
        self.columns = [i for i, each in enumerate(layout.columns) if each.read_tokens or each.is_written]
        self.read_limits = np.array([layout.columns[i].read_tokens for i in self.columns], np.int64)
        self.tokens = np.zeros(1, np.int32)
        # Where a text is hidden, the network reads its lookalike instead.
        self.own, self.lookalikes = (Extents(*np.zeros((2, rows, len(self.columns)), np.int64)) for _ in range(2))
        self.likeness = np.zeros((rows, len(self.columns)), np.int64)
        self.borrowed: dict[int, Borrowed] = {}
        self.compared_targets: dict[int, list[int]] = {}  # by the slot of a column with lookalikes
        for slot, index in enumerate(self.columns):
            column, tokenizer = layout.columns[index], layout.tokenizer
            assert tokenizer is not None
            limit = MAX_WRITTEN_TOKENS + 1 if column.is_written else column.read_tokens
            self._append(self.own, slot, tokenizer.encode(as_text(values[column.name]), limit))
            if column.lookalikes is not None:
                borrowed = self.borrowed[index] = column.lookalikes.borrow(tokenizer, values, values[column.name])
                self._append(self.lookalikes, slot, tokenizer.encode(borrowed.texts, column.read_tokens))
                self.likeness[:, slot] = borrowed.likeness
                self.compared_targets[slot] = layout.compared_targets(index)

    def _append(self, extents: Extents, slot: int, tokens: Tokens) -> None:
        extents.starts[:, slot], extents.counts[:, slot] = len(self.tokens) + tokens.starts, tokens.lengths
        self.tokens = np.concatenate([self.tokens, tokens.flat])

    def lengths(self, index: int, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.own.counts[rows, self.columns.index(index)])

    def likeness_of(self, index: int, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.likeness[rows, self.columns.index(index)])

    def read_lengths(self, rows: np.ndarray, visible: np.ndarray) -> np.ndarray:
        """How many tokens the encoder reads of each cell, [B, worded columns], its closing boundary included."""
        lookalike_counts = self.lookalikes.counts[rows]
        for slot, targets in self.compared_targets.items():
            gives_away = (self.known[rows][:, targets] & ~visible[:, targets]).any(1)
            lookalike_counts[gives_away, slot] = 0
        counts = np.where(visible[:, self.columns], self.own.counts[rows], lookalike_counts)
        counts = np.minimum(counts, self.read_limits)
        return np.where(counts > 0, counts + 1, 0)

    def read(self, rows: np.ndarray, visible: np.ndarray) -> np.ndarray:
        """The fields of `Words`, stacked: [4, B, W]."""
        lengths, is_own = self.read_lengths(rows, visible), visible[:, self.columns]
        per_row, per_cell = lengths.sum(1), lengths.ravel()
        positions = ranks_within(per_cell)
        starts = np.where(is_own, self.own.starts[rows], self.lookalikes.starts[rows])
        tokens = self.tokens.take(np.repeat(starts.ravel(), per_cell) + positions, mode="clip")
        # A boundary has no case of its own, so the one that closes a lookalike carries its level of likeness.
        levels = np.where(is_own, 0, np.searchsorted(LIKENESS_LEVELS, self.likeness[rows])).ravel()
        tokens[per_cell.cumsum()[per_cell > 0] - 1] = BOUNDARY * CASES + levels[per_cell > 0]
        columns = np.repeat(np.tile(self.columns, len(rows)), per_cell)
        grid = np.zeros((4, len(rows), round_up(1 + per_row.max(), 16)), np.int64)
        grid[0, :, 0] = BOUNDARY
        places = np.repeat(np.arange(len(rows)) * grid.shape[2] + 1, per_row) + ranks_within(per_row)
        for plane, values in zip(grid, (*np.divmod(tokens, CASES), columns, positions), strict=True):
            plane.ravel()[places] = values
        return grid

    def written(self, index: int, rows: np.ndarray) -> np.ndarray:
        """The tokens that the decoder should write for these cells, [B, T], each text with its closing boundary."""
        starts, counts = (part[rows, self.columns.index(index), None] for part in self.own)
        position = np.arange(round_up(min(counts.max(), MAX_WRITTEN_TOKENS) + 1, 8))
        tokens = np.where(position < counts, self.tokens.take(starts + position, mode="clip"), 0)
        # A text that was cut at the limit has no end to learn.
        tokens[(position == counts) & (position <= MAX_WRITTEN_TOKENS)] = BOUNDARY * CASES
        return tokens
