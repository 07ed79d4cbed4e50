"""Finds the spans of a sequence of pieces: the runs that spell one word or code, and must be written whole."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ....table.garbling import LETTER

_LETTER = f"(?:{LETTER}|\ufffd)"  # a rare character is spelled in bytes, which belong together as letters do
_IN_CODE = f"(?:{LETTER}|[-.])"


class Outlines(NamedTuple):
    """Masks over the vocabulary, [V]: what each piece starts with, ends with and holds."""

    starts_with_letter: np.ndarray  # here and below, a digit counts as a letter
    ends_with_letter: np.ndarray
    starts_in_code: np.ndarray
    ends_in_code: np.ndarray
    has_letter: np.ndarray
    has_digit: np.ndarray
    has_alphabetic: np.ndarray
    has_hyphen: np.ndarray

    @classmethod
    def of(cls, pieces: Sequence[str]) -> Self:
        edges = [f"^{_LETTER}", f"{_LETTER}\\Z", f"^{_IN_CODE}", f"{_IN_CODE}\\Z"]
        patterns = map(re.compile, [*edges, LETTER, r"\d", r"[^\W\d]", "-"])
        return cls(*(np.array([pattern.search(piece) is not None for piece in pieces]) for pattern in patterns))

    def span_starts(self, pieces: np.ndarray) -> np.ndarray:
        """Which of the pieces [n] start a span. Every piece outside a word or code is a span of its own."""
        before, after = pieces[:-1], pieces[1:]
        in_word = self.ends_with_letter[before] & self.starts_with_letter[after]
        return np.r_[True, ~(in_word | self._in_code(pieces))]

    def _in_code(self, pieces: np.ndarray) -> np.ndarray:
        """Which pieces but the first go on with a code such as KX-700 or 3.5. Parts of a date may be used alone."""
        attached = self.ends_in_code[pieces[:-1]] & self.starts_in_code[pieces[1:]]
        is_first = np.r_[True, ~attached]
        firsts, compound = np.flatnonzero(is_first), is_first.cumsum() - 1

        def holds(mask: np.ndarray) -> np.ndarray:
            return np.logical_or.reduceat(mask[pieces], firsts)[compound]

        is_code = holds(self.has_digit) & (holds(self.has_alphabetic) | ~holds(self.has_hyphen))
        # A mark before the first letter or after the last, such as a full stop, is no part of the code.
        places, has_letter = np.arange(len(pieces)), self.has_letter[pieces]
        first_letter = np.minimum.reduceat(np.where(has_letter, places, len(pieces)), firsts)[compound]
        last_letter = np.maximum.reduceat(np.where(has_letter, places, -1), firsts)[compound]
        return np.asarray((is_code & (places > first_letter) & (places <= last_letter))[1:])
