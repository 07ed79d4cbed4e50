"""Whole sentences of a formulaic column, with slots for a row's cells.

A small network that writes 'It is cheap Italian food' has the right words in the wrong order. People wrote these
sentences, so a text made of them reads well, and the word model only has to find those that suit the row.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from itertools import accumulate, chain, takewhile
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from ...stored import Stored
from ...table.garbling import STOP_MARKS, WORD
from ...table.values import TEXT, as_text
from .occurrences import Occurrences
from .settings import Settings
from .templates import FIRST_SLOT, SLOT, Slots, filled, slots_of
from .word_model import Expectation, WordModel
from .wording import Wording

MIN_QUOTING_SHARE = 0.5  # of the texts. The others' sentences could not be made to fit a new row.
MAX_OPENINGS, MAX_SEQUELS = 3_000, 1_000
MAX_CHARACTERS = 400
MIN_SPACES_IN_RARE_SENTENCE = 4  # a shorter one that only one person wrote is usually a fragment
MIN_SPELLING_SHARE = 0.1  # of a word's uses. A rarer way to capitalize it is a slip.
CANDIDATES = 60  # for each row
MAX_ADDED_SENTENCES = 2
TRIED_SEQUELS = 4  # of one draft, so that a row's candidates do not all share its fault
IMPOSSIBLE = -1e6  # the matches of a text that has no use for the row's cell, or may not go on as it does
# A full stop after a short capitalized word, as in 'St. Ives', or before a small letter or a digit, ends no sentence.
_SENTENCE_END = re.compile(rf"(?<=[{STOP_MARKS}])(?<!\b[A-Z]\.)(?<!\b[A-Z]\w\.)(?<!\b[A-Z]\w\w\.)\s+(?![\da-z])")
_SENTENCE_START = re.compile(rf"(?:^|[{STOP_MARKS}]\s+)\w")


class Sentences(NamedTuple):
    """Templates as the word model sees them."""

    uses: sparse.csr_array  # [templates, uses] of the words outside the slots
    lengths: np.ndarray  # [templates] how many such words there are
    slots: np.ndarray  # [templates, slots] how often each is filled in
    have_stop: np.ndarray  # [templates] so that another sentence can follow
    misfits: np.ndarray  # those of `Settings`

    @classmethod
    def of(cls, templates: Sequence[str], slots: int, settings: Settings, word_model: WordModel) -> Self:
        words = Occurrences.of_words(pa.array([SLOT.sub(" ", each) for each in templates], TEXT))
        counts = [[each.count(chr(FIRST_SLOT + slot)) for slot in range(slots)] for each in templates]
        return cls(
            word_model.uses_in(words, len(templates)),
            np.bincount(words.rows, minlength=len(templates)),
            np.array(counts, np.float32),
            np.array([each.endswith(tuple(STOP_MARKS)) for each in templates]),
            settings.misfits(templates),
        )


class Compositions(NamedTuple):
    """Texts in the making. Each row has the same number of them."""

    owners: np.ndarray  # [compositions] each one's row
    parts: np.ndarray  # [compositions, parts] its opening and its sequels
    gains: np.ndarray  # [compositions] the words that it is expected to match, less the cost of all its words
    uses: sparse.csr_array  # these three are as in `Sentences`
    slots: np.ndarray
    have_stop: np.ndarray


def _best_compositions(
    openings: Sentences, sequels: Sentences, cells: list[pa.Array], labels: np.ndarray, expected: Expectation
) -> Compositions:
    """The texts with the highest expected overlap. The last of the sequels is empty."""
    rows = np.arange(len(expected.chances))
    cell_matches, cell_lengths = np.stack([expected.matches(column, rows) for column in cells], -1)  # [rows, slots]
    cell_matches[cell_lengths == 0] = IMPOSSIBLE
    matches = expected.chances @ openings.uses.T + cell_matches @ openings.slots.T  # [rows, openings]
    matches[openings.misfits[labels].any(1)] = IMPOSSIBLE
    lengths = openings.lengths + cell_lengths @ openings.slots.T
    # Overlap is a ratio. It is highest in the text that gains most when each word costs half of that highest overlap.
    word_costs = (matches / (lengths + expected.lengths[:, None])).max(1, keepdims=True).clip(min=0)
    opening_gains = matches - word_costs * lengths
    firsts = _highest(opening_gains, CANDIDATES).ravel()
    owners = rows.repeat(len(firsts) // len(rows))
    written = openings.uses[firsts], openings.slots[firsts], openings.have_stop[firsts]
    compositions = Compositions(owners, firsts[:, None], opening_gains[owners, firsts], *written)

    sequel_gains = (cell_matches - word_costs * cell_lengths) @ sequels.slots.T - word_costs * sequels.lengths
    sequel_gains[sequels.misfits[labels].any(1)] = IMPOSSIBLE
    for _ in range(MAX_ADDED_SENTENCES):
        compositions = _continued(compositions, sequels, sequel_gains, expected)
    return compositions


def _continued(
    compositions: Compositions, sequels: Sentences, sequel_gains: np.ndarray, expected: Expectation
) -> Compositions:
    """The best compositions with one more sequel. `sequel_gains` [rows, sequels] counts only slots and the cost of words."""
    # [compositions, sequels]. A sequel's own words match less where the composition has used them already.
    own_matches = expected.chances_after(compositions.owners, compositions.uses) @ sequels.uses.T
    gains = compositions.gains[:, None] + own_matches + sequel_gains[compositions.owners]
    gains[compositions.slots @ sequels.slots.T > 0] = IMPOSSIBLE  # the sequel would state a fact again
    gains[~compositions.have_stop, :-1] = IMPOSSIBLE

    tried, rows = _highest(gains, TRIED_SEQUELS), np.arange(len(sequel_gains))
    by_row = np.take_along_axis(gains, tried, 1).reshape(len(rows), -1)
    places = (rows[:, None] * by_row.shape[1] + _highest(by_row, CANDIDATES)).ravel()
    kept, added = places // tried.shape[1], tried.ravel()[places]
    return Compositions(
        compositions.owners[kept],
        np.column_stack([compositions.parts[kept], added]),
        gains[kept, added],
        compositions.uses[kept] + sequels.uses[added],
        compositions.slots[kept] + sequels.slots[added],
        sequels.have_stop[added],
    )


class Phrasebook(Stored):
    slots: list[str]  # the column of each
    openings: list[str]  # the first sentence of a known text, its first two, and so on
    sequels: list[str]  # any later sentence
    settings: Settings
    starts_with_capitals: bool

    @classmethod
    def fit(cls, templates: Sequence[str], cells: Mapping[str, pa.Array], wording: Wording) -> Self | None:
        """Keeps the commonest sentences of those that any row may use. None if the texts seldom quote their rows.

        `cells` has the column of each slot.
        """
        if sum(SLOT.search(each) is not None for each in templates) < MIN_QUOTING_SHARE * len(templates):
            return None
        split = [_SENTENCE_END.split(each.strip()) for each in templates]
        counts = Counter(chain.from_iterable(split))
        slips = _miscapitalized(counts)

        @cache
        def is_usable(sentence: str) -> bool:
            is_fragment = counts[sentence] == 1 and sentence.count(" ") < MIN_SPACES_IN_RARE_SENTENCE
            has_slip = not slips.isdisjoint(_later_words(sentence))
            return not (is_fragment or has_slip or wording.words_to_support(SLOT.sub(" ", sentence)))

        openings, sequels = Counter[str](), Counter[str]()
        for sentences in split:
            openings.update(accumulate(takewhile(is_usable, sentences), "{} {}".format))
            sequels.update(filter(is_usable, sentences[1:]))

        firsts = [each[0] for each in counts.elements() if each[:1].isalpha()]
        has_capitals = 2 * sum(map(str.isupper, firsts)) > len(firsts)
        settings = Settings.fit(templates, slots_of(list(cells.values()), len(templates)))
        kept = _commonest(openings, MAX_OPENINGS), _commonest(sequels, MAX_SEQUELS)
        book = cls(list(cells), *kept, settings, has_capitals)
        return book if book.openings else None

    @cached_property
    def _sentences(self) -> list[Sentences]:
        """Of the openings and of the sequels, once the word model has been met."""
        return []

    def compose(self, cells: Mapping[str, pa.Array], expected: Expectation) -> tuple[np.ndarray, list[str]]:
        """The rows and the texts of the most promising candidates."""
        columns, sequels = [as_text(cells[name]).fill_null("") for name in self.slots], [*self.sequels, ""]
        if not self._sentences:
            self._sentences[:] = [
                Sentences.of(part, len(self.slots), self.settings, expected.model) for part in (self.openings, sequels)
            ]
        slots = slots_of(columns, len(expected.chances))
        labels = self.settings.labels_of(slots)
        compositions = _best_compositions(self._sentences[0], self._sentences[1], columns, labels, expected)
        is_possible = compositions.gains > IMPOSSIBLE / 2
        rows, texts = compositions.owners[is_possible], []
        for row, (opening, *added) in zip(rows.tolist(), compositions.parts[is_possible].tolist(), strict=True):
            template = " ".join([self.openings[opening], *(sequels[each] for each in added)])
            texts.append(self._written(template.rstrip(), slots[row]))
        return rows, texts

    def _written(self, template: str, slots: Slots) -> str:
        text = filled(template, slots)
        return _SENTENCE_START.sub(lambda start: start[0].upper(), text) if self.starts_with_capitals else text


def _later_words(sentence: str) -> list[str]:
    """Without the first, whose capital says nothing about the word."""
    return [word[0] for word in WORD.finditer(sentence) if word.start()]


def _miscapitalized(sentences: Counter[str]) -> set[str]:
    spellings = Counter(chain.from_iterable(map(_later_words, sentences.elements())))
    words = Counter(map(str.lower, spellings.elements()))
    return {word for word, count in spellings.items() if count < MIN_SPELLING_SHARE * words[word.lower()]}


def _commonest(counts: Counter[str], limit: int) -> list[str]:
    return [each for each, _ in counts.most_common() if len(each) <= MAX_CHARACTERS][:limit]


def _highest(scores: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's highest scores, in order. Of equal ones the first wins, which is the commoner."""
    count, ranked = min(count, scores.shape[1]), 1e-9 * np.arange(scores.shape[1]) - scores.round(5)
    columns = np.argpartition(ranked, count - 1)[:, :count]
    return np.take_along_axis(columns, np.take_along_axis(ranked, columns, 1).argsort(1), 1)
