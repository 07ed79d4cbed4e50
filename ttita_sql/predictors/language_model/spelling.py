"""Keeps a text to whole words that its column or its row has, whatever pieces the tokenizer cuts them into."""

from collections import Counter
from collections.abc import Iterable, Mapping

import pyarrow as pa

from ...table.garbling import WORD, spelled_words
from ..wording.lexicon import has_digit
from ..wording.wording import row_texts

MAX_WORD_CHARACTERS = 100
MIN_CONNECTING_TEXTS, MIN_CONNECTING_SHARE = 3, 0.01
BROKEN_CHARACTER = "\ufffd"  # what a token decodes to if it holds only some of a character's bytes


def connecting_words(texts: pa.Array, cells: Mapping[str, pa.Array]) -> set[str]:
    """Words such as 'of' that many texts use without their row, although texts mostly quote them from '1 out of 5'.

    A pretrained model cannot finish its sentences without them. A word that is a whole cell states a fact, and is none.
    """
    known, held = row_texts([texts], len(texts)), row_texts(list(cells.values()), len(texts))
    unquoted, whole_cells = Counter[str](), set[str]()
    for text, row in zip(known, held, strict=True):
        unquoted.update(set(spelled_words(text)) - set(spelled_words(row)))
        whole_cells.update(row.lower().split("\n"))
    least = max(MIN_CONNECTING_TEXTS, MIN_CONNECTING_SHARE * len(known))
    return {word for word, count in unquoted.items() if count >= least and not has_digit(word)} - whole_cells


class Words:
    def __init__(self, words: Iterable[str]) -> None:
        self.whole = {word for word in words if len(word) <= MAX_WORD_CHARACTERS}
        self.beginnings = {word[:end] for word in self.whole for end in range(1, len(word) + 1)}


class Speller:
    """Judges one row's texts."""

    def __init__(self, lexicon: Words, row_text: str) -> None:
        self.lexicon, self.row = lexicon, Words(spelled_words(row_text))
        self._verdicts: dict[str, bool] = {}

    def allows(self, before: str, text: str) -> bool:
        """Whether the text, which grew from `before`, has only such words. The last may still be unfinished."""
        finished, space, last = text[before.rfind(" ") + 1 :].rpartition(" ")
        return self._fits(finished + space) and self._fits(last.rstrip(BROKEN_CHARACTER))

    def may_end(self, text: str) -> bool:
        return bool(text.strip()) and self.allows(text, text + " ")

    def _fits(self, stretch: str) -> bool:
        if stretch not in self._verdicts:
            self._verdicts[stretch] = BROKEN_CHARACTER not in stretch and self._has_known_words(stretch.lower())
        return self._verdicts[stretch]

    def _has_known_words(self, stretch: str) -> bool:
        for word in WORD.finditer(stretch):
            # The rest is tried whole, since '3.' may go on to be the one word '3.5'.
            rest = stretch[word.start() :]
            if rest in self.lexicon.beginnings or rest in self.row.beginnings:
                return True
            if word[0] not in self.lexicon.whole and word[0] not in self.row.whole:
                return False
        return True
