"""Categories: labels as indexes, commonest first."""

from typing import ClassVar

import numpy as np
import pyarrow as pa

from ...stored import Stored
from ...table.labels import Labels
from .network.shapes import ColumnShape

MAX_EMBEDDED_LABELS = 20_000


class CategoryCodec(Stored, tag="category"):
    head: ClassVar[str] = "category"
    labels: Labels
    embedded: int  # how many have an embedding. One for a label seen once would only memorize its row.

    @classmethod
    def fit(cls, labels: Labels) -> "CategoryCodec":
        return cls(labels, min(int((labels.counts > 1).sum()), MAX_EMBEDDED_LABELS))

    @property
    def shares(self) -> list[float]:
        return (self.labels.counts / self.labels.counts.sum()).tolist()

    def shape(self, target: bool) -> ColumnShape:
        return ColumnShape(self.head if target else None, labels=self.embedded, shares=self.shares if target else [])

    def encode(self, known: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """Label indexes [rows], with -1 for one not seen in training, and no features."""
        return self.labels.encode(known), np.empty((len(known), 0))
