"""The fills of one query, from when they are made until DuckDB asks for them."""

import threading
from collections import defaultdict
from itertools import pairwise

import numpy as np
import pyarrow as pa

from ..table.values import as_span, picked
from .batches import PARTS

BLOCK_CELLS = 2**18
FEWEST_BLOCK_ROWS = 2_048  # DuckDB asks for this many at once


class HeldFills:
    """Fills come in any order, and are asked for in the order of their rows once all have come.

    A cell without a fill takes no room. So one block of rows at a time is laid out in full, and served in slices.
    """

    def __init__(self, fill_type: pa.StructType, targets: int) -> None:
        self.targets, self.block_rows = targets, max(FEWEST_BLOCK_ROWS, BLOCK_CELLS // targets)
        self.no_piece, self.lock = (np.zeros(0, np.int32), pa.array([], fill_type)), threading.Lock()
        # By block, the places of some cells among the block's, row by row, and their fills.
        self.pieces: defaultdict[int, list[tuple[np.ndarray, pa.StructArray]]] = defaultdict(list)
        self.laid_out: dict[int, pa.StructArray] = {}

    def add(self, rows: np.ndarray, target: int, fills: pa.StructArray) -> None:
        blocks, places = np.divmod(rows, self.block_rows)
        for block, own in _groups(blocks):
            piece = (places[own] * self.targets + target).astype(np.int32), picked(fills, own)
            with self.lock:
                self.pieces[block].append(piece)

    def of_rows(self, rows: np.ndarray) -> pa.StructArray:
        """For each row, every part of its fills as a list by target. A row without any has empty lists."""
        span, block = as_span(rows), int(rows[0]) // self.block_rows
        if isinstance(span, slice) and span.stop <= (block + 1) * self.block_rows:
            return self._block(block).slice(span.start - block * self.block_rows, len(rows))
        blocks, places = np.divmod(rows, self.block_rows)
        groups = _groups(blocks)
        by_block = pa.concat_arrays([picked(self._block(block), places[own]) for block, own in groups])
        return picked(by_block, np.argsort(np.concatenate([own for _, own in groups]), kind="stable"))

    def _block(self, block: int) -> pa.StructArray:
        with self.lock:
            if block not in self.laid_out:
                self.laid_out = {block: self._lay_out(block)}
            return self.laid_out[block]

    def _lay_out(self, block: int) -> pa.StructArray:
        places, pieces = zip(*self.pieces.get(block, [self.no_piece]), strict=True)
        rows, targets = np.divmod(np.concatenate(places), self.targets)
        lengths = np.zeros(self.block_rows + 1, np.int32)
        lengths[rows + 1] = self.targets
        starts = np.cumsum(lengths, dtype=np.int32)
        sources = np.full(starts[-1], -1, np.int32)
        sources[starts[rows] + targets] = np.arange(len(rows))
        fills, offsets, picks = pa.concat_arrays(pieces), pa.array(starts), pa.array(sources, mask=sources < 0)
        lists = [
            pa.ListArray.from_arrays(offsets, fills.field(part).take(picks))
            if part in fills.type.names
            else pa.nulls(self.block_rows, pa.list_(part_type))
            for part, part_type in PARTS.items()
        ]
        return pa.StructArray.from_arrays(lists, list(PARTS))


def _groups(blocks: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each distinct block, with the places at which it occurs."""
    order = np.argsort(blocks, kind="stable")
    bounds = np.flatnonzero(np.diff(blocks[order], prepend=-1, append=-1))
    return [(int(blocks[order[start]]), order[start:end]) for start, end in pairwise(bounds)]
