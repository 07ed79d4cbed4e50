"""What simple methods would fill from a row's other columns. Each learns from a bounded number of rows."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sklearn
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.neighbors import NearestNeighbors

from ..predictors.transformer.layout import Layout
from ..predictors.transformer.number import NumberCodec
from ..table.values import as_numbers, as_text, from_numbers, most_common, to_mask
from ..table.words import words

BOOSTING_ROWS = 100_000
BOOSTING_LABELS = 30  # it grows a tree per label, so rarer ones are never predicted
NEIGHBOUR_ROWS = 30_000
NEIGHBOURS = 5


def vote(labels: np.ndarray) -> np.ndarray:
    """The commonest of each row's labels [rows, k]. A tie goes to the first, which is the nearest."""
    agreement = (labels[:, :, None] == labels[:, None]).sum(-1)
    return labels[np.arange(len(labels)), agreement.argmax(-1)]


class RowBaselines:
    def __init__(
        self, layout: Layout, known: Mapping[str, pa.Array], target: str, rows: np.ndarray, shuffled: np.ndarray
    ) -> None:
        self.column, self.all_values, self.count = layout.columns[layout.index(target)], known[target], len(rows)
        donors = shuffled[to_mask(known[target].is_valid())[shuffled]][:BOOSTING_ROWS]
        self.values = known[target].take(donors)
        # The rows to fill come first, then the donors.
        self.inputs = [
            (column, known[column.name].take(np.r_[rows, donors])) for column in layout.columns if column.name != target
        ]

    def fills(self) -> Iterator[tuple[str, pa.Array]]:
        codec, values = self.column.codec, self.values
        if isinstance(codec, NumberCodec):
            numbers, every = as_numbers(values) / codec.unit, as_numbers(self.all_values.drop_null()) / codec.unit

            def typed(fills: np.ndarray | float) -> pa.Array:
                return from_numbers(np.broadcast_to(fills, self.count) * codec.unit, values.type)

            yield "mean", typed(every.mean())
            yield "median", typed(np.median(every))
            if self.inputs:
                yield "knn", typed(numbers[self.nearest(NEIGHBOURS)].mean(-1))
                dense, categorical = self.dense()
                boosting = HistGradientBoostingRegressor(categorical_features=categorical, random_state=0)
                yield (
                    "gradient_boosting",
                    typed(boosting.fit(dense[self.count :], numbers).predict(dense[: self.count])),
                )
            return
        labels = most_common(as_text(self.all_values))[0]
        yield "mode", pa.repeat(labels[0], self.count)
        if not self.inputs:
            return
        if self.column.kind == "text":
            yield "nearest", values.take(self.nearest(1)[:, 0])
            return
        codes = pc.index_in(as_text(values), labels).to_numpy()
        yield "knn", labels.take(vote(codes[self.nearest(NEIGHBOURS)]))
        yield "gradient_boosting", labels.take(self.boosted_labels(codes))

    def boosted_labels(self, codes: np.ndarray) -> np.ndarray:
        # Its own stratified split needs each label more than once.
        usable = (codes < BOOSTING_LABELS) & (np.bincount(codes)[codes] > 1)
        if len(np.unique(codes[usable])) < 2:
            return np.zeros(self.count, int)
        dense, categorical = self.dense()
        boosting = HistGradientBoostingClassifier(categorical_features=categorical, l2_regularization=1, random_state=0)
        return boosting.fit(dense[self.count :][usable], codes[usable]).predict(dense[: self.count])

    def dense(self) -> tuple[np.ndarray, list[bool]]:
        """Numbers, label indexes and hashed words with NaN for missing, and which of them are labels."""
        parts, categorical = [], []
        for column, values in self.inputs:
            if column.kind == "text":
                part = hashed_words(values, 64).toarray()
            elif isinstance(column.codec, NumberCodec):
                part = as_numbers(values)[:, None] / column.codec.unit
            else:
                codes = column.codec.encode(values)[0][:, None]
                part = np.where((codes >= 0) & (codes < 250), codes, np.nan)
            part[:, np.isnan(part[self.count :]).all(0)] = 0  # scikit-learn refuses a column with no value
            parts.append(part)
            categorical += [column.kind == "category"] * part.shape[1]
        return np.hstack(parts), categorical

    def nearest(self, count: int) -> np.ndarray:
        """Donors [rows, count], by distance over standardized numbers, one-hot labels and TF-IDF."""
        parts = []
        for column, every in self.inputs:
            values = every[: self.count + NEIGHBOUR_ROWS]
            if column.kind == "text" or (column.read_tokens and not isinstance(column.codec, NumberCodec)):
                parts.append(TfidfTransformer().fit_transform(hashed_words(values, 2**18)))
                continue
            codes, features = column.codec.encode(values)
            if isinstance(column.codec, NumberCodec):
                parts.append(sparse.csr_array(features[:, :1] / 2))  # as far apart, on average, as two labels
            else:
                rows = np.flatnonzero(codes >= 0)
                parts.append(
                    sparse.csr_array((np.full(len(rows), 0.5**0.5), (rows, codes[rows])), (len(codes), codes.max() + 2))
                )
        points = sparse.hstack(parts, "csr")
        points = points.toarray() if points.shape[1] <= 300 else points
        search = NearestNeighbors(n_neighbors=min(count, points.shape[0] - self.count), algorithm="brute")
        with sklearn.config_context(working_memory=128):
            return search.fit(points[self.count :]).kneighbors(points[: self.count], return_distance=False)


def hashed_words(values: pa.Array, features: int) -> sparse.csr_matrix:
    prefixes = pc.utf8_slice_codeunits(as_text(values), 0, 1_000).fill_null("").to_pylist()
    return HashingVectorizer(analyzer=words, n_features=features, alternate_sign=False, norm=None).transform(prefixes)
