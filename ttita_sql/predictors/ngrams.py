"""A linear model on character n-grams, for labels that the row's text gives away, such as a brand in a title."""

from collections.abc import Mapping, Sequence
from statistics import geometric_mean
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..table.column import Column
from ..table.hashing import mix
from ..table.table import Table
from ..table.values import TEXT, as_text
from .base import Task
from .forest import softmax
from .learner import Guessed, Learner, LearnerPredictor, Lesson
from .one_hot import one_hot

if TYPE_CHECKING:
    from scipy import sparse

LENGTHS = range(2, 6)  # of the n-grams, in bytes
READ_CHARACTERS = 200  # of each cell
MAX_ROWS = 3_000
MAX_WEIGHTS = 2**22  # n-grams times labels
MAX_NGRAMS = 2**16
MAX_LABELS = 1_000
COMMON_SHARE = 0.25  # an n-gram in more of the rows than this says little, and makes the fit slow
OPENING_BYTES = 16  # a text often opens with its subject, so these count again as n-grams of their own
PENALTY = 0.3
SHARPNESSES = np.array([3, 5, 8, 12, 18, 27])  # what to multiply the scores by, to make them logits


def find_ngrams(cells: list[pa.Array]) -> tuple[np.ndarray, np.ndarray]:
    """The row and the 32-bit hash of every distinct n-gram in each row's cells."""
    found = [np.zeros(0, np.uint64)]
    for array in cells:
        starts = pc.utf8_lower(pc.utf8_slice_codeunits(as_text(array), 0, READ_CHARACTERS)).fill_null("")
        texts = [f" {text} ".encode() for text in starts.to_pylist()]
        data, lengths = np.frombuffer(b"".join(texts), np.uint8), np.array([len(text) for text in texts], np.int64)
        rows = np.repeat(np.arange(len(texts), dtype=np.uint64), lengths)
        positions = np.arange(len(data)) - np.repeat(lengths.cumsum() - lengths, lengths)
        hashes = data.astype(np.uint64)
        for length in LENGTHS:
            hashes = mix(np.roll(hashes, 1), data)  # of the n-gram that ends at each byte
            whole = positions >= length - 1
            opening = whole & (positions < OPENING_BYTES)
            for among, salted in ((whole, hashes[whole]), (opening, mix(hashes[opening]))):
                found.append(rows[among] << np.uint64(32) | salted >> np.uint64(32))
    ordered = np.sort(np.concatenate(found))
    distinct = ordered[np.r_[True, ordered[1:] != ordered[:-1]][: len(ordered)]]
    return (distinct >> np.uint64(32)).astype(np.int64), distinct.astype(np.uint32)


def _text_inputs(columns: Mapping[str, Column]) -> list[str]:
    return [name for name, column in columns.items() if column.kind == "text"]


class NgramLearner(Learner):
    inputs: list[str]
    ngrams: np.ndarray  # [N] hashes in rising order
    rarities: np.ndarray  # [N] inverse document frequencies
    weights: np.ndarray  # [N, labels]
    label_shares: np.ndarray
    sharpness: float

    @classmethod
    def fit(cls, lesson: Lesson) -> "NgramLearner":
        learner = cls._regress(lesson, float(SHARPNESSES[0]))
        scores, truth = learner._scores(lesson.table, lesson.validation), lesson.truth(lesson.validation)
        wanted = one_hot(truth, scores.shape[1])
        losses = [((softmax(sharpness * scores) - wanted) ** 2).sum() for sharpness in SHARPNESSES]
        learner.sharpness = float(SHARPNESSES[np.argmin(losses)])
        return learner

    @classmethod
    def refit(cls, lesson: Lesson, earlier: Sequence["NgramLearner"]) -> "NgramLearner":
        return cls._regress(lesson, geometric_mean(each.sharpness for each in earlier))

    @classmethod
    def _regress(cls, lesson: Lesson, sharpness: float) -> "NgramLearner":
        """Ridge regression on the labels' indicators, solved over the rows, as they are fewer than the n-grams."""
        assert lesson.target.labels is not None
        inputs, rows, shares = _text_inputs(lesson.columns), lesson.training[:MAX_ROWS], lesson.label_shares()
        # Each label's own spelling is one more example of it, which is what finds a brand that was seen only once.
        spelled = np.unique(lesson.truth(lesson.training))
        spellings = lesson.target.labels.spellings.take(spelled).cast(TEXT)
        cells = [
            pa.concat_arrays([as_text(lesson.table[name].take(rows)), pa.nulls(len(spelled), TEXT) if i else spellings])
            for i, name in enumerate(inputs)
        ]
        truth, (owners, hashes) = np.r_[lesson.truth(rows), spelled], find_ngrams(cells)
        ngrams, counts = np.unique(hashes, return_counts=True)
        useful = np.flatnonzero((counts > 1) & (counts <= max(20, COMMON_SHARE * len(truth))))
        commonest = np.argsort(-counts[useful], kind="stable")[: min(MAX_NGRAMS, MAX_WEIGHTS // len(shares))]
        kept = np.sort(useful[commonest])
        rarities = np.log1p(len(truth) / counts[kept]).astype(np.float32)
        learner = cls(inputs, ngrams[kept], rarities, np.zeros(0), shares, float(sharpness))
        vectors = learner._vectors(owners, hashes, len(truth))
        kernel = (vectors @ vectors.T).toarray() + PENALTY * np.eye(len(truth), dtype=np.float32)
        indicators = one_hot(truth, len(shares)) - shares
        learner.weights = (vectors.T @ np.linalg.solve(kernel, indicators.astype(np.float32))).astype(np.float32)
        return learner

    def _vectors(self, owners: np.ndarray, hashes: np.ndarray, rows: int) -> "sparse.csr_array":
        """[rows, N], each of length 1."""
        from scipy import sparse

        places = np.searchsorted(self.ngrams, hashes)
        known = places < len(self.ngrams)
        known[known] = self.ngrams[places[known]] == hashes[known]
        owners, places = owners[known], places[known]
        values = self.rarities[places] / np.sqrt(np.bincount(owners, self.rarities[places] ** 2))[owners]
        return sparse.csr_array((values.astype(np.float32), (owners, places)), (rows, len(self.ngrams)))

    def _scores(self, table: Table, rows: np.ndarray) -> np.ndarray:
        owners, hashes = find_ngrams([table[name].take(rows) for name in self.inputs])
        return np.asarray(self._vectors(owners, hashes, len(rows)) @ self.weights + self.label_shares)

    def guess(self, table: Table, columns: Mapping[str, Column], rows: np.ndarray) -> Guessed:
        return Guessed(softmax(self.sharpness * self._scores(table, rows)))


class Ngrams(LearnerPredictor[NgramLearner]):
    learner = NgramLearner

    @classmethod
    def suits(cls, task: Task, target: str) -> bool:
        labels = task.columns[target].labels
        return labels is not None and 1 < len(labels) <= MAX_LABELS and bool(_text_inputs(task.columns))
