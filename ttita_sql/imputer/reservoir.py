"""Keeps a bounded sample of a stream of rows: the same one whatever their order."""

import numpy as np
import pyarrow as pa

from ..errors import find_name
from ..options import TrainOptions
from ..table.hashing import hash_column, mix, rank_among_equals
from ..table.kinds import is_readable
from ..table.series import spans
from ..table.values import plain, to_mask
from .sampling import first_rows

GAPS_KEPT = 100  # of each column, so that a rare gap still makes it a target


class Reservoir:
    """Gives each row a random key and keeps the lowest. A panel's rows share their entity's key."""

    def __init__(self, options: TrainOptions, size: int) -> None:
        self.options, self.size = options, size
        self.pending: list[tuple[pa.Table, np.ndarray]] = []
        self.pending_rows = 0
        self.kept: pa.Table | None = None
        self.keys = np.zeros(0, np.uint64)
        self.seen = np.zeros(0, np.uint64)  # every hash so far, sorted

    def add(self, rows: pa.Table, hashes: np.ndarray) -> None:
        self.pending.append((rows, hashes))
        self.pending_rows += len(rows)
        if self.pending_rows >= self.size:
            self._thin()

    def table(self) -> pa.Table | None:
        self._thin()
        return self.kept

    def _thin(self) -> None:
        if not self.pending:
            return
        tables, hashes = zip(*self.pending, strict=True)
        self.pending, self.pending_rows = [], 0
        new = pa.concat_tables(tables)
        if self.kept is None and len(new) < self.size:  # the whole source fits
            self.kept = new
            return
        self.keys = np.r_[self.keys, self._keys(new, np.concatenate(hashes))]
        self.kept = new if self.kept is None else pa.concat_tables([self.kept, new])
        if len(self.keys) > self.size:
            chosen = self._choose(self.kept)
            self.kept, self.keys = self.kept.filter(pa.array(chosen)), self.keys[chosen]

    def _keys(self, rows: pa.Table, hashes: np.ndarray) -> np.ndarray:
        entity = find_name(self.options.entity or "", rows.column_names)
        if entity and is_readable(rows[entity].type):
            return mix(hash_column(plain(rows[entity])), self.options.seed)
        # Identical rows are numbered, or a table of few distinct rows would keep all of some and none of others.
        order = np.argsort(hashes)
        ordered, twins = hashes[order], np.empty(len(hashes), np.int64)
        first, end = spans(self.seen, ordered)
        twins[order] = end - first + rank_among_equals(ordered)
        self.seen = np.insert(self.seen, first, ordered)
        return mix(mix(hashes, twins), self.options.seed)

    def _choose(self, rows: pa.Table) -> np.ndarray:
        """The lowest keys overall, and enough more that a column that is rarely known, or rarely missing, is not lost."""
        chosen = first_rows(self.keys, np.ones(len(rows), bool), self.size)
        names = [find_name(name, rows.column_names) for name in self.options.target or rows.column_names]
        for name in filter(None, names):
            gaps = to_mask(rows[name].is_null(nan_is_null=True))
            chosen |= first_rows(self.keys, ~gaps, self.size // len(names) // 2) | first_rows(
                self.keys, gaps, GAPS_KEPT
            )
        return chosen
