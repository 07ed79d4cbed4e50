"""The capitalized phrases of a column's texts, each with its surroundings. Any name is among them."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .lexicon import lexicon
from .names import TITLE, WORD, capitalized_run, name_parts
from .values import evenly_sampled

DETERMINER = re.compile(r"(?i)the|an?|my|y?our|his|her|their|this|that|new|old|in|near|at|on|of")
# A word in this many of the texts is part of their form, in whatever language.
MIN_FORM_SHARE = 0.08
MIN_FORM_USES = 20
MIN_TITLE_CAPITALS = 0.7


class Phrase(NamedTuple):
    before: str  # the word or sign on that side, in lower case
    text: str
    after: str
    stands_out: bool  # by its capitals, which it does not in a title or in a text all in one case


@dataclass
class Phrases:
    texts: pa.Array
    people: set[str]  # the words of the table's columns of names

    @cached_property
    def counts(self) -> Counter[Phrase]:
        counts: Counter[Phrase] = Counter()
        for run, count in self._runs.items():
            for phrase in self._split(run):
                counts[phrase] += count
        return counts

    @cached_property
    def capitalized_uses(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for run, count in self._runs.items():
            for word in name_parts(run.text):
                counts[word] += count
        return counts

    @cached_property
    def lower_case_uses(self) -> Counter[str]:
        """In the texts that have capitals elsewhere."""
        words = pc.utf8_split_whitespace(self.texts.filter(pc.invert(pc.utf8_is_lower(self.texts)))).flatten()
        counted = pc.value_counts(pc.utf8_trim(words, ".,;:!?()\"'"))
        return Counter(dict(zip(counted.field(0).to_pylist(), counted.field(1).to_pylist(), strict=True)))

    @property
    def are_titles(self) -> bool:
        """Whether most words have a capital, in texts that use both cases."""
        sample = [text for text in evenly_sampled(self.texts, 500).to_pylist() if not text.isupper()]
        is_capitalized = [word[0].isupper() for text in sample for word in WORD.findall(text[:200])]
        return bool(is_capitalized) and bool(np.mean(is_capitalized) >= MIN_TITLE_CAPITALS)

    @cached_property
    def _runs(self) -> Counter[Phrase]:
        return Counter(run for text in self.texts.to_pylist() for run in _capitalized_runs(text))

    @cached_property
    def _everyday_words(self) -> set[str]:
        """Those that are no part of a name, even with a capital."""
        known, most_uses = lexicon(), max(MIN_FORM_USES, MIN_FORM_SHARE * len(self.texts))
        return {
            word
            for word, uses in self.capitalized_uses.items()
            if not (word in self.people or word in known.usual_given or word in known.usual_family)
            if DETERMINER.fullmatch(word)
            or (word in known.common and word not in known.given)
            or (uses >= most_uses and (word in known.common or not known.is_name(word) or 2 * uses > len(self.texts)))
        }

    def _split(self, run: Phrase) -> Iterator[Phrase]:
        """'Meeting With Ann Lee About Pay' gives 'Ann Lee', between 'with' and 'about'."""
        words = run.text.split()
        breaks = [place for place, word in enumerate(words) if self._breaks_a_name(word)]
        neighbours = [run.before, *(word.lower() for word in words), run.after]
        stands_out = run.stands_out and breaks in ([], [0])  # the first word may just open the sentence
        for previous, end in zip([-1, *breaks], [*breaks, len(words)], strict=True):
            if end > previous + 1:
                yield Phrase(
                    neighbours[previous + 1], " ".join(words[previous + 1 : end]), neighbours[end + 1], stands_out
                )

    def _breaks_a_name(self, word: str) -> bool:
        return (
            not word.islower() and (word == "I" or word.lower() in self._everyday_words) and not TITLE.fullmatch(word)
        )


def _capitalized_runs(text: str) -> Iterator[Phrase]:
    has_one_case = text.islower() or text.isupper()
    if has_one_case:  # any word may be a name
        text = WORD.sub(lambda word: word[0].capitalize(), text)
    for match in capitalized_run().finditer(text):
        start, end = match.span()
        before, after = text[max(0, start - 20) : start].split()[-1:], text[end : end + 20].split()[:1]
        yield Phrase("".join(before).lower(), match[0], "".join(after).lower(), not has_one_case)
