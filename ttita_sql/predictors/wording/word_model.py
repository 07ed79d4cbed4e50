"""A linear model of which words a row's true text has.

A network that learned from few texts has habits, such as leaving out one fact, and all its samples share them. This
gives a second opinion when they are ranked.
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

MAX_TEXTS = 3_000
MAX_FEATURES, MAX_USES = 600, 300
MIN_ROWS = 3  # that have a feature or a use
PENALTIES = (1.0, 4.0, 16.0, 64.0, 256.0, 1024.0)  # each use gets the one with the least leave-one-out error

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
        from sklearn.linear_model import RidgeCV  # takes a second to import

        used = [uses_of(text) for text in row_texts([texts[:MAX_TEXTS]], 0)]
        held = _features({name: values[:MAX_TEXTS] for name, values in cells.items()}, len(used))
        features, uses = _commonest(held, MAX_FEATURES), _commonest(used, MAX_USES)
        if not features or len(uses) < 2:
            return cls([], [], np.zeros((0, 0), np.float16), np.zeros(0))
        inputs, outputs = _indicators(held, features).toarray(), _indicators(used, uses).toarray()
        ridge = RidgeCV(PENALTIES, alpha_per_target=True).fit(inputs, outputs)
        other_words = float(np.mean([len(each) for each in used]) - outputs.sum(1).mean())
        return cls(features, uses, ridge.coef_.T.astype(np.float16), ridge.intercept_, other_words)

    @cached_property
    def _weights(self) -> np.ndarray:
        return self.weights.astype(np.float64)

    def _predict(self, cells: Mapping[str, pa.Array], rows: int) -> np.ndarray:
        """[rows, uses]: the chance that each row's true text has each use."""
        return np.clip(_indicators(_features(cells, rows), self.features) @ self._weights + self.intercepts, 0, 1)

    def chances(self, cells: Mapping[str, pa.Array], rows: int) -> list[dict[Use, float]]:
        """For each row, the chance that its true text has each of the common uses."""
        return [dict(zip(self.uses, row, strict=True)) for row in self._predict(cells, rows).tolist()]

    def overlaps(self, texts: Sequence[str], rows: np.ndarray, cells: Mapping[str, pa.Array]) -> np.ndarray:
        """Each text's expected overlap with the true text of one of the `rows` of the cells, by their common words."""
        chances, used = self._predict(cells, rows.max() + 1), [uses_of(text) for text in texts]
        owners, places = _indicators(used, self.uses).nonzero()
        matches = np.bincount(owners, chances[rows[owners], places], len(texts))
        both_lengths = np.array([len(each) for each in used]) + chances.sum(1)[rows] + self.other_words
        return np.asarray(2 * matches / both_lengths.clip(min=1))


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


def _indicators(rows: Sequence[Sequence[Item]], items: Sequence[Item]) -> sparse.csr_array:
    """[rows, items]: 1 where the row has the item."""
    places = {item: place for place, item in enumerate(items)}
    held = [[places[item] for item in row if item in places] for row in rows]
    indexes, starts = np.fromiter(chain.from_iterable(held), np.int32), np.cumsum([0, *map(len, held)])
    return sparse.csr_array((np.ones(len(indexes)), indexes, starts), (len(rows), len(items)))
