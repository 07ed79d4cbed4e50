"""Tells garbled text from text that a person could have written, in any script.

Nothing here knows a language. A column's known texts show which brackets close, which words never follow each other,
and how a text ends.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..stored import Stored
from .values import as_text, is_string

# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese have no spaces, so each character stands for a word.
UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
# Python's \w leaves out combining marks, which are the vowels of Hindi and many other scripts.
_MARKS = "".join(mark for mark in map(chr, range(0x300, 0xE00)) if unicodedata.category(mark).startswith("M"))
LETTER = f"(?:[^\\W{UNSPACED}]|[{_MARKS}])"  # or a digit
_WORD = f"[{UNSPACED}]|{LETTER}+"
WORD = re.compile(f"(?:{_WORD})(?:(?<=\\d)[.,]\\d{LETTER}*)*")  # 3.5 and 1,000 are one word each
STOP = "."  # stands for every mark that ends a sentence, and for the end of the text
STOP_MARKS = ".!?…。！？।؟"
_STOPS = re.compile(f"[{STOP_MARKS}](?:\\s*[{STOP_MARKS}])+|[{STOP_MARKS}](?!{LETTER})")
_TERM = re.compile(f"(?:{_WORD})(?:[-'’.,/]{LETTER}+)*|\\S")
CLOSERS = dict(zip('([{"“«（【「『《', ')]}"”»）】」』》', strict=True))
_BRACKET = re.compile("[" + re.escape("".join(chain(*CLOSERS.items()))) + "]")
WORD_ENDING = "a"  # stands for any letter or digit as the last character of a text

STUDIED_TEXTS = 10_000
STUDIED_CHARACTERS = 1_000_000
TEXT_CHARACTERS = 10_000  # of one text, which is more than a fill can have
COMMON_TERMS = 48  # pairs are judged among this many, which covers a language's articles and prepositions
# A pair is odd if chance would give it this many times, and the texts have it at most this share as often.
ODD_EXPECTED = 3.0
ODD_SHARE = 0.05
SURELY_ODD_EXPECTED = 8.0  # a text that is reported as garbled needs more evidence than one that is passed over
# Other columns' sentences are weaker evidence of how this column's texts end.
DANGLING_EXPECTED_ELSEWHERE = 8.0
DANGLING_SHARE_ELSEWHERE = 0.2
HABIT_SHARE = 0.1  # what this share of the known texts do is the column's style, and no fault
ENDING_SHARE = 0.01  # the same for ending with a given mark


def spelled_words(text: str) -> list[str]:
    return WORD.findall(text.lower())


def terms(text: str) -> list[str]:
    """Words, with compounds kept whole, and marks. The last is always STOP."""
    found = _TERM.findall(_STOPS.sub(f" {STOP} ", text.lower()))
    return found if found[-1:] == [STOP] else [*found, STOP]


def ending(text: str) -> str:
    last = text.rstrip()[-1:]
    return WORD_ENDING if WORD.match(last) else last


def _is_symbol(term: str) -> bool:
    """Such as % or + or a part of an emoji, which stand where a word could."""
    return term[0] in "%*\ufe0f\u200d" or unicodedata.category(term[0]).startswith("S")


def open_brackets(text: str, openers: str, opened: str = "") -> str | None:
    """The brackets that are open after the text, given those `opened` before it. None if one closes out of turn."""
    for found in _BRACKET.finditer(text):
        mark, before = found[0], text[max(0, found.start() - 1) : found.start()]
        if opened and mark == CLOSERS[opened[-1]]:
            opened = opened[:-1]
        elif mark == '"' and before.isdigit():
            continue  # inches
        elif mark in openers:
            opened += mark
        elif any(mark == CLOSERS[opener] for opener in openers):
            return None
    return opened


def odd_pairs(sequence: np.ndarray, followers: np.ndarray, expected: float, share: float) -> np.ndarray:
    """[ids, followers]: where a follower comes after an id in the sequence far less often than by chance."""
    counts = np.bincount(sequence)
    slots = np.full(len(counts), len(followers))
    slots[followers] = np.arange(len(followers))
    seen = np.zeros((len(counts), len(followers) + 1))
    np.add.at(seen, (sequence[:-1], slots[sequence[1:]]), 1)
    by_chance = np.outer(counts, counts[followers]) / len(sequence)
    return np.asarray((by_chance >= expected) & (seen[:, :-1] <= share * by_chance))


def studied(array: pa.Array) -> list[str]:
    """As many of a column's first known texts as it takes to learn its habits."""
    texts = pc.utf8_slice_codeunits(as_text(array.drop_null()[:STUDIED_TEXTS]), 0, TEXT_CHARACTERS).to_pylist()
    return texts[: 1 + np.searchsorted(np.cumsum([len(text) for text in texts]), STUDIED_CHARACTERS)]


class Usage(Stored):
    """How the known texts of a column are put together."""

    openers: str  # the brackets and quotes that these texts close
    endings: str  # the characters that they end with
    never_before: dict[str, list[str]]  # by term, the common terms that do not follow it
    doubled: list[str]  # the terms that may come twice in a row, as in 'very very'

    @classmethod
    def fit(cls, known: pa.Array, other_columns: Iterable[pa.Array] = (), expected: float = ODD_EXPECTED) -> Self:
        """The other columns' sentences help to show which words cannot end one."""
        texts = studied(known)
        habit = HABIT_SHARE * len(texts)
        bracketed = [text for text in texts if _BRACKET.search(text)]
        openers = [opener for opener in CLOSERS if sum(open_brackets(t, opener) != "" for t in bracketed) <= habit]
        endings = [
            mark
            for mark, count in Counter(map(ending, texts)).items()
            if count > ENDING_SHARE * len(texts) or mark in STOP_MARKS
        ]
        endings += CLOSERS.values()
        sequence = [STOP, *chain.from_iterable(map(terms, texts))]
        never_before = _never_before(sequence, COMMON_TERMS, expected, ODD_SHARE)
        for term in sorted(_dangling_elsewhere(other_columns) - {a for a, b in pairwise(sequence) if b == STOP}):
            never_before[term] = sorted({*never_before.get(term, []), STOP})
        doubled = {a for a, b in pairwise(sequence) if a == b and a not in never_before.get(a, [])}
        return cls("".join(openers), "".join(sorted(set(endings))), never_before, sorted(doubled))

    @cached_property
    def _odd_pairs(self) -> frozenset[tuple[str, str]]:
        return frozenset((term, follower) for term, followers in self.never_before.items() for follower in followers)

    def may_end_with(self, text: str) -> bool:
        last = ending(text)
        if last and last not in self.endings and _is_symbol(last):
            last = WORD_ENDING
        return bool(last) and last in self.endings

    def faults(self, text: str) -> int:
        """Counts unclosed brackets, stutters, words that cannot follow each other, and a text that breaks off."""
        pairs = list(pairwise([STOP, *terms(text)]))
        doubled = [a for a, b in pairs if a == b and a not in self.doubled]
        stutters = [term for term in doubled if not (_is_symbol(term) and 2 * term in text)]  # A++ is none
        broken = [open_brackets(text, self.openers) != "", not self.may_end_with(text)]
        return len(self._odd_pairs.intersection(pairs)) + len(stutters) + broken.count(True)


def _never_before(sequence: Sequence[str], common: int, expected: float, share: float) -> dict[str, list[str]]:
    """The odd pairs among the `common` commonest terms, and those of any term with STOP, which opens the sequence."""
    encoded = pa.array(sequence).dictionary_encode()
    names, ids = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    commonest = np.union1d(0, np.argsort(-np.bincount(ids), kind="stable")[:common])
    odd = odd_pairs(ids, commonest, expected, share)
    odd[np.setdiff1d(np.arange(len(names)), commonest), 1:] = False
    return {names[i]: [names[j] for j in commonest[odd[i]]] for i in np.flatnonzero(odd.any(1))}


def _dangling_elsewhere(columns: Iterable[pa.Array]) -> set[str]:
    """The terms that hardly ever end a sentence of these columns' distinct texts."""
    texts = chain.from_iterable(studied(column.unique()) for column in columns if is_string(column.type))
    sequence = [STOP, *chain.from_iterable(map(terms, texts))]
    return set(_never_before(sequence, 0, DANGLING_EXPECTED_ELSEWHERE, DANGLING_SHARE_ELSEWHERE)) - {STOP}


def garbled(fills: pa.Array, known: pa.Array, columns: Iterable[pa.Array]) -> np.ndarray:
    """Which fills hold a word that none of the table's `columns` uses, or break the usage of the `known` texts."""
    texts = as_text(fills).fill_null("").to_pylist()
    invented = set(chain.from_iterable(map(spelled_words, texts)))
    for column in columns:
        for text in as_text(column).drop_null().unique().to_pylist():
            if invented:
                invented.difference_update(spelled_words(text))
    usage = Usage.fit(known, expected=SURELY_ODD_EXPECTED)
    return np.array([usage.faults(text) > 0 or not invented.isdisjoint(spelled_words(text)) for text in texts], bool)
