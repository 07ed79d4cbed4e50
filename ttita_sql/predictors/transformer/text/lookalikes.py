"""For a text that is missing, the text of the most similar training row, which the network may then copy from.

It is used only where it is known to help, as in a catalogue that lists one product several times.
"""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from ....stored import Stored
from ....table.hashing import mix
from ....table.privacy import remove_private
from ....table.values import TEXT, as_text, to_mask
from .tokens import Tokenizer, ranks_within

MAX_DONORS = 20_000
CELL_TOKENS = 24
TERMS = 2**20
MAX_TERM_DONORS = 300  # commoner terms tell little and would make the search quadratic
LIKENESS_LEVELS = (35, 60)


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
    texts: list[str]
    # The donors' terms, as a sparse matrix.
    terms: list[int]
    starts: list[int]

    @classmethod
    def fit(cls, terms: sparse.csr_array, texts: pa.Array) -> "Lookalikes":
        return cls(remove_private(texts).to_pylist(), terms.indices.tolist(), terms.indptr.tolist())

    @cached_property
    def text_array(self) -> pa.Array:
        return pa.array(self.texts, TEXT)

    def nearest(self, terms: sparse.csr_array, own_texts: pa.Array) -> tuple[pa.Array, np.ndarray]:
        """Each row's lookalike text or NULL, and how alike the rows are, from 0 to 100. A row never finds itself."""
        found, likeness = self.search(terms, 2)
        same_text = to_mask(pc.equal(self.text_array.take(found[:, 0]), remove_private(as_text(own_texts))))
        rank = (same_text & (likeness[:, 0] > 0.999)).astype(int)
        found, likeness = (part[np.arange(len(rank)), rank] for part in (found, likeness))
        return self.text_array.take(pa.array(found, mask=likeness == 0)), np.rint(100 * likeness)

    @cached_property
    def index(self) -> tuple[np.ndarray, sparse.csr_array]:
        """Each term's weight, and the donors' unit vectors [TERMS, donors]."""
        donors = sparse.csr_array((np.ones(len(self.terms)), self.terms, self.starts), (len(self.texts), TERMS))
        counts = np.bincount(self.terms, minlength=TERMS)
        weights = np.log((len(self.texts) + 1) / (counts + 1)) * (counts <= MAX_TERM_DONORS)
        return weights, unit_rows(donors, weights).T.tocsr()

    def search(self, terms: sparse.csr_array, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The nearest donors [rows, count] by cosine, and their likeness, which is 0 where there is none."""
        weights, donors = self.index
        queries = unit_rows(terms, weights)
        found, likeness = np.zeros((terms.shape[0], count), np.int64), np.zeros((terms.shape[0], count))
        for start in range(0, terms.shape[0], 256):
            scores = (queries[start : start + 256] @ donors).toarray()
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
