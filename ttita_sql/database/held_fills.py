"""The fills of one query, from when they are made until DuckDB asks for them."""

import threading
from collections import defaultdict
from itertools import pairwise

import numpy as np
import pyarrow as pa

# Fills come in any order. Each block of cells is sorted alone, since sorting all at once would need a second copy.
BLOCK_CELLS = 2**18
Block = tuple[np.ndarray, pa.StructArray]  # the places of some cells within their block, and their fills


class HeldFills:
    """Cells go by number, and a cell without a fill takes no room. All fills are added before any is asked for."""

    def __init__(self, fill_type: pa.StructType) -> None:
        self.no_fills, self.lock = pa.array([], fill_type), threading.Lock()
        self.pieces: defaultdict[int, list[Block]] = defaultdict(list)
        self.blocks: dict[int, Block] = {}

    def add(self, cells: np.ndarray, fills: pa.StructArray) -> None:
        order = np.argsort(cells, kind="stable")
        blocks, places = np.divmod(cells[order], BLOCK_CELLS)
        bounds = np.flatnonzero(np.diff(blocks, prepend=-1, append=-1))
        for start, end in pairwise(bounds):
            piece = places[start:end].astype(np.int32), fills.take(order[start:end])
            with self.lock:
                self.pieces[int(blocks[start])].append(piece)

    def take(self, cells: np.ndarray) -> pa.StructArray:
        """The fill of each of these cells, or NULL. It is quick if they are near each other."""
        if not len(cells):
            return self.no_fills
        held, fills = self._between(int(cells.min()), int(cells.max()) + 1)
        places = np.searchsorted(held, cells)
        return fills.take(pa.array(places, mask=np.append(held, -1)[places] != cells))

    def _between(self, first: int, end: int) -> tuple[np.ndarray, pa.StructArray]:
        """The numbers of the filled cells in this range, in order, and their fills."""
        numbers, fills = [], []
        for block in range(first // BLOCK_CELLS, (end - 1) // BLOCK_CELLS + 1):
            (places, block_fills), offset = self._sorted(block), block * BLOCK_CELLS
            limits = np.array([max(0, first - offset), min(BLOCK_CELLS, end - offset)], places.dtype)
            start, stop = np.searchsorted(places, limits)
            numbers.append(places[start:stop] + np.int64(offset))
            fills.append(block_fills[start:stop])
        return np.concatenate(numbers), fills[0] if len(fills) == 1 else pa.concat_arrays(fills)

    def _sorted(self, block: int) -> Block:
        with self.lock:
            if block not in self.blocks:
                pieces = self.pieces.pop(block, [(np.zeros(0, np.int32), self.no_fills)])
                if len(pieces) > 1:
                    places, fills = zip(*pieces, strict=True)
                    order = np.argsort(joined := np.concatenate(places), kind="stable")
                    pieces = [(joined[order], pa.concat_arrays(fills).take(order))]
                (self.blocks[block],) = pieces
            return self.blocks[block]
