"""Learns which words of a column's texts are people's names.

A word list alone cannot tell, because Brown, Austin and Mercedes are other things too. So the table decides: how its
texts use each word, what stands in the same place in other rows, and what its other columns hold.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from .lexicon import lexicon
from .names import TITLE, UNSPACED, WORD, KnownNames, capitalized_run, capitalizing, name_parts, unspaced_pieces
from .values import TEXT

# After these words, a word that is listed as a name is somebody's.
INTRODUCTION = re.compile(
    r"(?i)(dear|hi|hello|hey|hallo|lieber?|hola|bonjour|regards|sincerely|cheers|patient|nurse|agent"
    r"|(grand)?(son|daughter|mother|father)|wife|husband|brother|sister|friend|niece|nephew),?"
)
# After these, it is more often a place or a thing.
DETERMINER = re.compile(r"(?i)the|an?|my|y?our|his|her|their|this|that|new|old|in|near|at|on|of")
MIN_SHARE_AS_NAME = 0.8  # of an everyday word's capitalized uses, for 'Mark' to be a name wherever it stands
MIN_SLOT_NAMES = 5
MIN_SLOT_SHARE = 0.6  # of the distinct phrases between the same two words
MAX_NAME_WORDS = 4
# Where this many texts clearly name somebody, the column is about people, and weaker signs of a name count too.
MIN_NAMING_SHARE = 0.03


class Run(NamedTuple):
    """Capitalized words in a row, with the word on either side."""

    before: str
    text: str
    after: str

    @property
    def is_in_a_sentence(self) -> bool:
        """In a title, every word has a capital, which then shows nothing."""
        return self.before.islower() or self.after.islower()


@dataclass
class NameFinder:
    texts: pa.Array
    people: set[str] = field(default_factory=set)  # the words of the table's columns of names
    labels: set[str] = field(default_factory=set)  # the words of its other labels, such as brands and towns

    def known_names(self) -> KnownNames:
        names = {run: self._clear_name(run) for run in self._runs}
        if sum(count for run, count in self._runs.items() if names[run]) >= MIN_NAMING_SHARE * len(self.texts):
            names = {run: name or self._likely_name(run) for run, name in names.items()}
        uses_as_name: Counter[str] = Counter()
        for run, name in names.items():
            for word in set(name):
                uses_as_name[word] += self._runs[run]
        sure = {word for word, uses in uses_as_name.items() if self._is_mostly_a_name(word, uses)}
        pairs = {" ".join(pair) for name in names.values() for pair in pairwise(name) if sure.isdisjoint(pair)}
        return KnownNames(frozenset(sure | pairs | self._unspaced_names()), frozenset(uses_as_name.keys() - sure))

    @cached_property
    def _cased_texts(self) -> list[str]:
        return [self._with_capitals(text) if text.islower() else text for text in self.texts.to_pylist()]

    def _with_capitals(self, text: str) -> str:
        """Without capitals, only two names in a row show that they are names."""
        words = WORD.findall(text)
        pairs = (pair for pair in pairwise(words) if self.people.issuperset(pair) or lexicon().is_usual_name(*pair))
        named = {word for pair in pairs for word in pair}
        return capitalizing(text, named) if named else text

    @cached_property
    def _runs(self) -> Counter[Run]:
        return Counter(run for text in self._cased_texts for run in _runs(text))

    @cached_property
    def _capitalized(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for run, count in self._runs.items():
            for word in name_parts(run.text):
                counts[word] += count
        return counts

    @cached_property
    def _as_written(self) -> dict[str, int]:
        words = pc.utf8_split_whitespace(pa.array(self._cased_texts, TEXT)).flatten()
        counted = pc.value_counts(pc.utf8_trim(words, ".,;:!?()\"'"))
        return dict(zip(counted.field(0).to_pylist(), counted.field(1).to_pylist(), strict=True))

    def _is_unusual(self, word: str) -> bool:
        """Whether it is no everyday word, in English or in these texts, and no part of a label."""
        is_often_in_lower_case = 3 * self._as_written.get(word, 0) > self._capitalized[word]
        return not (is_often_in_lower_case or word in lexicon().common or word in self.labels)

    def _is_mostly_a_name(self, word: str, uses_as_name: int) -> bool:
        if self._is_unusual(word):
            return 2 * uses_as_name > self._capitalized[word]
        return uses_as_name >= max(MIN_SLOT_NAMES, MIN_SHARE_AS_NAME * self._capitalized[word])

    def _is_plain_name(self, word: str) -> bool:
        return (lexicon().is_only_name(word) or word in self.people) and self._is_unusual(word)

    @cached_property
    def _name_slots(self) -> set[tuple[str, str]]:
        """The pairs of words between which many different names stand, as in 'thanks ... for'."""
        fillers = defaultdict(list)
        for run in self._runs:
            if run.before or run.after:
                fillers[run.before, run.after].append(run.text)
        slots = set()
        for slot, phrases in fillers.items():
            if len(phrases) >= MIN_SLOT_NAMES:
                names = {name for phrase in phrases if (name := self._listed_name(phrase))}
                if len(names) >= max(
                    MIN_SLOT_NAMES, MIN_SLOT_SHARE * len({self._listed_name(p) or p for p in phrases})
                ):
                    slots.add(slot)
        return slots

    def _listed_name(self, phrase: str) -> str:
        """The phrase without its everyday words, if what remains is mostly listed names."""
        unusual = list(filter(self._is_unusual, name_parts(phrase)))
        return " ".join(unusual) if 2 * sum(map(self._is_plain_name, unusual)) > len(unusual) else ""

    def _clear_name(self, run: Run) -> list[str]:
        """The words of the run that are somebody's name beyond much doubt."""
        known, words = lexicon(), name_parts(run.text)
        is_place = " ".join(words) in known.places
        fills_a_slot = (run.before, run.after) in self._name_slots and len(words) <= MAX_NAME_WORDS
        if fills_a_slot and not (is_place and len(words) > 1):
            return [word for word in words if self._is_unusual(word) or known.is_name(word)]
        if is_place and not TITLE.match(run.text):
            return []
        named = []
        written = [run.before, *WORD.findall(run.text)]
        for place, previous in enumerate(written[:-1]):
            following = name_parts(" ".join(written[place + 1 :]))[:2]
            if previous.istitle() and TITLE.fullmatch(previous):
                named += [word for word in following if self._is_unusual(word) or known.is_name(word)]
            elif INTRODUCTION.fullmatch(previous) and following and self._is_plain_name(following[0]):
                named += filter(self._is_unusual, following)
        for pair in pairwise(words):
            if not self.labels.issuperset(pair) and known.is_usual_name(*pair) and self._is_unusual(pair[0]):
                named += pair
        name = self._after_opening_word(words)
        if (
            name
            and self.people.issuperset(name)
            and (len(name) > 1 or (run.is_in_a_sentence and self._is_unusual(name[0])))
        ):
            named += name
        is_listed = 2 <= len(name) <= 3 and name[0] in known.given and name[-1] in known.family
        if is_listed and not run.text.isupper() and all(map(self._is_unusual, name)):
            named += name
        return named

    def _likely_name(self, run: Run) -> list[str]:
        """A given name in a sentence, alone or before a word that may be a family name."""
        name = self._after_opening_word(name_parts(run.text))
        if not name or DETERMINER.fullmatch(run.before) or not run.text.istitle():
            return []
        if name[0] not in lexicon().given or not self._is_plain_name(name[0]) or " ".join(name) in lexicon().places:
            return []
        ends_like_a_name = self._is_unusual(name[-1]) or name[-1] in lexicon().family
        return name if len(name) <= 2 and ends_like_a_name and run.is_in_a_sentence else []

    def _after_opening_word(self, words: list[str]) -> list[str]:
        """The first word of 'Called Ann Lee' has its capital only because it opens the sentence."""
        is_name = bool(words) and (
            words[0] in self.people or (lexicon().is_name(words[0]) and self._is_unusual(words[0]))
        )
        return words if is_name or (words and DETERMINER.fullmatch(words[0])) else words[1:]

    def _unspaced_names(self) -> set[str]:
        """Nothing marks a name in Chinese, Japanese or Korean text, so only those in a column of names are found."""
        if not any(map(UNSPACED.match, self.people)):
            return set()
        return {piece for text in self._cased_texts for _, piece in unspaced_pieces(text) if piece in self.people}


def _runs(text: str) -> Iterator[Run]:
    for match in capitalized_run().finditer(text):
        start, end = match.span()
        before, after = text[max(0, start - 20) : start].split()[-1:], text[end : end + 20].split()[:1]
        yield Run("".join(before), match[0], "".join(after))
