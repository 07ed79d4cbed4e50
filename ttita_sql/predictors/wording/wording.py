"""What a column's known texts show about a good fill, and the review of candidates against it."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import chain, pairwise
from typing import NamedTuple, Self
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...stored import Stored
from ...table.garbling import LETTER, STOP, TEXT_CHARACTERS, Usage, spelled_words, studied, terms
from ...table.values import TEXT, as_text, to_mask
from .lexicon import bound_labels, free_words, has_digit, label_finder
from .readers import Readers

MAX_TEXTS = 20_000
CELL_CHARACTERS = 2_000  # no model reads further into a cell
# These are in the units of `Review.score`. One fault outweighs nearly any difference in overlap between candidates.
# The others are about the highest that cost little overlap on four tables of about 1,000 texts.
FAULT_COST = 1.0
ODDITY_COST = 0.12
DOUBT_COST = 0.05
RECOVERY_WEIGHT = 0.003
MIN_OVERLAP = 0.01
REMEMBERED_TEXTS = 2**14  # short candidates recur from batch to batch
SHORT_TEXT_TERMS = 4
# Three terms in a new order, as in 'price range of 5 out of 5', are a bad sign where most real triples recur.
LEAST_RECURRING_TRIPLES = 0.6
NEW_TRIPLE, REPEATED_WORD = 0.7, 2  # as oddities, of which a new pair is one
_COMPOUND = re.compile(f" ?{LETTER}+(?:[-.,/]{LETTER}+)*")


class Review(NamedTuple):
    """The verdict on each candidate."""

    faults: np.ndarray  # words from nowhere, broken usage, and labels of other rows
    # Runs of two or three terms that neither the known texts nor the row have, and the row's words said twice.
    # A long text is counted by its share of them in SHORT_TEXT_TERMS, or else the shortest candidate would always win.
    oddities: np.ndarray
    recovery: np.ndarray  # the log-probability with which the row's labels are recovered from it
    doubt: np.ndarray  # how strongly it speaks against them

    def score(self, expected_overlap: np.ndarray) -> np.ndarray:
        """The candidate of a row with the highest score is the one to keep."""
        costs = FAULT_COST * self.faults + ODDITY_COST * self.oddities + DOUBT_COST * self.doubt
        return np.asarray(highest_score(expected_overlap) + RECOVERY_WEIGHT * self.recovery - costs)


def highest_score(expected_overlap: np.ndarray) -> np.ndarray:
    """That of a candidate in which the review finds nothing amiss."""
    return np.asarray(np.log(expected_overlap + MIN_OVERLAP))


def as_read(cells: pa.Array) -> pa.Array:
    """As much of each cell as any model reads, as text."""
    return pc.utf8_slice_codeunits(as_text(cells), 0, CELL_CHARACTERS).fill_null("")


def row_texts(cells: Sequence[pa.Array], rows: int) -> list[str]:
    """Each row's cells as one string."""
    if not cells:
        return [""] * rows
    return pc.binary_join_element_wise(*map(as_read, cells), pa.scalar("\n", TEXT)).to_pylist()


def _pairs(text: str) -> list[tuple[str, str]]:
    return list(pairwise([STOP, *terms(text)]))


def _triples(pairs: list[tuple[str, str]]) -> list[tuple[str, str, str]]:
    return [(*first, second[1]) for first, second in pairwise(pairs)]


def _checksum(run: tuple[str, ...]) -> int:
    return crc32(" ".join(run).encode())


def _triple_checksums(pairs_by_text: list[list[tuple[str, str]]]) -> tuple[np.ndarray, bool]:
    """The distinct ones, and whether most triples recur."""
    checksums = np.array([_checksum(each) for pairs in pairs_by_text for each in _triples(pairs)], np.uint32)
    distinct, counts = np.unique(checksums, return_counts=True)
    return distinct, bool(counts[counts > 1].sum() > LEAST_RECURRING_TRIPLES * len(checksums))


class Claims(NamedTuple):
    """What a text is like whatever its row, and what it needs that row to hold."""

    faults: int
    words: set[str]
    labels: list[str]
    pairs: list[tuple[str, str]]
    triples: list[tuple[str, str, str]]
    repeats: int  # of words that must come from the row
    terms: int


class Row:
    """What a row's cells support. Few candidates need its words, so they are found when first asked for."""

    def __init__(self, text: str) -> None:
        self.cells = text

    @cached_property
    def text(self) -> str:
        return f"{STOP} {self.cells.lower()}{STOP} ".replace("\n", f"{STOP} ")

    @cached_property
    def spaced_words(self) -> str:
        return f" {' '.join(spelled_words(self.text))} "

    def has_word(self, word: str) -> bool:
        """Only the stretches between spaces that hold its letters need to be split into words."""
        found = self.text.find(word)
        while found >= 0:
            start, end = self.text.rfind(" ", 0, found) + 1, self.text.find(" ", found)
            if word in spelled_words(self.text[start:end]):
                return True
            found = self.text.find(word, end)
        return False

    def faults(self, claims: Claims) -> int:
        foreign_words = [word for word in claims.words if not self.has_word(word)]
        foreign_labels = [label for label in claims.labels if f" {label} " not in self.spaced_words]
        return claims.faults + len(foreign_words) + len(foreign_labels)

    def oddities(self, claims: Claims) -> float:
        if not (claims.pairs or claims.triples or claims.repeats):
            return 0.0
        new_pairs = len([(a, b) for a, b in claims.pairs if f"{a} {b}" not in self.text and a + b not in self.text])
        new_triples = len([triple for triple in claims.triples if " ".join(triple) not in self.text])
        count = new_pairs + NEW_TRIPLE * new_triples + REPEATED_WORD * claims.repeats
        return count * SHORT_TEXT_TERMS / max(SHORT_TEXT_TERMS, claims.terms)


class Wording(Stored):
    usage: Usage
    readers: Readers
    # The words that need not come from the row. None where texts coin words of their own, as user names do.
    lexicon: list[str] | None
    bound_labels: list[str]
    pairs: np.ndarray  # the CRC-32 of each pair of neighbouring terms in the known texts
    triples: np.ndarray | None = None  # the same of three terms, where a new one is a bad sign
    is_formulaic: bool = False  # most runs of three terms recur

    @classmethod
    def fit(cls, texts: pa.Array, cells: Mapping[str, pa.Array], is_fluent: bool = True) -> Self:
        """`cells` are the other columns of the same rows, which should come in random order. NULL texts are skipped.

        A writer that is not fluent cannot be trusted to put even three words in a new order.
        """
        rows = np.flatnonzero(to_mask(texts.is_valid()))[:MAX_TEXTS]
        texts = pc.utf8_slice_codeunits(as_text(texts.take(rows)), 0, TEXT_CHARACTERS)
        cells = {name: array.take(rows) for name, array in cells.items()}
        known, held = texts.to_pylist(), row_texts(list(cells.values()), len(rows))
        readers = Readers.fit(known, cells)
        labels = bound_labels(chain.from_iterable(reader.labels for reader in readers.readers), known, held)
        pairs_by_text = [_pairs(text) for text in studied(texts)]
        pairs = np.unique(np.array([_checksum(pair) for each in pairs_by_text for pair in each], np.uint32))
        usage, lexicon = Usage.fit(texts, cells.values()), free_words(known, held)
        triples, is_formulaic = _triple_checksums(pairs_by_text)
        return cls(
            usage, readers, lexicon, labels, pairs, triples if is_formulaic or not is_fluent else None, is_formulaic
        )

    @cached_property
    def _lexicon(self) -> frozenset[str]:
        return frozenset(self.lexicon or ())

    @cached_property
    def _known_pairs(self) -> frozenset[int]:
        return frozenset(self.pairs.tolist())

    @cached_property
    def _known_triples(self) -> frozenset[int]:
        return frozenset(() if self.triples is None else self.triples.tolist())

    @cached_property
    def _find_labels(self) -> Callable[[str], list[str]]:
        return label_finder(self.bound_labels)

    def words_to_support(self, text: str) -> set[str]:
        """The words of a text that it may use only if its row holds them."""
        return set() if self.lexicon is None else set(spelled_words(text)) - self._lexicon

    def without_codes(self, text: str, supported: set[str]) -> str:
        """Another row's text without the codes and quantities that are neither stock wording nor `supported`."""

        def unless_foreign(chunk: re.Match[str]) -> str:
            is_foreign = has_digit(chunk[0]) and any(map(has_digit, self.words_to_support(chunk[0]) - supported))
            return "" if is_foreign else chunk[0]

        return _COMPOUND.sub(unless_foreign, text).strip()

    def review(
        self, texts: Sequence[str], rows: np.ndarray, cells: Mapping[str, pa.Array], examples: pa.Array | None = None
    ) -> Review:
        """Each text is a candidate for one of the `rows` of the cells, which have the columns given to `fit`.

        `examples` has for each row a further text whose words it may use, such as a similar row's.
        """
        sources = [*cells.values(), *([] if examples is None else [examples])]
        held = [Row(text) for text in row_texts(sources, rows.max(initial=0) + 1)]
        candidates = [(held[row], self._claims(text)) for row, text in zip(rows.tolist(), texts, strict=True)]
        faults = np.array([row.faults(claimed) for row, claimed in candidates], np.int64)
        oddities = np.array([row.oddities(claimed) for row, claimed in candidates])
        recovery = self.readers.recover(texts, rows, cells)
        return Review(faults + recovery.contradictions, oddities, recovery.log_chance, recovery.doubt)

    @cached_property
    def _claims(self) -> Callable[[str], Claims]:
        return lru_cache(REMEMBERED_TEXTS)(self._read_claims)

    def _read_claims(self, text: str) -> Claims:
        pairs, words = _pairs(text), self.words_to_support(text)
        unseen = [pair for pair in pairs if _checksum(pair) not in self._known_pairs]
        names = [word for word in spelled_words(text) if word in words and not has_digit(word)] if words else []
        triples = [
            triple
            for triple in (_triples(pairs) if self._known_triples else [])
            # A triple with a new pair in it has been counted already.
            if triple[:2] not in unseen and triple[1:] not in unseen and _checksum(triple) not in self._known_triples
        ]
        faults, repeats = self.usage.faults(text), len(names) - len(set(names))
        return Claims(faults, words, self._find_labels(text), unseen, triples, repeats, len(pairs) - 1)
