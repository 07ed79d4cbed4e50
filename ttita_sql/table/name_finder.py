"""Learns which words of a column's texts are people's names.

A word list alone cannot tell, because Brown, Austin and Mercedes are other things too. So the table decides: how its
texts use each word, what stands in the same place in other rows, and what its other columns hold.
"""

import re
from collections import Counter, defaultdict
from functools import cached_property
from itertools import pairwise

import pyarrow as pa

from .lexicon import lexicon
from .names import TITLE, UNSPACED, WORD, KnownNames, name_parts, unspaced_pieces
from .phrases import DETERMINER, Phrase, Phrases

# After these words, a word that is listed as a name is somebody's.
INTRODUCTION = re.compile(
    r"(dear|hi|hello|hey|hallo|lieber?|hola|bonjour|regards|sincerely|cheers|patient|nurse|agent"
    r"|(grand)?(son|daughter|mother|father)|wife|husband|brother|sister|friend|niece|nephew),?"
)
MAX_NAME_WORDS = 4
# These were chosen on athletes' and politicians' names planted in reviews, and on product titles and car reviews.
MIN_SLOT_NAMES = 5
MIN_SLOT_SHARE = 0.5  # of the distinct phrases beside the same word
MIN_SHARE_AS_NAME = 0.8  # of an everyday word's capitalized uses, for 'Mark' to be a name wherever it stands
# Where this many texts clearly name somebody, the column is about people, and weaker signs of a name count too.
MIN_NAMING_SHARE = 0.03
MIN_NAMING_SHARE_OF_TITLES = 0.3

Slot = tuple[str | None, str | None]  # the words before and after a phrase, with None for any


class NameFinder:
    """`people` are the words of the table's columns of names, and `labels` those of its brands, towns and the like."""

    def __init__(self, texts: pa.Array, people: set[str], labels: set[str]) -> None:
        self.texts, self.people, self.labels = texts, people, labels
        self.phrases = Phrases(texts, people)
        self.known = lexicon()

    def known_names(self) -> KnownNames:
        counts = self.phrases.counts
        names = {phrase: self._clear_name(phrase) for phrase in counts}
        naming_share = sum(count for phrase, count in counts.items() if names[phrase]) / max(1, len(self.texts))
        if self.phrases.are_titles and naming_share < MIN_NAMING_SHARE_OF_TITLES:
            names = {phrase: name if self._is_named_in_a_title(phrase, name) else [] for phrase, name in names.items()}
        elif naming_share >= MIN_NAMING_SHARE:
            names = {phrase: name or self._likely_name(phrase) for phrase, name in names.items()}
        uses_as_name: Counter[str] = Counter()
        for phrase, name in names.items():
            for word in set(name):
                uses_as_name[word] += counts[phrase]
        sure = {word for word, uses in uses_as_name.items() if self._is_mostly_a_name(word, uses)}
        pairs = {" ".join(pair) for name in names.values() for pair in pairwise(name) if sure.isdisjoint(pair)}
        doubtful = {word for word in uses_as_name if word not in sure or not self._is_unusual(word)}
        return KnownNames(frozenset(sure | pairs | self._unspaced_names()), frozenset(doubtful))

    def _is_unusual(self, word: str) -> bool:
        """Whether it is no everyday word, in English or in these texts, and no part of a label."""
        is_often_in_lower_case = 3 * self.phrases.lower_case_uses[word] > self.phrases.capitalized_uses[word]
        return not (is_often_in_lower_case or word in self.known.common or word in self.labels)

    def _is_mostly_a_name(self, word: str, uses_as_name: int) -> bool:
        if self._is_unusual(word):
            return 2 * uses_as_name > self.phrases.capitalized_uses[word]
        return uses_as_name >= max(MIN_SLOT_NAMES, MIN_SHARE_AS_NAME * self.phrases.capitalized_uses[word])

    def _is_plain_name(self, word: str) -> bool:
        is_listed = self.known.is_only_name(word) or word in self.known.usual_given or word in self.people
        return is_listed and self._is_unusual(word)

    @cached_property
    def _name_slots(self) -> set[Slot]:
        """The places in which many different names stand, as after 'thanks to'."""
        fillers = defaultdict(set)
        for phrase in self.phrases.counts:
            for slot in _slots(phrase):
                fillers[slot].add(phrase.text)
        crowded = {slot: texts for slot, texts in fillers.items() if len(texts) >= MIN_SLOT_NAMES}
        names = {text: self._listed_name(text) for text in set().union(*crowded.values())}

        def holds_names(slot: Slot, texts: set[str]) -> bool:
            listed = [names[text] for text in texts if names[text]]
            # Some word is a name in some language, so beside a single word only the usual names are proof.
            proofs = {name for name in listed if None not in slot or name in self.known.usual_given}
            return len(proofs) >= MIN_SLOT_NAMES and len(listed) >= MIN_SLOT_SHARE * len(texts)

        return {slot for slot, texts in crowded.items() if holds_names(slot, texts)}

    def _listed_name(self, text: str) -> str:
        """The word that makes the phrase look like a name, if any. A family name after it need not be listed."""
        words = name_parts(text)
        if not 0 < len(words) <= MAX_NAME_WORDS or not self._is_plain_name(words[0]):
            return ""
        ends_like_a_name = self._is_unusual(words[-1]) or words[-1] in self.known.family
        return words[0] if ends_like_a_name and (len(words) == 1 or words[0] in self.known.given) else ""

    def _clear_name(self, phrase: Phrase) -> list[str]:
        """The words of the phrase that are somebody's name beyond much doubt."""
        words = name_parts(phrase.text)
        if not words or (len(words) > 1 and " ".join(words) in self.known.places):
            return []
        if len(words) <= MAX_NAME_WORDS and not self._name_slots.isdisjoint(_slots(phrase)):
            return [word for word in words if self._is_unusual(word) or self.known.is_name(word)]
        if self._is_full_name(phrase, words):
            return words
        named = self._announced(phrase) + self._inverted_name(phrase, words)
        for pair in pairwise(words):
            if not self.labels.issuperset(pair) and self.known.is_usual_name(*pair) and self._is_unusual(pair[0]):
                named += pair
        return named

    def _is_full_name(self, phrase: Phrase, words: list[str]) -> bool:
        if self.people.issuperset(words):
            return len(words) > 1 or (phrase.stands_out and self._is_unusual(words[0]))
        if (
            not (phrase.stands_out and 2 <= len(words) <= 3)
            or phrase.text.isupper()
            or DETERMINER.fullmatch(phrase.before)
        ):
            return False
        if words[0] in self.known.usual_given and words[0] not in self.labels:
            return self._is_unusual(words[-1])
        return words[0] in self.known.given and words[-1] in self.known.family and all(map(self._is_unusual, words))

    def _announced(self, phrase: Phrase) -> list[str]:
        """The name after a title, or after a word such as 'dear'."""
        written, named = [phrase.before, *WORD.findall(phrase.text)], []
        for place, previous in enumerate(written[:-1], start=1):
            is_title, is_introduction = (
                previous.istitle() and TITLE.fullmatch(previous),
                INTRODUCTION.fullmatch(previous.lower()),
            )
            following = name_parts(" ".join(written[place : place + 2])) if is_title or is_introduction else []
            if is_title:
                named += [word for word in following if self._is_unusual(word) or self.known.is_name(word)]
            elif following and self._is_plain_name(following[0]):
                named += filter(self._is_unusual, following)
        return named

    def _inverted_name(self, phrase: Phrase, words: list[str]) -> list[str]:
        """'Lee, Ann', where the phrase is the given name."""
        family = phrase.before.removesuffix(",")
        if family == phrase.before or words[0] not in self.known.usual_given or not phrase.stands_out:
            return []
        name = [family, words[0]]
        are_names = all(self._is_unusual(word) and word not in self.known.places for word in name)
        return name if are_names and self.phrases.capitalized_uses[family] else []

    def _is_named_in_a_title(self, phrase: Phrase, name: list[str]) -> bool:
        """Products, films and colleges are often called after people, so their titles need the strongest signs."""
        is_between_words = phrase.before.isalpha() and phrase.after.isalpha()
        is_listed = len(name) > 1 and (self.people.issuperset(name) or self.known.is_usual_name(name[0], name[-1]))
        fills_a_slot = len(name) > 1 and is_between_words and (phrase.before, phrase.after) in self._name_slots
        return is_listed or fills_a_slot or bool(self._announced(phrase))

    def _likely_name(self, phrase: Phrase) -> list[str]:
        """A given name among words in lower case, alone or before what may be a family name."""
        words = name_parts(phrase.text)
        if not phrase.stands_out or phrase.text.isupper() or DETERMINER.fullmatch(phrase.before):
            return []
        is_given = bool(self._listed_name(phrase.text)) and words[0] in self.known.given
        return words if is_given and len(words) <= 3 and " ".join(words) not in self.known.places else []

    def _unspaced_names(self) -> set[str]:
        """Nothing marks a name in Chinese, Japanese or Korean text, so only those in a column of names are found."""
        if not any(map(UNSPACED.match, self.people)):
            return set()
        return {piece for text in self.texts.to_pylist() for _, piece in unspaced_pieces(text) if piece in self.people}


def _slots(phrase: Phrase) -> list[Slot]:
    return [(phrase.before, phrase.after), (phrase.before, None), (None, phrase.after)]
