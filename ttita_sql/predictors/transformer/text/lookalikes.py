"""For a text that is missing, the text of the most similar training row, which the network may then copy from.

It is used only where it is known to help, as in a catalogue that lists one product several times.
"""

from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy import sparse

from ....stored import Stored
from ....table.hashing import hash_column, mix
from ....table.values import TEXT, as_text
from .tokens import Tokenizer, ranks_within

CELL_TOKENS = 24
TERMS = 2**20
MAX_TERM_DONORS = 300  # commoner terms tell little and would make the search quadratic
IDENTICAL = 0.999  # a cosine that differs from 1 only by rounding
SEARCHED_ROWS = 256  # at a time, each against every donor
SAME_THING = 60  # from this likeness on, two rows mostly list one thing
LIKENESS_LEVELS = (35, SAME_THING)


def term_matrix(tokenizer: Tokenizer, inputs: list[pa.Array]) -> sparse.csr_array:
    """Which pieces and pairs of pieces each row's cells hold: [rows, TERMS]."""
    cells = [tokenizer.encode(as_text(array), CELL_TOKENS) for array in inputs]
    rows, terms = [], []
    for tokens in cells:
        owners, single = np.repeat(np.arange(len(tokens.lengths)), tokens.lengths), mix(tokens.pieces.astype(np.uint64))
        follows = ranks_within(tokens.lengths) > 0
        rows += [owners, owners[follows]]
        terms += [single, mix(np.roll(single, 1), single)[follows]]
    places = np.concatenate(rows), (np.concatenate(terms) % TERMS).astype(np.int64)
    return sparse.csr_array((np.ones(len(places[0]), np.float32), places), (len(cells[0].lengths), TERMS)).sign()


class Lookalikes(Stored):
    """The training rows that may lend their text, which are called donors."""

    texts: list[str]  # without private details
    # The donors' terms, as the indexes and row starts of a sparse matrix.
    terms: np.ndarray
    starts: np.ndarray
    text_hashes: np.ndarray | None = None  # of the texts as the table has them, if that is not as they are here

    @classmethod
    def fit(cls, terms: sparse.csr_array, texts: pa.Array, shareable: pa.Array) -> "Lookalikes":
        indexes, starts = terms.indices.astype(np.int32), terms.indptr.astype(np.int32)
        return cls(shareable.to_pylist(), indexes, starts, hash_column(texts).view(np.int64))

    @cached_property
    def text_array(self) -> pa.Array:
        return pa.array(self.texts, TEXT)

    def nearest(self, terms: sparse.csr_array, own_texts: pa.Array) -> tuple[pa.Array, np.ndarray]:
        """Each row's lookalike text or NULL, and how alike the rows are, from 0 to 100. A row never finds itself."""
        found, likeness = self.search(terms, 2)
        if self.text_hashes is None:
            nearest_hashes = hash_column(self.text_array.take(found[:, 0]))
        else:
            nearest_hashes = self.text_hashes.view(np.uint64)[found[:, 0]]
        is_itself = (nearest_hashes == hash_column(own_texts)) & (likeness[:, 0] > IDENTICAL)
        found, likeness = (np.where(is_itself, part[:, 1], part[:, 0]) for part in (found, likeness))
        return self.text_array.take(pa.array(found, mask=likeness == 0)), np.rint(100 * likeness)

    @cached_property
    def index(self) -> tuple[np.ndarray, sparse.csr_array]:
        """Each term's inverse document frequency, and the donors' unit vectors [TERMS, donors]."""
        donors = sparse.csr_array((np.ones(len(self.terms)), self.terms, self.starts), (len(self.texts), TERMS))
        counts = np.bincount(self.terms, minlength=TERMS)
        weights = np.log((len(self.texts) + 1) / (counts + 1)) * (counts <= MAX_TERM_DONORS)
        return weights, unit_rows(donors, weights).T.tocsr()

    def search(self, terms: sparse.csr_array, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The nearest donors [rows, count] by cosine, and their likeness, which is 0 where there is none."""
        weights, donors = self.index
        queries = unit_rows(terms, weights)
        found, likeness = np.zeros((terms.shape[0], count), np.int64), np.zeros((terms.shape[0], count))
        for start in range(0, terms.shape[0], SEARCHED_ROWS):
            scores = (queries[start : start + SEARCHED_ROWS] @ donors).toarray()
            rows = np.arange(len(scores))
            for rank in range(count):
                best = found[start + rows, rank] = scores.argmax(1)
                likeness[start + rows, rank], scores[rows, best] = scores[rows, best], 0
        return found, likeness


def unit_rows(terms: sparse.csr_array, weights: np.ndarray) -> sparse.csr_array:
    weighted = terms.astype(np.float64)
    weighted.data *= weights[weighted.indices]
    weighted.eliminate_zeros()
    return sparse.diags_array(1 / np.sqrt((weighted * weighted).sum(1) + 1e-12)) @ weighted
