"""Spots known names in text. `name_finder.py` learns which names those are."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .contacts import Detail
from .people import PARTICLES, TITLES, UNSPACED_LETTERS
from .values import matches

WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+|['’][^\W\d_]{3,})*")
TITLE = re.compile(rf"(?:{TITLES})\.?")
UNSPACED = re.compile(f"[{UNSPACED_LETTERS}]+")
UNSPACED_NAME_LENGTHS = (5, 4, 3, 2)


@cache
def capitalized_run() -> re.Pattern[str]:
    """Capitalized words in a row, with any titles, initials and particles among them."""
    capitals = "".join(filter(str.isupper, map(chr, range(0x2000))))  # Latin, Greek, Cyrillic and Armenian
    word = rf"(?:(?:{TITLES})\.|[{capitals}]\.|(?=[{capitals}]){WORD.pattern}(?!\w))"
    return re.compile(rf"(?=[{capitals}])(?<!\w){word}(?: (?:(?:{PARTICLES}) )*{word})*")


def name_parts(text: str) -> list[str]:
    """The words of a name in lower case, without titles and initials."""
    return [word.lower() for word in WORD.findall(text) if len(word) > 1 and not TITLE.fullmatch(word)]


def _capitalizing(text: str, words: frozenset[str]) -> str:
    """A text all in lower case with these words capitalized, so that it reads like any other. Its length stays."""
    return WORD.sub(lambda word: word[0][0].upper()[0] + word[0][1:] if word[0] in words else word[0], text)


@dataclass(frozen=True)
class KnownNames:
    """Everything in lower case."""

    sure: frozenset[str]  # words, and pairs of words, that are a name wherever they are capitalized
    doubtful: frozenset[str]  # words such as 'brown', which need a capital, or a sure word or title beside them

    def may_be_in(self, texts: pa.Array) -> np.ndarray:
        """A quick look in Arrow, which spares most texts the closer one in Python."""
        flagged = np.zeros(len(texts), bool)
        if self._words:
            pieces = pc.split_pattern_regex(texts, r"[^\pL]+")
            beginnings = pa.array([re.split(r"\W", word)[0] for word in self._words], texts.type)
            is_name = pc.is_in(pc.utf8_lower(pieces.flatten()), beginnings)
            flagged[pc.list_parent_indices(pieces).filter(is_name).to_numpy()] = True
        return flagged | matches(texts, UNSPACED.pattern) if self._has_unspaced else flagged

    def find(self, text: str) -> Iterator[Detail]:
        if self._has_unspaced:
            yield from (Detail("name", name, start) for start, name in unspaced_pieces(text) if name in self.sure)
        if not self._words:
            return
        cased = _capitalizing(text, self._words) if text.islower() else text
        for run in capitalized_run().finditer(cased):
            for stretch, is_titled in self._stretches(WORD.finditer(cased, *run.span())):
                words = [word[0].lower() for word in stretch if len(word[0]) > 1]
                if not words or (text.islower() and len(words) == 1 and words[0] in self.doubtful):
                    continue
                if is_titled or not self.sure.isdisjoint([*words, *map(" ".join, pairwise(words))]):
                    start, end = stretch[0].start(), stretch[-1].end()
                    yield Detail("name", text[start:end], start)

    @cached_property
    def _words(self) -> frozenset[str]:
        return frozenset(word for name in self.sure for word in name.split()) | self.doubtful

    @cached_property
    def _has_unspaced(self) -> bool:
        return any(map(UNSPACED.match, self.sure))

    def _stretches(self, words: Iterable[re.Match[str]]) -> Iterator[tuple[list[re.Match[str]], bool]]:
        """The stretches of name words and initials, and whether a title precedes each."""
        stretch: list[re.Match[str]] = []
        is_titled = False
        for word in words:
            is_initial = len(word[0]) == 1 and word.string.startswith(".", word.end())
            if is_initial or word[0].lower() in self._words:
                stretch.append(word)
            elif not (stretch and word[0].islower()):  # a particle such as 'van' does not end a name
                yield stretch, is_titled
                stretch, is_titled = [], bool(TITLE.fullmatch(word[0]))
        yield stretch, is_titled


def unspaced_pieces(text: str) -> Iterator[tuple[int, str]]:
    """Every piece of Chinese, Japanese or Korean text that is as long as a name, with its start."""
    for run in UNSPACED.finditer(text):
        for start in range(*run.span()):
            yield from ((start, text[start : start + n]) for n in UNSPACED_NAME_LENGTHS if start + n <= run.end())
