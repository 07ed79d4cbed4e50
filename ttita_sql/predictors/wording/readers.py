"""Recovers a row's labels from its text.

A candidate from which a linear model cannot recover a label has left out a fact that such texts state. One with a
phrase that the label's texts avoid speaks against its row, whatever else it says.
"""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse, special

from ...stored import Stored
from ...table.garbling import spelled_words
from ...table.values import TEXT, as_labels, most_common

MAX_TEXTS = 4_000
MAX_PHRASES = 2_000
MAX_LABELS = 40
MIN_LABEL_ROWS = 5
MIN_LABELLED_SHARE = 0.8  # a column with more rows outside its common labels is no category
MAX_TRIED_COLUMNS = 24
CHECK_EVERY = 4  # every fourth text checks whether a reader learned anything
MIN_EXPLAINED_ENTROPY = 0.1
INVERSE_PENALTY = 3.0  # scikit-learn's C
# A phrase speaks against a label if the label's texts use it at most this share as often as the others do,
DOUBTFUL_RATIO = 0.5
SIGNIFICANCE = 0.01  # and if chance alone would seldom make it so rare.
CONTRADICTION_RATIO = 1 / 3  # at this share, it contradicts the label


def phrases(text: str) -> set[str]:
    """The words of a text, and its pairs of neighbouring words."""
    words = spelled_words(text)
    return {*words, *map(" ".join, pairwise(words))}


class Reader(Stored):
    """A logistic regression from a text's phrases to one column. Its last class is NULL and every rare label."""

    column: str
    labels: list[str]
    weights: np.ndarray  # [phrases, classes] in half precision
    intercepts: np.ndarray  # [classes]
    doubts: np.ndarray  # [phrases, classes] see `_doubts`

    @classmethod
    def fit(cls, column: str, labels: list[str], features: sparse.csr_array, classes: np.ndarray) -> Self:
        from sklearn.exceptions import ConvergenceWarning  # takes a second to import
        from sklearn.linear_model import LogisticRegression

        # One empty text of each class makes every class appear.
        every_class = np.arange(len(labels) + 1)
        features = sparse.vstack([features, sparse.csr_array((len(every_class), features.shape[1]))], "csr")
        classes = np.r_[classes, every_class]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LogisticRegression(C=INVERSE_PENALTY, max_iter=50, tol=1e-3).fit(features, classes)
        weights, intercepts = model.coef_.T, model.intercept_
        if len(every_class) == 2:  # scikit-learn then gives only the second class's logit
            weights, intercepts = np.pad(weights, ((0, 0), (1, 0))), np.r_[0, intercepts]
        return cls(column, labels, weights.astype(np.float16), intercepts, _doubts(features, classes))

    @cached_property
    def _weights(self) -> np.ndarray:
        return self.weights.astype(np.float32)

    def worst_doubts(self, features: sparse.csr_array, classes: np.ndarray) -> np.ndarray:
        texts, held = features.nonzero()
        worst = np.zeros(len(classes), np.float32)
        np.maximum.at(worst, texts, self.doubts[held, classes[texts]].astype(np.float32))
        return worst

    def log_chances(self, features: sparse.csr_array, classes: np.ndarray) -> np.ndarray:
        """Of each text's own class."""
        return special.log_softmax(features @ self._weights + self.intercepts, 1)[np.arange(len(classes)), classes]


def _doubts(features: sparse.csr_array, classes: np.ndarray) -> np.ndarray:
    """The logarithm of how many times rarer each phrase is in a class's texts than in all, where it clearly is."""
    seen = features.T @ np.eye(classes.max() + 1)[classes]  # [phrases, classes]
    expected = np.outer(seen.sum(1), np.bincount(classes) / len(classes))
    ratios = (seen + 1) / (expected + 1)
    is_clear = (ratios <= DOUBTFUL_RATIO) & (special.pdtr(seen, expected) < SIGNIFICANCE)
    return np.where(is_clear, -np.log(ratios), 0).astype(np.float16)


def classes_of(values: pa.Array, labels: list[str]) -> np.ndarray:
    return pc.index_in(as_labels(values), pa.array(labels, TEXT)).fill_null(len(labels)).to_numpy()


class Recovery(NamedTuple):
    """By text, summed over its row's labels."""

    log_chance: np.ndarray
    doubt: np.ndarray  # of the phrase that speaks most against each
    contradictions: np.ndarray


class Readers(Stored):
    phrases: list[str]
    readers: list[Reader]

    @classmethod
    def fit(cls, texts: Sequence[str], cells: Mapping[str, pa.Array]) -> Self:
        """Keeps a reader for each column of few labels that the texts give away."""
        texts = texts[:MAX_TEXTS]
        counted = Counter(chain.from_iterable(sorted(phrases(text)) for text in texts)).most_common(MAX_PHRASES)
        found = cls([phrase for phrase, count in counted if count > 1], [])
        labelled = [(name, labels) for name, values in cells.items() if (labels := _labels(values[: len(texts)]))]
        if found.phrases and labelled:
            features = found.features(texts)
            for name, labels in labelled[:MAX_TRIED_COLUMNS]:
                classes = classes_of(cells[name][: len(texts)], labels)
                if _is_given_away(labels, features, classes):
                    found.readers.append(Reader.fit(name, labels, features, classes))
        return found if found.readers else cls([], [])

    @cached_property
    def _phrase_ids(self) -> dict[str, int]:
        return {phrase: i for i, phrase in enumerate(self.phrases)}

    def features(self, texts: Sequence[str]) -> sparse.csr_array:
        """[texts, phrases]: 1 where the text holds the phrase."""
        ids = self._phrase_ids
        held = [sorted(ids[phrase] for phrase in phrases(text) if phrase in ids) for text in texts]
        indexes, starts = np.fromiter(chain.from_iterable(held), np.int32), np.cumsum([0, *map(len, held)])
        return sparse.csr_array((np.ones(len(indexes), np.float32), indexes, starts), (len(texts), len(ids)))

    def recover(self, texts: Sequence[str], rows: np.ndarray, cells: Mapping[str, pa.Array]) -> Recovery:
        """Each text is a candidate for one of the `rows` of the cells."""
        log_chances, doubts = np.zeros((2, len(self.readers), len(texts)))
        features = self.features(texts) if self.readers else None
        for i, reader in enumerate(self.readers):
            classes = classes_of(cells[reader.column], reader.labels)[rows]
            # A text can neither state nor contradict a label that the reader does not know.
            is_known = classes < len(reader.labels)
            log_chances[i] = np.where(is_known, reader.log_chances(features, classes), 0)
            doubts[i] = np.where(is_known, reader.worst_doubts(features, classes), 0)
        return Recovery(
            log_chances.sum(0), doubts.sum(0), np.count_nonzero(doubts > -np.log(CONTRADICTION_RATIO), axis=0)
        )


def _labels(values: pa.Array) -> list[str]:
    """The column's common labels, or none if it is not a column of few labels."""
    labels, counts = most_common(as_labels(values))
    common = np.count_nonzero(counts[:MAX_LABELS] >= MIN_LABEL_ROWS)
    return labels[:common].to_pylist() if counts[:common].sum() >= MIN_LABELLED_SHARE * counts.sum() else []


def _is_given_away(labels: list[str], features: sparse.csr_array, classes: np.ndarray) -> bool:
    """Whether a reader of most texts predicts the other texts' classes clearly better than their shares do."""
    if len(np.unique(classes)) < 2:
        return False
    checked = np.arange(len(classes)) % CHECK_EVERY == 0
    trial = Reader.fit("", labels, features[~checked], classes[~checked])
    entropy = -np.log(np.bincount(classes)[classes[checked]] / len(classes)).mean()
    return bool(-trial.log_chances(features[checked], classes[checked]).mean() < (1 - MIN_EXPLAINED_ENTROPY) * entropy)
