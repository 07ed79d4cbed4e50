"""A linear model of which words a row's true text has.

A network has habits, such as leaving out one fact, and all its samples share them. This gives a second opinion when they
are ranked.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, reduce
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import field
from scipy import sparse

from ...stored import Stored
from ...table.garbling import spelled_words
from ...table.values import TEXT
from .occurrences import Occurrences
from .wording import MIN_OVERLAP, as_read

MAX_TEXTS = 40_000
TEXTS_PER_FEATURE, FEATURE_RANGE = 10, (600, 2_000)
MAX_USES = 400
MIN_ROWS = 3  # that have a feature or a use
MIN_QUOTED_SHARE = 0.1
UNQUOTED_WORDS = 10  # are added to those of a column, so that a few quoted by chance do not count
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
    # By column whose other words often reach the text, as a name does, the share of them that do.
    quoted_shares: dict[str, float] = field(default_factory=dict)

    @classmethod
    def fit(cls, texts: pa.Array, cells: Mapping[str, pa.Array]) -> Self:
        rows, words = min(len(texts), MAX_TEXTS), Occurrences.of_words(as_read(texts[:MAX_TEXTS]))
        cell_words = {name: Occurrences.of_words(as_read(values[:MAX_TEXTS])) for name, values in cells.items()}
        used, held = words.numbered(), _features(cell_words.values())
        features = held.commonest(int(np.clip(rows / TEXTS_PER_FEATURE, *FEATURE_RANGE)), MIN_ROWS)
        names = used.commonest(MAX_USES, MIN_ROWS)
        if not features or not names:
            return cls([], [], np.zeros((0, 0), np.float16), np.zeros(0))
        inputs, outputs = held.indicators(pa.array(features, TEXT), rows), used.indicators(pa.array(names, TEXT), rows)
        weights, intercepts = _ridge(inputs.astype(float), outputs.astype(float))
        uses = [(word, int(earlier)) for earlier, word in (name.split(":") for name in names)]
        model = cls(features, uses, weights.astype(np.float16), intercepts, (len(used.ids) - outputs.nnz) / rows)
        for name, own in cell_words.items():
            rare = model.rare_among(own.items)
            in_cell = own.indicators(rare, rows)
            share = float((in_cell * words.indicators(rare, rows)).sum()) / (in_cell.nnz + UNQUOTED_WORDS)
            if share >= MIN_QUOTED_SHARE:
                model.quoted_shares[name] = share
        return model

    @cached_property
    def _weights(self) -> np.ndarray:
        return self.weights.astype(np.float32)

    @cached_property
    def _feature_names(self) -> pa.Array:
        return pa.array(self.features, TEXT)

    @cached_property
    def _use_names(self) -> pa.Array:
        return pa.array([f"{earlier}:{word}" for word, earlier in self.uses], TEXT)

    @cached_property
    def later_uses(self) -> np.ndarray:
        """[uses, most uses of a word + 1]: the place of the same word's use that many later, or one past the last."""
        places, most = {use: place for place, use in enumerate(self.uses)}, 1 + max(k for _, k in self.uses)
        return np.array(
            [[places.get((word, k + later), len(places)) for later in range(most + 1)] for word, k in self.uses]
        )

    @cached_property
    def same_word(self) -> sparse.csr_array:
        """[uses, uses]: 1 where both are of one word."""
        words = np.array([word for word, _ in self.uses], object)
        return sparse.csr_array(words[:, None] == words, dtype=np.int64)

    def rare_among(self, words: pa.Array) -> pa.Array:
        return words.filter(pc.invert(pc.is_in(words, pa.array([word for word, _ in self.uses], TEXT))))

    def uses_in(self, words: Occurrences, texts: int) -> sparse.csr_array:
        """[texts, uses]: 1 where the text has the use."""
        return words.numbered().indicators(self._use_names, texts)

    def expect(self, cells: Mapping[str, pa.Array], rows: int) -> "Expectation":
        cell_words = {name: Occurrences.of_words(as_read(values)) for name, values in cells.items()}
        inputs = _features(cell_words.values()).indicators(self._feature_names, rows)
        chances = np.clip(inputs @ self._weights + self.intercepts, 0, 1)
        return Expectation(self, chances, chances.sum(1) + self.other_words, cell_words)


class Expectation(NamedTuple):
    """What the word model expects of some rows' true texts."""

    model: WordModel
    chances: np.ndarray  # [rows, uses] that the text has each use
    lengths: np.ndarray  # [rows] in words
    cell_words: dict[str, Occurrences]

    def by_use(self) -> list[dict[Use, float]]:
        return [dict(zip(self.model.uses, row, strict=True)) for row in self.chances.tolist()]

    def matches(self, texts: pa.Array, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many of each text's words the true text of its row is expected to have, and how many words it has."""
        words = Occurrences.of_words(texts)
        owners, places = self.model.uses_in(words, len(texts)).nonzero()
        matches = np.bincount(owners, self.chances[rows[owners], places], len(texts)).astype(float)
        if self.model.quoted_shares:
            rare = self.model.rare_among(words.items)
            by_column = (
                share * self.cell_words[name].indicators(rare, len(self.chances)).astype(float)
                for name, share in self.model.quoted_shares.items()
            )
            rare_chances = reduce(sparse.csr_array.maximum, by_column)  # [rows, rare words]
            matches += (rare_chances[rows] * words.indicators(rare, len(texts))).sum(1)
        return matches, np.bincount(words.rows, minlength=len(texts))

    def overlaps(self, texts: Sequence[str], rows: np.ndarray) -> np.ndarray:
        """Each text's expected overlap with the true text of its row."""
        matches, lengths = self.matches(pa.array(texts, TEXT), rows)
        return np.asarray(2 * matches / (lengths + self.lengths[rows]).clip(min=1))

    def worthwhile_chances(self) -> np.ndarray:
        """[rows]: a word adds to the overlap if its chance is above this, which is half that of the best choice of words."""
        matches = np.sort(self.chances)[:, ::-1].cumsum(1)
        halved_overlaps = matches / (np.arange(1, matches.shape[1] + 1) + self.lengths[:, None])
        return np.asarray(halved_overlaps.max(1, initial=MIN_OVERLAP))

    def likely_words(self) -> pa.Array:
        """For each row, the words that are worth writing, as a text that makes no sense."""
        words = np.array([word for word, _ in self.model.uses], object)
        return pa.array([" ".join(words[row]) for row in self.chances >= self.worthwhile_chances()[:, None]], TEXT)

    def chances_after(self, rows: np.ndarray, written: sparse.csr_array) -> np.ndarray:
        """[texts, uses] for what is added to texts of these rows, which have the uses `written` [texts, uses] already."""
        counts = (written.astype(np.int64) @ self.model.same_word).toarray()
        # Several sentences together can use a word more often than the model has uses for it.
        counts = counts.clip(max=self.model.later_uses.shape[1] - 1)
        places = self.model.later_uses[np.arange(counts.shape[1]), counts]
        return np.asarray(np.pad(self.chances, ((0, 0), (0, 1)))[rows[:, None], places])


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


def _features(cell_words: Iterable[Occurrences]) -> Occurrences:
    """Each row's cells that have any word, and each word of each."""
    parts = [Occurrences.of_words(pa.array([], TEXT))]  # a table may have no other column
    for place, words in enumerate(cell_words):
        known_rows = np.flatnonzero(np.bincount(words.rows))
        is_known = Occurrences(pa.array([""], TEXT), np.zeros_like(known_rows), known_rows)
        parts += [is_known.prefixed(str(place)), words.prefixed(str(place))]
    return Occurrences.joined(parts)
