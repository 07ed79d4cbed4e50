"""Finds the training rows that are most like a row, by a weighted sum of how alike their columns are."""

from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from scipy import sparse

from ....stored import Stored
from ....table.hashing import mix
from ....table.values import as_numbers, as_text
from .tokens import Tokenizer, ranks_within

CELL_TOKENS = 24
TERMS = 2**20
MAX_TERM_DONORS = 300  # commoner terms tell little and would make the search quadratic
SEARCHED_ROWS = 256  # at a time, each against every donor
SHORTLIST = 32  # donors by their words alone, which are then compared by their numbers too
TIE_BREAK = 1e-13  # per place, so that the first of equal donors wins
RANK_REACH = 0.1  # two numbers are alike if about this share of the donors lies between them, or less

Columns = Mapping[str, pa.Array]


def term_matrix(tokenizer: Tokenizer, arrays: list[pa.Array]) -> sparse.csr_array:
    """Which pieces and pairs of pieces each row's cells hold: [rows, TERMS]."""
    rows, terms = [], []
    for array in arrays:
        tokens = tokenizer.encode(as_text(array), CELL_TOKENS)
        owners, singles = np.repeat(np.arange(len(array)), tokens.lengths), mix(tokens.pieces.astype(np.uint64))
        follows = ranks_within(tokens.lengths) > 0
        rows += [owners, owners[follows]]
        terms += [singles, mix(np.roll(singles, 1), singles)[follows]]
    places = np.concatenate(rows), (np.concatenate(terms) % TERMS).astype(np.int64)
    return sparse.csr_array((np.ones(len(places[0]), np.float32), places), (len(arrays[0]), TERMS)).sign()


class WordView(Stored):
    """Compares some columns of a row with each donor's terms, by the cosine of their TF-IDF vectors."""

    columns: list[str]
    # The donors' terms, as the indexes and row starts of a sparse matrix.
    terms: np.ndarray
    starts: np.ndarray
    weight: float = 1.0

    @classmethod
    def fit(cls, columns: list[str], terms: sparse.csr_array) -> Self:
        return cls(columns, terms.indices.astype(np.int32), terms.indptr.astype(np.int32))

    @cached_property
    def _rarities(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct terms, and the inverse document frequency of each and then of an unseen one."""
        terms, counts = np.unique(self.terms, return_counts=True)
        counts = np.r_[counts, 0]
        return np.r_[terms, TERMS], np.log(len(self.starts) / (counts + 1)) * (counts <= MAX_TERM_DONORS)

    def unit_vectors(self, terms: np.ndarray, starts: np.ndarray) -> sparse.csr_array:
        """[rows, distinct terms + 1]. Unseen terms share the last place, which no donor uses."""
        distinct, rarities = self._rarities
        places = np.searchsorted(distinct, terms)
        places[distinct[places] != terms] = len(distinct) - 1
        rows, weights = np.repeat(np.arange(len(starts) - 1), np.diff(starts)), rarities[places]
        lengths = np.sqrt(np.bincount(rows, weights**2, len(starts) - 1) + 1e-12)
        vectors = sparse.csr_array((weights / lengths[rows], (rows, places)), (len(starts) - 1, len(distinct)))
        vectors.eliminate_zeros()
        return vectors

    @cached_property
    def donors(self) -> sparse.csr_array:
        return self.unit_vectors(self.terms, self.starts)

    def queries(self, tokenizer: Tokenizer, cells: Columns) -> sparse.csr_array:
        terms = term_matrix(tokenizer, [cells[name] for name in self.columns])
        return self.unit_vectors(terms.indices, terms.indptr)


class NumberView(Stored):
    """Compares a number of a row with each donor's, by their ranks among the donors."""

    column: str
    values: np.ndarray  # [donors] with NaN for NULL
    weight: float = 1.0

    @cached_property
    def _ordered(self) -> np.ndarray:
        return np.sort(self.values[~np.isnan(self.values)])

    def closeness(self, cells: Columns, donors: np.ndarray) -> np.ndarray:
        """From 0 to 1, for each row's donors [rows, some]. It is 0 where either number is missing."""
        own, theirs = as_numbers(cells[self.column])[:, None], self.values[donors]
        between = np.abs(np.searchsorted(self._ordered, own) - np.searchsorted(self._ordered, theirs))
        closeness = np.exp(-between / (RANK_REACH * max(1, len(self._ordered))))
        return np.where(np.isnan(own) | np.isnan(theirs), 0, closeness)


class Similarity(Stored):
    word_views: list[WordView]
    number_views: list[NumberView]

    @property
    def columns(self) -> set[str]:
        worded = {name for view in self.word_views for name in view.columns}
        return worded | {view.column for view in self.number_views}

    @cached_property
    def _donors(self) -> sparse.csr_array:
        return sparse.hstack([view.weight * view.donors for view in self.word_views]).T.tocsr()

    def search(self, tokenizer: Tokenizer, cells: Columns) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest donors [rows, SHORTLIST] in order, and their likeness. It is 0 if they share no term."""
        queries = sparse.hstack([view.queries(tokenizer, cells) for view in self.word_views], "csr")
        rows, count = queries.shape[0], self._donors.shape[1]
        size, tie_breaks = min(SHORTLIST, count), TIE_BREAK * np.arange(count)
        donors, likeness = np.zeros((rows, size), np.int64), np.zeros((rows, size))
        for start in range(0, rows, SEARCHED_ROWS):
            part = slice(start, start + SEARCHED_ROWS)
            scores = (queries[part] @ self._donors).toarray()
            donors[part] = np.argpartition(tie_breaks - scores, size - 1)[:, :size]
            likeness[part] = np.take_along_axis(scores, donors[part], 1)
        likeness += (likeness > 0) * sum(view.weight * view.closeness(cells, donors) for view in self.number_views)
        order = np.argsort(tie_breaks[donors] - likeness)
        return np.take_along_axis(donors, order, 1), np.take_along_axis(likeness, order, 1)

    def reweighted(
        self, tokenizer: Tokenizer, cells: Columns, donors: np.ndarray, overlaps: np.ndarray
    ) -> "Similarity":
        """With the weights that best tell which of each row's donors [rows, some] has the highest of the `overlaps`."""
        from scipy.optimize import nnls  # slow to import

        owners = np.repeat(np.arange(len(donors)), donors.shape[1])
        cosines = [(v.queries(tokenizer, cells)[owners] * v.donors[donors.ravel()]).sum(1) for v in self.word_views]
        closeness = [view.closeness(cells, donors).ravel() for view in self.number_views]
        by_row = np.column_stack([*cosines, *closeness, overlaps.ravel()]).reshape(*donors.shape, -1)
        centred = (by_row - by_row.mean(1, keepdims=True)).reshape(donors.size, -1)
        weights = nnls(centred[:, :-1], centred[:, -1])[0]
        if not weights[: len(self.word_views)].any():
            return self
        return self.with_weights((weights / weights.sum()).tolist())

    @property
    def weights(self) -> list[float]:
        return [view.weight for view in self.word_views] + [view.weight for view in self.number_views]

    def with_weights(self, weights: list[float]) -> "Similarity":
        shares = iter(weights)
        word_views = [replace(view, weight=next(shares)) for view in self.word_views]
        return Similarity(word_views, [replace(view, weight=next(shares)) for view in self.number_views])
