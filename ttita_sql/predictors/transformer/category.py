"""Categories: labels as indexes, commonest first."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...table.values import TEXT, as_labels, as_text, from_text, most_common
from .network.shapes import ColumnShape

MAX_LABELS = 200_000
MAX_EMBEDDED_LABELS = 20_000


@dataclass
class CategoryCodec:
    head: ClassVar[str] = "category"
    labels: list[str]
    counts: list[int]
    embedded: int  # a label seen once would only let the network memorize its row

    @classmethod
    def fit(cls, known: pa.Array, target: bool) -> "CategoryCodec":
        labels, counts = most_common(as_labels(known))
        embedded = min(int((counts > 1).sum()), MAX_EMBEDDED_LABELS)
        kept = len(labels) if target else embedded
        spellings = most_common(as_text(known))[0]
        labels = spellings.take(pc.index_in(labels, as_labels(spellings)))  # each as it is most often written
        return cls(labels[:kept].to_pylist(), counts[:kept].tolist(), embedded)

    @cached_property
    def label_array(self) -> pa.Array:
        return pa.array(self.labels, TEXT)

    @cached_property
    def trimmed_labels(self) -> pa.Array:
        return as_labels(self.label_array)

    def shape(self, target: bool) -> ColumnShape:
        shares = (np.array(self.counts) / sum(self.counts)).tolist() if target else []
        return ColumnShape(self.head if target else None, labels=self.embedded, shares=shares)

    def encode(self, known: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """Label indexes [rows], with -1 for one not seen in training, and no features."""
        indexes = pc.index_in(as_labels(known), self.trimmed_labels)
        return indexes.fill_null(-1).to_numpy(), np.empty((len(known), 0))

    def best(self, probabilities: np.ndarray, means: np.ndarray) -> np.ndarray:
        return np.asarray(probabilities.argmax(-1))

    def draw(self, probabilities: np.ndarray, levels: np.ndarray) -> np.ndarray:
        upto = probabilities.cumsum(-1, dtype=np.float64)
        return np.asarray((upto < levels[:, None] * upto[:, -1:]).sum(-1))

    def confidence(self, probabilities: np.ndarray, fills: np.ndarray) -> np.ndarray:
        return probabilities[np.arange(len(fills)), fills.astype(int)]

    def is_right(self, fills: np.ndarray, truth: pa.Array) -> np.ndarray:
        return np.asarray(fills == self.encode(truth)[0])

    def trivial(self) -> float:
        return 0  # the commonest label

    def to_arrow(self, fills: np.ndarray, arrow_type: pa.DataType) -> pa.Array:
        return from_text(self.label_array.take(fills.astype(int)), arrow_type)
