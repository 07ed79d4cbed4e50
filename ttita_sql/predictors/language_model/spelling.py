"""Keeps a text to whole words that its column or its row has, whatever pieces the tokenizer cuts them into."""

from collections.abc import Iterable

from ...table.garbling import WORD, spelled_words

MAX_WORD_CHARACTERS = 100
BROKEN_CHARACTER = "\ufffd"  # what a token decodes to if it holds only some of a character's bytes
MAX_BROKEN_BYTES = 3  # a character has at most four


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
        whole = last.rstrip(BROKEN_CHARACTER)
        return len(last) - len(whole) <= MAX_BROKEN_BYTES and self._fits(finished + space) and self._fits(whole)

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
