"""Which words a column's texts may use in any row, and which words and labels must come from the row itself."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ...table.garbling import spelled_words

MIN_TEXTS = 2  # a word of one text alone is most often a typing error or a name
# A code or quantity states a fact, so it must be stock wording, such as '5 stars', to be used without the row.
MIN_CODE_TEXTS = 5
MIN_CODE_SHARE = 0.005
# A word belongs to certain rows, as a brand does, if it is used without them at most this share as often as by
# chance. It is not zero because people make mistakes: a tenth of the restaurant descriptions name the wrong area.
ROW_BOUND_SHARE = 0.3
# Texts may mostly quote 'of' from '1 out of 5', and still need it elsewhere. Such a word is free if this many use it so.
MIN_CONNECTING_TEXTS, MIN_CONNECTING_SHARE = 3, 0.01
has_digit = re.compile(r"\d").search


class Tally(NamedTuple):
    """In how many rows each word or label occurs."""

    rows: int
    in_text: Counter[str]
    in_cells: Counter[str]
    in_text_alone: Counter[str]

    def is_bound(self, item: str) -> bool:
        by_chance = self.in_text[item] * (1 - self.in_cells[item] / self.rows)
        return self.in_text_alone[item] < ROW_BOUND_SHARE * by_chance


def _tally(texts: Sequence[str], rows: Sequence[str], find: Callable[[str], Iterable[str]]) -> Tally:
    tally = Tally(len(rows), Counter(), Counter(), Counter())
    for text, row in zip(texts, rows, strict=True):
        used, held = set(find(text)), set(find(row))
        tally.in_text.update(used)
        tally.in_cells.update(held)
        tally.in_text_alone.update(used - held)
    return tally


def free_words(texts: Sequence[str], rows: Sequence[str]) -> list[str]:
    """From known texts, each with the other cells of its row as one string."""
    tally, code_texts = _tally(texts, rows, spelled_words), max(MIN_CODE_TEXTS, MIN_CODE_SHARE * len(texts))

    connecting_texts = max(MIN_CONNECTING_TEXTS, MIN_CONNECTING_SHARE * len(texts))
    whole_cells = {cell for row in rows for cell in row.lower().split("\n")}  # these state a fact, and connect nothing

    def is_free(word: str) -> bool:
        if has_digit(word):
            return tally.in_text_alone[word] >= code_texts and not tally.is_bound(word)
        is_connecting = tally.in_text_alone[word] >= connecting_texts and word not in whole_cells
        return is_connecting or (tally.in_text[word] >= MIN_TEXTS and not tally.is_bound(word))

    return sorted(filter(is_free, tally.in_text))


def label_finder(labels: Sequence[str]) -> Callable[[str], list[str]]:
    """Finds the labels in a text. They are in lower case, with one space between their words."""
    pattern = re.compile(f"(?<![^ ])(?:{'|'.join(map(re.escape, sorted(labels, key=len, reverse=True)))})(?![^ ])")
    return lambda text: pattern.findall(" ".join(spelled_words(text))) if labels else []


def bound_labels(labels: Iterable[str], texts: Sequence[str], rows: Sequence[str]) -> list[str]:
    """The labels of several words that texts name only for their own rows, though each word may be free."""
    phrases = sorted({" ".join(words) for words in map(spelled_words, labels) if len(words) > 1})
    tally = _tally(texts, rows, label_finder(phrases))
    return list(filter(tally.is_bound, phrases))
