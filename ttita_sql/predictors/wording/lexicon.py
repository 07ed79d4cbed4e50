"""The words that a column's texts may use in any row. Every other word must come from the row itself."""

import re
from collections import Counter
from collections.abc import Sequence

from ...table.garbling import spelled_words

MIN_TEXTS = 2  # a word of one text alone is most often a typing error or a name
# A code or quantity states a fact, so it must be stock wording, such as '5 stars', to be used without the row.
MIN_CODE_TEXTS = 5
MIN_CODE_SHARE = 0.005
# A word belongs to certain rows, as a brand does, if it is used without them at most this share as often as by chance.
ROW_BOUND_SHARE = 0.1
has_digit = re.compile(r"\d").search


def free_words(texts: Sequence[str], rows: Sequence[str]) -> list[str]:
    """From known texts, each with the other cells of its row as one string."""
    in_texts, in_rows, without_row = Counter[str](), Counter[str](), Counter[str]()
    for text, row in zip(texts, rows, strict=True):
        used, held = set(spelled_words(text)), set(spelled_words(row))
        in_texts.update(used)
        in_rows.update(held)
        without_row.update(used - held)
    code_texts = max(MIN_CODE_TEXTS, MIN_CODE_SHARE * len(texts))

    def is_free(word: str) -> bool:
        if has_digit(word):
            if without_row[word] < code_texts:
                return False
        elif in_texts[word] < MIN_TEXTS:
            return False
        by_chance = in_texts[word] * (1 - in_rows[word] / len(rows))
        return without_row[word] >= ROW_BOUND_SHARE * by_chance

    return sorted(filter(is_free, in_texts))
