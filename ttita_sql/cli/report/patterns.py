"""Which columns go missing together."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

MAX_COLUMNS = 16
MAX_PATTERNS = 8
MAX_PAIRS = 5
MIN_SHARED_GAPS = 3
MIN_CORRELATION = 0.3  # between two columns' gaps
MIN_STANDARD_ERRORS = 4  # by which it must exceed 0, since there are over a hundred pairs to choose from


class Pair(NamedTuple):
    first: str
    second: str
    share: float  # of the rows that lack the first, those that lack the second
    other_share: float  # the same among the other rows


class Together(NamedTuple):
    names: list[str]
    patterns: list[tuple[list[bool], int]]  # which of the columns some rows lack, and how many rows
    groups: list[list[str]]  # columns with the very same gaps
    pairs: list[Pair]


def missing_together(gaps: Mapping[str, np.ndarray]) -> Together:
    """Among the columns with the most gaps. One that is wholly empty says nothing about the others."""
    partly_known = [name for name, mask in gaps.items() if mask.any() and not mask.all()]
    worst = set(sorted(partly_known, key=lambda name: -gaps[name].sum())[:MAX_COLUMNS])
    names = [name for name in partly_known if name in worst]
    if len(names) < 2:
        return Together(names, [], [], [])
    row_bits = sum(gaps[name].astype(np.int64) << bit for bit, name in enumerate(names))
    counts = np.bincount(row_bits)
    counts[0] = 0  # the complete rows
    commonest = [bits for bits in np.argsort(-counts, kind="stable")[:MAX_PATTERNS] if counts[bits]]
    patterns = [([bool(bits >> bit & 1) for bit in range(len(names))], int(counts[bits])) for bits in commonest]
    by_gaps = defaultdict(list)
    for name in names:
        by_gaps[gaps[name].tobytes()].append(name)
    groups = [group for group in by_gaps.values() if len(group) > 1]
    return Together(names, patterns, groups, _pairs({group[0]: gaps[group[0]] for group in by_gaps.values()}))


def _pairs(gaps: Mapping[str, np.ndarray]) -> list[Pair]:
    found = []
    for rarer, commoner in combinations(sorted(gaps, key=lambda name: gaps[name].sum()), 2):
        first, second = gaps[rarer], gaps[commoner]
        correlation = np.corrcoef(first, second)[0, 1]
        is_clear = correlation >= max(MIN_CORRELATION, MIN_STANDARD_ERRORS / np.sqrt(len(first)))
        if is_clear and (first & second).sum() >= MIN_SHARED_GAPS:
            found.append((correlation, Pair(rarer, commoner, second[first].mean(), second[~first].mean())))
    return [pair for _, pair in sorted(found, reverse=True)[:MAX_PAIRS]]
