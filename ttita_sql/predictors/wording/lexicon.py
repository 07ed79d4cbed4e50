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

    def is_common(word: str) -> bool:
        return tally.in_text_alone[word] >= code_texts if has_digit(word) else tally.in_text[word] >= MIN_TEXTS

    return sorted(word for word in tally.in_text if is_common(word) and not tally.is_bound(word))


def label_finder(labels: Sequence[str]) -> Callable[[str], list[str]]:
    """Finds the labels in a text. They are in lower case, with one space between their words."""
    pattern = re.compile(f"(?<![^ ])(?:{'|'.join(map(re.escape, sorted(labels, key=len, reverse=True)))})(?![^ ])")
    return lambda text: pattern.findall(" ".join(spelled_words(text))) if labels else []


def bound_labels(labels: Iterable[str], texts: Sequence[str], rows: Sequence[str]) -> list[str]:
    """The labels of several words that texts name only for their own rows, though each word may be free."""
    phrases = sorted({" ".join(words) for words in map(spelled_words, labels) if len(words) > 1})
    tally = _tally(texts, rows, label_finder(phrases))
    return list(filter(tally.is_bound, phrases))
