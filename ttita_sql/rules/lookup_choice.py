"""Chooses among a target's convincing lookups: the simplest, and those that add to it."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from .fingerprints import UNKNOWN, combined
from .lookup_screening import Key
from .lookup_trial import Trial

LOOKUPS_PER_TARGET = 4
LEAST_GAIN = 0.01  # the share of rows that only a further lookup can fill
SAME_HOLDS = 0.005


class KeyKind(IntEnum):
    """What a lookup is by, the likeliest first."""

    IDENTIFIER = 0
    LABEL = 1
    SERIAL = 2  # whole numbers with few holes between them, as codes, years and ages have
    WHOLE_NUMBER = 3
    MEASURE = 4
    PAIR = 5


class Candidate(NamedTuple):
    by: Key
    kind: KeyKind
    keys: np.ndarray
    trial: Trial


def surest(candidates: list[Candidate]) -> list[Candidate]:
    """Where the table has a person's own number, neither their name nor their household's number stands in for it."""
    sure = [each for each in candidates if each.kind == KeyKind.IDENTIFIER] or candidates
    return [each for each in sure if each.trial.holds >= max(other.trial.holds for other in sure) - SAME_HOLDS]


def choose(candidates: list[Candidate], values: np.ndarray) -> list[Candidate]:
    """The simplest lookup, then those that fill other rows, or the same rows when its key is missing."""
    chosen: list[Candidate] = []
    covered = np.zeros(len(values), bool)
    for candidate in sorted(candidates, key=lambda each: (each.kind, -each.trial.accuracy)):
        gain = np.sum(candidate.trial.right & ~covered) / np.sum(values != UNKNOWN)
        is_spare = candidate.kind < KeyKind.MEASURE and len(chosen) < 2
        is_wanted = len(chosen) < LOOKUPS_PER_TARGET and (gain >= LEAST_GAIN or is_spare)
        if is_wanted and all(_stands_alone(candidate, each, values) for each in chosen):
            chosen.append(candidate)
            covered |= candidate.trial.right
    return sorted(chosen, key=lambda each: -each.trial.accuracy)


def _stands_alone(candidate: Candidate, simpler: Candidate, values: np.ndarray) -> bool:
    """Whether a lookup also holds between rows that differ in a simpler key.

    The day on which customers joined seems to give their city, but only while no two of them share the day.
    """
    if candidate.kind == KeyKind.IDENTIFIER:
        return True
    both = combined([candidate.keys, simpler.keys])
    rows = np.flatnonzero((both != UNKNOWN) & (values != UNKNOWN))
    rows = rows[np.unique(both[rows], return_index=True)[1]]
    trial = Trial.of(candidate.keys[rows], values[rows])
    return trial.is_convincing or (candidate.kind == KeyKind.LABEL and trial.errors == 0)
