"""A linear model of which words a row's true text has.

A network has habits, such as leaving out one fact, and all its samples share them. This gives a second opinion when they
are ranked.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from ...stored import Stored
from ...table.garbling import spelled_words
from ...table.values import TEXT, to_mask
from .occurrences import Occurrences
from .wording import as_read

MAX_TEXTS = 40_000
TEXTS_PER_FEATURE, FEATURE_RANGE = 10, (600, 2_000)
MAX_USES = 400
MIN_ROWS = 3  # that have a feature or a use
PENALTIES = 4.0 ** np.arange(8)  # each use gets the one with the least error in generalized cross-validation

Use = tuple[str, int]  # a word, and how often the text had it before


def uses_of(text: str) -> list[Use]:
    return [(word, earlier) for word, count in Counter(spelled_words(text)).items() for earlier in range(count)]


class WordModel(Stored):
    features: list[str]  # 'place:word' for a word in one of the cells, and 'place:' for that cell being known
    uses: list[Use]
    weights: np.ndarray  # [features, uses] in half precision
    intercepts: np.ndarray  # [uses]
    other_words: float = 0  # how many words an average text has beside these uses

    @classmethod
    def fit(cls, texts: pa.Array, cells: Mapping[str, pa.Array]) -> Self:
        rows, used = min(len(texts), MAX_TEXTS), Occurrences.of_words(as_read(texts[:MAX_TEXTS])).numbered()
        held = _features({name: values[:MAX_TEXTS] for name, values in cells.items()})
        features = held.commonest(int(np.clip(rows / TEXTS_PER_FEATURE, *FEATURE_RANGE)), MIN_ROWS)
        names = used.commonest(MAX_USES, MIN_ROWS)
        if not features or not names:
            return cls([], [], np.zeros((0, 0), np.float16), np.zeros(0))
        inputs, outputs = held.indicators(pa.array(features, TEXT), rows), used.indicators(pa.array(names, TEXT), rows)
        weights, intercepts = _ridge(inputs.astype(float), outputs.astype(float))
        uses = [(word, int(earlier)) for earlier, word in (name.split(":") for name in names)]
        return cls(features, uses, weights.astype(np.float16), intercepts, (len(used.ids) - outputs.nnz) / rows)

    @cached_property
    def _weights(self) -> np.ndarray:
        return self.weights.astype(np.float32)

    @cached_property
    def _feature_names(self) -> pa.Array:
        return pa.array(self.features, TEXT)

    @cached_property
    def _use_names(self) -> pa.Array:
        return pa.array([f"{earlier}:{word}" for word, earlier in self.uses], TEXT)

    def _predict(self, cells: Mapping[str, pa.Array], rows: int) -> np.ndarray:
        """[rows, uses]: the chance that each row's true text has each use."""
        inputs = _features(cells).indicators(self._feature_names, rows)
        return np.clip(inputs @ self._weights + self.intercepts, 0, 1)

    def chances(self, cells: Mapping[str, pa.Array], rows: int) -> list[dict[Use, float]]:
        """For each row, the chance that its true text has each of the common uses."""
        return [dict(zip(self.uses, row, strict=True)) for row in self._predict(cells, rows).tolist()]

    def overlaps(self, texts: Sequence[str], rows: np.ndarray, cells: Mapping[str, pa.Array]) -> np.ndarray:
        """Each text's expected overlap with the true text of one of the `rows` of the cells, by their common words."""
        chances, used = self._predict(cells, rows.max() + 1), Occurrences.of_words(pa.array(texts, TEXT)).numbered()
        owners, places = used.indicators(self._use_names, len(texts)).nonzero()
        matches = np.bincount(owners, chances[rows[owners], places], len(texts))
        both_lengths = np.bincount(used.rows, minlength=len(texts)) + chances.sum(1)[rows] + self.other_words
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


def _features(cells: Mapping[str, pa.Array]) -> Occurrences:
    """Each row's known columns, and each word of each of its cells."""
    parts = [Occurrences.of_words(pa.array([], TEXT))]  # a table may have no other column
    for place, values in enumerate(cells.values()):
        texts = as_read(values)
        known_rows = np.flatnonzero(to_mask(pc.not_equal(texts, "")))
        is_known = Occurrences(pa.array([""], TEXT), np.zeros_like(known_rows), known_rows)
        parts += [is_known.prefixed(str(place)), Occurrences.of_words(texts).prefixed(str(place))]
    return Occurrences.joined(parts)
