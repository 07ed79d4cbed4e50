"""Recovers a row's labels from its text.

A candidate from which a linear model cannot recover a label has left out a fact that such texts state. One with a
phrase that the texts of such rows avoid speaks against its row, whatever else it says.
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
from ..one_hot import one_hot

MAX_TEXTS = 4_000
MAX_PHRASES = 2_000
MAX_LABELS = 40
MIN_LABEL_ROWS = 5
MIN_LABELLED_SHARE = 0.8  # a column with more rows outside its common labels is no category
MAX_TRIED_COLUMNS = 24
CHECK_EVERY = 4  # every fourth text checks whether a reader learned anything
MIN_EXPLAINED_ENTROPY = 0.1
PENALTY = 1 / 3  # on a reader's squared weights
# A phrase speaks against a row if the texts of rows with all its labels use it at most this share as often as others.
DOUBTFUL_RATIO = 0.5
CONTRADICTION_RATIO = 0.1  # at this share, it contradicts the row
PRIOR_USES = 3  # a label's effect on a phrase is drawn towards none, as if it had been used this many more times
LEANING_PASSES = 5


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
    leanings: np.ndarray  # [phrases, classes] in half precision, from `_fit_leanings`

    @classmethod
    def fit(cls, column: str, labels: list[str], features: sparse.csr_array, classes: np.ndarray) -> Self:
        """Without leanings, which are fitted for all readers together."""
        from sklearn.exceptions import ConvergenceWarning  # takes a second to import
        from sklearn.linear_model import LogisticRegression

        # One empty text of each class makes every class appear.
        every_class = np.arange(len(labels) + 1)
        features = sparse.vstack([features, sparse.csr_array((len(every_class), features.shape[1]))], "csr")
        classes = np.r_[classes, every_class]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LogisticRegression(alpha=PENALTY, max_iter=50, tol=1e-3).fit(features, classes)
        weights, intercepts = model.coef_.T, model.intercept_
        if len(every_class) == 2:  # scikit-learn then gives only the second class's logit
            weights, intercepts = np.pad(weights, ((0, 0), (1, 0))), np.r_[0, intercepts]
        return cls(column, labels, weights.astype(np.float16), intercepts, np.zeros(weights.shape, np.float16))

    @cached_property
    def _weights(self) -> np.ndarray:
        return self.weights.astype(np.float32)

    def log_chances(self, features: sparse.csr_array, classes: np.ndarray) -> np.ndarray:
        """Of each text's own class."""
        return special.log_softmax(features @ self._weights + self.intercepts, 1)[np.arange(len(classes)), classes]


def _fit_leanings(features: sparse.csr_array, classes_by_column: list[np.ndarray], readers: list[Reader]) -> None:
    """Sets the logarithm of the factor by which each label changes each phrase's frequency.

    The factors of a row's labels multiply, and are fitted in turn (iterative proportional fitting). Judged alone, a
    label would be blamed for what its usual companions do: pubs would avoid 'near' if most pubs had no landmark.
    """
    expected = np.tile(np.asarray(features.mean(0), np.float32), (features.shape[0], 1))  # [texts, phrases]
    factors = [np.ones(reader.leanings.T.shape, np.float32) for reader in readers]  # [classes, phrases]
    for _ in range(LEANING_PASSES):
        for own, classes in zip(factors, classes_by_column, strict=True):
            members = sparse.csr_array(one_hot(classes, len(own)).T, dtype=np.float32)  # [classes, texts]
            without_own = members @ expected / own
            refitted = ((members @ features).toarray() + PRIOR_USES) / (without_own + PRIOR_USES)
            expected *= (refitted / own)[classes]
            own[:] = refitted
    for reader, own in zip(readers, factors, strict=True):
        reader.leanings = np.log(own.T).astype(np.float16)


def classes_of(values: pa.Array, labels: list[str]) -> np.ndarray:
    return pc.index_in(as_labels(values), pa.array(labels, TEXT)).fill_null(len(labels)).to_numpy()


class Recovery(NamedTuple):
    """By text."""

    log_chance: np.ndarray  # summed over its row's labels
    doubt: np.ndarray  # how far its least fitting phrase is beyond `DOUBTFUL_RATIO`, as a logarithm
    contradictions: np.ndarray  # 1 if it is beyond `CONTRADICTION_RATIO`, and else 0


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
            features, classes_by_column = found.features(texts), []
            for name, labels in labelled[:MAX_TRIED_COLUMNS]:
                classes = classes_of(cells[name][: len(texts)], labels)
                if _is_given_away(labels, features, classes):
                    found.readers.append(Reader.fit(name, labels, features, classes))
                    classes_by_column.append(classes)
            _fit_leanings(features, classes_by_column, found.readers)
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
        log_chances, least_leanings = np.zeros((2, len(texts)))
        if self.readers:
            features = self.features(texts)
            owners, held = features.nonzero()
            leanings = np.zeros(len(held))
            for reader in self.readers:
                classes = classes_of(cells[reader.column], reader.labels)[rows]
                # A text cannot state a label that the reader does not know.
                log_chances += np.where(classes < len(reader.labels), reader.log_chances(features, classes), 0)
                leanings += reader.leanings[held, classes[owners]]
            np.minimum.at(least_leanings, owners, leanings)
        doubts = (np.log(DOUBTFUL_RATIO) - least_leanings).clip(min=0)
        return Recovery(log_chances, doubts, (least_leanings < np.log(CONTRADICTION_RATIO)).astype(np.int64))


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
