"""What a column's known texts show about a good fill, and the review of candidates against it."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...stored import Stored
from ...table.garbling import Usage, spelled_words
from ...table.values import TEXT, as_text, to_mask
from .lexicon import free_words
from .readers import Readers

MAX_TEXTS = 20_000
CELL_CHARACTERS = 2_000  # no model reads further into a cell
# In the units of `Review.score`. One fault outweighs nearly any difference in overlap between two candidates.
FAULT_COST = 1.0
RECOVERY_WEIGHT = 0.02
MIN_OVERLAP = 0.01


class Review(NamedTuple):
    """The verdict on each candidate."""

    faults: np.ndarray  # words from nowhere, broken usage and contradictions
    recovery: np.ndarray  # the log-probability with which the row's labels are recovered from it

    def score(self, expected_overlap: np.ndarray) -> np.ndarray:
        """The candidate of a row with the highest score is the one to keep."""
        return np.log(expected_overlap + MIN_OVERLAP) + RECOVERY_WEIGHT * self.recovery - FAULT_COST * self.faults


def row_texts(cells: Sequence[pa.Array], rows: int) -> list[str]:
    """Each row's cells as one string."""
    if not cells:
        return [""] * rows
    cut = [pc.utf8_slice_codeunits(as_text(array), 0, CELL_CHARACTERS).fill_null("") for array in cells]
    return pc.binary_join_element_wise(*cut, pa.scalar("\n", TEXT)).to_pylist()


class Wording(Stored):
    usage: Usage
    readers: Readers
    # The words that need not come from the row. None where texts coin words of their own, as user names do.
    lexicon: list[str] | None

    @classmethod
    def fit(cls, texts: pa.Array, cells: Mapping[str, pa.Array]) -> Self:
        """`cells` are the other columns of the same rows, which should come in random order. NULL texts are skipped."""
        rows = np.flatnonzero(to_mask(texts.is_valid()))[:MAX_TEXTS]
        texts, cells = as_text(texts.take(rows)), {name: array.take(rows) for name, array in cells.items()}
        known = texts.to_pylist()
        lexicon = free_words(known, row_texts(list(cells.values()), len(rows)))
        return cls(Usage.fit(texts, cells.values()), Readers.fit(known, cells), lexicon)

    @cached_property
    def _lexicon(self) -> frozenset[str]:
        return frozenset(self.lexicon or ())

    def words_to_support(self, text: str) -> set[str]:
        """The words of a text that it may use only if its row holds them."""
        return set() if self.lexicon is None else set(spelled_words(text)) - self._lexicon

    def review(
        self, texts: Sequence[str], rows: np.ndarray, cells: Mapping[str, pa.Array], examples: pa.Array | None = None
    ) -> Review:
        """Each text is a candidate for one of the `rows` of the cells, which have the columns given to `fit`.

        `examples` has for each row a further text whose words it may use, such as a similar row's.
        """
        sources = [*cells.values(), *([] if examples is None else [examples])]
        held = row_texts(sources, rows.max(initial=0) + 1)
        words_of_row = cache(lambda row: set(spelled_words(held[row])))

        def faults(text: str, row: int) -> int:
            needed = self.words_to_support(text)
            return self.usage.faults(text) + len(needed and needed - words_of_row(row))

        recovery = self.readers.recover(texts, rows, cells)
        return Review(
            np.fromiter(map(faults, texts, rows.tolist()), np.int64) + recovery.contradictions, recovery.log_chance
        )
