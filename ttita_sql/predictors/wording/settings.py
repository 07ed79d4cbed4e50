"""Beside which words the known texts put each common label, as in 'an English pub' and 'a French pub'."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from ...stored import Stored
from ...table.garbling import STOP, terms
from .templates import SLOT, Slots

MIN_LABEL_SHARE, MIN_LABEL_USES = 0.05, 20  # of a slot's uses. A rarer cell, such as a name, may stand anywhere.
MIN_SHARE_OF_CHANCE = 0.3  # a label suits a setting that it has at least this often, against chance


def _settings_of(template: str) -> list[tuple[str, str]]:
    """Each slot with the term before it, and again with the term after it."""
    pairs = pairwise([STOP, *terms(template)])
    return [(term, " ".join(pair)) for pair in pairs for term in pair if SLOT.match(term)]


class Settings(Stored):
    suited: dict[str, list[str]]  # by a slot followed by one of its labels

    @classmethod
    def fit(cls, templates: Sequence[str], cells: Sequence[Slots]) -> Self:
        """`cells` has what each template's slots held."""
        uses = Counter(
            (slot + own[ord(slot)], setting)
            for template, own in zip(templates, cells, strict=True)
            for slot, setting in _settings_of(template)
        )
        slots, labels, settings = Counter[str](), Counter[str](), Counter[tuple[str, str]]()
        for (label, setting), count in uses.items():
            slots[label[0]] += count
            labels[label] += count
            settings[label[0], setting] += count

        suited: dict[str, list[str]] = {}
        for (label, setting), count in uses.items():
            share = labels[label] / slots[label[0]]
            is_common = share >= MIN_LABEL_SHARE and labels[label] >= MIN_LABEL_USES
            if is_common and count >= MIN_SHARE_OF_CHANCE * share * settings[label[0], setting]:
                suited.setdefault(label, []).append(setting)
        return cls(suited)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {label: place for place, label in enumerate(self.suited)}

    def misfits(self, templates: Sequence[str]) -> np.ndarray:
        """[labels + 1, templates]: where a label would stand beside a wrong word. The last is for any other cell."""
        by_template = [_settings_of(template) for template in templates]
        misfits = np.zeros((len(self.suited) + 1, len(templates)), bool)
        for place, (label, settings) in enumerate(self.suited.items()):
            suited = set(settings)
            misfits[place] = [any(slot == label[0] and each not in suited for slot, each in own) for own in by_template]
        return misfits

    def labels_of(self, cells: Sequence[Slots]) -> np.ndarray:
        """[rows, slots]: each cell's place in `misfits`."""
        return np.array([[self._places.get(chr(slot) + cell, -1) for slot, cell in own.items()] for own in cells])
