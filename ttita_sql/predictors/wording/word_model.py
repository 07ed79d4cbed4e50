"""A linear model of which words a row's true text has.

A network has habits, such as leaving out one fact, and all its samples share them. This gives a second opinion when they
are ranked.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa
from scipy import sparse

from ...stored import Stored
from ...table.garbling import spelled_words
from .wording import row_texts

MAX_TEXTS = 40_000
TEXTS_PER_FEATURE, FEATURE_RANGE = 10, (600, 2_000)
MAX_USES = 400
MIN_ROWS = 3  # that have a feature or a use
PENALTIES = 4.0 ** np.arange(8)  # each use gets the one with the least error in generalized cross-validation

Use = tuple[str, int]  # a word, and how often the text had it before
Item = TypeVar("Item", bound=Hashable)


def uses_of(text: str) -> list[Use]:
    return [(word, earlier) for word, count in Counter(spelled_words(text)).items() for earlier in range(count)]


class WordModel(Stored):
    features: list[str]
    uses: list[Use]
    weights: np.ndarray  # [features, uses] in half precision
    intercepts: np.ndarray  # [uses]
    other_words: float = 0  # how many words an average text has beside these uses

    @classmethod
    def fit(cls, texts: pa.Array, cells: Mapping[str, pa.Array]) -> Self:
        used = [uses_of(text) for text in row_texts([texts[:MAX_TEXTS]], 0)]
        held = _features({name: values[:MAX_TEXTS] for name, values in cells.items()}, len(used))
        features = _commonest(held, int(np.clip(len(used) / TEXTS_PER_FEATURE, *FEATURE_RANGE)))
        uses = _commonest(used, MAX_USES)
        if not features or not uses:
            return cls([], [], np.zeros((0, 0), np.float16), np.zeros(0))
        outputs = _indicators(used, _places(uses))
        weights, intercepts = _ridge(_indicators(held, _places(features)), outputs)
        other_words = float(sum(map(len, used)) - outputs.sum()) / len(used)
        return cls(features, uses, weights.astype(np.float16), intercepts, other_words)

    @cached_property
    def _weights(self) -> np.ndarray:
        return self.weights.astype(np.float64)

    @cached_property
    def _feature_places(self) -> dict[str, int]:
        return _places(self.features)

    def _predict(self, cells: Mapping[str, pa.Array], rows: int) -> np.ndarray:
        """[rows, uses]: the chance that each row's true text has each use."""
        inputs = _indicators(_features(cells, rows), self._feature_places)
        return np.clip(inputs @ self._weights + self.intercepts, 0, 1)

    def chances(self, cells: Mapping[str, pa.Array], rows: int) -> list[dict[Use, float]]:
        """For each row, the chance that its true text has each of the common uses."""
        return [dict(zip(self.uses, row, strict=True)) for row in self._predict(cells, rows).tolist()]

    def overlaps(self, texts: Sequence[str], rows: np.ndarray, cells: Mapping[str, pa.Array]) -> np.ndarray:
        """Each text's expected overlap with the true text of one of the `rows` of the cells, by their common words."""
        chances, used = self._predict(cells, rows.max() + 1), [uses_of(text) for text in texts]
        owners, places = _indicators(used, _places(self.uses)).nonzero()
        matches = np.bincount(owners, chances[rows[owners], places], len(texts))
        both_lengths = np.array([len(each) for each in used]) + chances.sum(1)[rows] + self.other_words
        return np.asarray(2 * matches / both_lengths.clip(min=1))


def _ridge(inputs: sparse.csr_array, outputs: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Weights [features, uses] and intercepts [uses], from indicators.

    scikit-learn's RidgeCV would make the inputs dense, or work on a square of the rows. This needs one of the features.
    """
    rows, input_means, output_means = inputs.shape[0], inputs.mean(0), outputs.mean(0)
    gram = (inputs.T @ inputs).toarray() - rows * np.outer(input_means, input_means)
    cross = (inputs.T @ outputs).toarray() - rows * np.outer(input_means, output_means)
    variances, directions = np.linalg.eigh(gram)
    variances, projected = variances.clip(min=0), directions.T @ cross  # [features] and [features, uses]

    shrunk = 1 / (variances + PENALTIES[:, None])  # [penalties, features]
    explained = ((variances + 2 * PENALTIES[:, None]) * shrunk**2) @ projected**2  # [penalties, uses]
    free_share = 1 - (1 + shrunk @ variances) / (rows + 1)
    errors = (rows * output_means * (1 - output_means) - explained) / free_share[:, None] ** 2
    weights = directions @ (projected * shrunk[errors.argmin(0)].T)
    return weights, output_means - input_means @ weights


def _features(cells: Mapping[str, pa.Array], rows: int) -> list[list[str]]:
    """Each row's known columns, and each word of each of its cells."""
    features: list[list[str]] = [[] for _ in range(rows)]
    for place, values in enumerate(cells.values()):
        for own, text in zip(features, row_texts([values], rows), strict=True):
            if text:
                own += [f"{place}:{word}" for word in dict.fromkeys(["", *spelled_words(text)])]
    return features


def _commonest(rows: Iterable[Iterable[Item]], limit: int) -> list[Item]:
    return [item for item, count in Counter(chain.from_iterable(rows)).most_common(limit) if count >= MIN_ROWS]


def _places(items: Sequence[Item]) -> dict[Item, int]:
    return {item: place for place, item in enumerate(items)}


def _indicators(rows: Sequence[Sequence[Item]], places: Mapping[Item, int]) -> sparse.csr_array:
    """[rows, items]: 1 where the row has the item."""
    held = [[places[item] for item in row if item in places] for row in rows]
    indexes, starts = np.fromiter(chain.from_iterable(held), np.int32), np.cumsum([0, *map(len, held)])
    return sparse.csr_array((np.ones(len(indexes)), indexes, starts), (len(rows), len(places)))
