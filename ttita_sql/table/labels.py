"""The labels of a category column, and which ways of writing them mean the same."""

import unicodedata
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..stored import Stored
from .values import TEXT, as_labels, as_numbers, as_text, from_text, is_number, is_string, is_time, most_common

# Two spellings are told apart only on strong evidence, because a split label halves what is learned about it.
MIN_SPELLING_ROWS = 5
CHANCE_LEVEL = 1e-3  # of the chi-squared test, shared among all the comparisons of one column
MIN_ASSOCIATION = 0.3  # Cramér's V, at the usual threshold of a medium effect
BINS = 8  # another column is compared in this many groups of values


class Labels(Stored):
    """Numbers a column's labels, commonest first. Surrounding spaces never make a new label."""

    spellings: pa.Array  # each label as it is most often written
    counts: np.ndarray
    folds_case: bool = False  # whether another case or Unicode form of a label is that label

    @classmethod
    def fit(cls, known: pa.Array, other_columns: Iterable[pa.Array] = ()) -> "Labels":
        """`other_columns` hold the same rows, and can show that 'M' and 'm' mean different things."""
        spellings, counts = most_common(as_text(known))
        trimmed = cls(spellings, counts)._merging(_first_equal(as_labels(spellings)))
        if not is_string(known.type):
            return trimmed
        commonest = _first_equal(_folded(trimmed.spellings))
        variants = np.flatnonzero((commonest != np.arange(len(trimmed))) & (trimmed.counts >= MIN_SPELLING_ROWS))
        if len(variants):
            apart = variants[trimmed._differ_in_meaning(variants, commonest, known, list(other_columns))]
            commonest[apart] = apart
        merged = trimmed._merging(commonest)
        return cls(merged.spellings, merged.counts, folds_case=True)

    def __len__(self) -> int:
        return len(self.spellings)

    def encode(self, array: pa.Array) -> np.ndarray:
        """Each cell's index, or -1 for NULL and for a label that was not seen."""
        cells = as_text(array).dictionary_encode()
        written = as_labels(cells.dictionary)
        indexes = _places(written, self._trimmed)
        if len(unseen := np.flatnonzero(indexes < 0)):
            if is_number(array.type):
                indexes[unseen] = _places(_as_plain_numbers(written.take(unseen)), self._plain_numbers)
            elif self.folds_case:
                indexes[unseen] = _places(_folded(written.take(unseen)), self._folded)
        return np.append(indexes, -1)[cells.indices.fill_null(-1).to_numpy()]

    def decode(self, indexes: np.ndarray, arrow_type: pa.DataType) -> pa.Array:
        """The labels in a column of this type, with NULL for -1."""
        spellings = self._plain_numbers if is_number(arrow_type) else self.spellings
        return from_text(spellings.take(pa.array(indexes.astype(np.int64), mask=indexes < 0)), arrow_type)

    @cached_property
    def _trimmed(self) -> pa.Array:
        return as_labels(self.spellings)

    @cached_property
    def _folded(self) -> pa.Array:
        return _folded(self.spellings)

    @cached_property
    def _plain_numbers(self) -> pa.Array:
        return _as_plain_numbers(self._trimmed)

    def _merging(self, merged_into: np.ndarray) -> "Labels":
        """Counts each label under the one at its place in `merged_into`."""
        kept = np.unique(merged_into)
        counts = np.bincount(merged_into, self.counts)[kept].astype(np.int64)
        table = pa.table({"spelling": self.spellings.take(kept), "count": counts})
        table = table.sort_by([("count", "descending"), ("spelling", "ascending")])
        return Labels(table["spelling"].combine_chunks(), table["count"].to_numpy())

    def _differ_in_meaning(
        self, variants: np.ndarray, commonest: np.ndarray, known: pa.Array, other_columns: list[pa.Array]
    ) -> np.ndarray:
        """Whether each variant's rows are unlike those of its commonest spelling."""
        from scipy.special import chdtrc

        if not commonest.any():  # nothing but the case varies in this column, as in the genotypes AA, Aa and aa
            return ~self._look_alike(variants, commonest[variants])
        labels = self.encode(known)
        rows = np.flatnonzero(labels >= 0)
        differ = np.zeros(len(variants), bool)
        for column in other_columns:
            cells = labels[rows] * BINS + _bins(column.take(rows))
            counts = np.bincount(cells, minlength=len(self) * BINS).reshape(-1, BINS)
            observed = np.stack([counts[variants], counts[commonest[variants]]], axis=1)  # [variants, 2, BINS]
            totals = observed.sum((1, 2))
            expected = observed.sum(1, keepdims=True) * observed.sum(2, keepdims=True) / totals[:, None, None]
            chi_squared = ((observed - expected) ** 2 / np.maximum(expected, 1)).sum((1, 2))
            is_significant = chdtrc(BINS - 1, chi_squared) < CHANCE_LEVEL / (len(variants) * len(other_columns))
            differ |= is_significant & (chi_squared / totals >= MIN_ASSOCIATION**2)
        return differ & ~self._look_alike(variants, commonest[variants])

    def _look_alike(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Whether two labels differ only in how their accents are encoded, which no reader can see."""
        composed = [unicodedata.normalize("NFC", label) for label in self._trimmed.to_pylist()]
        return np.array([composed[a] == composed[b] for a, b in zip(first, second, strict=True)])


def _places(values: pa.Array, among: pa.Array) -> np.ndarray:
    """Where each value first occurs, or -1."""
    return np.array(pc.index_in(values, among).fill_null(-1), dtype=np.int64)


def _first_equal(values: pa.Array) -> np.ndarray:
    return _places(values, values)


def _folded(labels: pa.Array) -> pa.Array:
    return pa.array([unicodedata.normalize("NFKC", label).casefold().strip() for label in labels.to_pylist()], TEXT)


def _as_plain_numbers(labels: pa.Array) -> pa.Array:
    """One way of writing each number: '1e+10' and '10000000000.00' both become '10000000000'."""

    def plain(label: str) -> str:
        try:
            number = Decimal(label)
        except InvalidOperation:
            return label
        if not number.is_finite() or abs(number.adjusted()) > np.finfo(float).maxexp:
            return label
        digits = format(number, "f")
        return digits.rstrip("0").rstrip(".") if "." in digits else digits

    return pa.array([plain(label) for label in labels.to_pylist()], TEXT)


def _bins(column: pa.Array) -> np.ndarray:
    """A group below BINS for each cell: by rank for numbers and times, and by label otherwise. NULL is the last."""
    if is_number(column.type) or is_time(column.type):
        numbers = as_numbers(column)
        ordered = np.sort(numbers[~np.isnan(numbers)])
        ranks = np.searchsorted(ordered, numbers) * (BINS - 1) // max(1, len(ordered))
        return np.where(np.isnan(numbers), BINS - 1, ranks)
    # In lower case, because a source that writes capitals writes them in every column.
    texts = pc.utf8_lower(as_labels(column))
    return _places(texts, most_common(texts)[0][: BINS - 1]) % BINS
