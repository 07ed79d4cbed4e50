"""Gaps in a series come in runs, and cells that stand in for them must too."""

from typing import NamedTuple

import numpy as np

from .hashing import mix, uniform

# However long the real gaps are, the hidden cells fall into about this many runs, so that their score is no fluke.
FEWEST_RUNS = 8


class Runs(NamedTuple):
    starts: np.ndarray
    lengths: np.ndarray


def runs_of(mask: np.ndarray, entities: np.ndarray) -> Runs:
    """The stretches of marked rows. None reaches from one entity into the next."""
    continues = np.append(False, mask[1:] & mask[:-1] & (entities[1:] == entities[:-1]))
    starts = np.flatnonzero(mask & ~continues)
    lasts = np.flatnonzero(mask & ~np.append(continues[1:], False))
    return Runs(starts, lasts + 1 - starts)


def hide_in_runs(known: np.ndarray, entities: np.ndarray, keys: np.ndarray, share: float) -> np.ndarray:
    """About `share` of the known cells, in runs that copy the lengths of real gaps and their place at an end."""
    gaps = runs_of(~known, entities)
    if not len(gaps.starts):
        return known & (uniform(keys) < share)
    first, end = np.searchsorted(entities, entities), np.searchsorted(entities, entities, "right")
    wanted = share * known.sum()

    # Each known row proposes a copy of one real gap, and proposals are taken in random order until there are enough.
    rows = np.flatnonzero(known)
    rows = rows[np.argsort(keys[rows])][: int(np.ceil(wanted)) * 2]
    copied = (mix(keys[rows]) % np.uint64(len(gaps.starts))).astype(np.int64)
    real_starts, real_lengths = gaps.starts[copied], gaps.lengths[copied]
    is_leading, is_trailing = real_starts == first[real_starts], real_starts + real_lengths == end[real_starts]
    lengths = np.minimum(real_lengths, max(1, int(wanted / FEWEST_RUNS)))

    # From here on, places count known cells only, so that a copy at an end never lands on the real gap.
    known_before = np.append(0, np.cumsum(known))
    lowest, highest = known_before[first[rows]], known_before[end[rows]]
    lengths = np.minimum(lengths, highest - lowest)
    starts = np.minimum(known_before[rows], highest - lengths)
    # An entity has only two ends, so it lends each once. Its other proposals stay where they are.
    for is_at_end, end_starts in (is_leading, lowest), (is_trailing, highest - lengths):
        proposals = np.flatnonzero(is_at_end)
        chosen = proposals[np.unique(entities[rows[proposals]], return_index=True)[1]]
        starts[chosen] = end_starts[chosen]

    taken = np.cumsum(lengths) - lengths < wanted
    size = known_before[-1] + 1
    edges = np.bincount(starts[taken], minlength=size) - np.bincount((starts + lengths)[taken], minlength=size)
    hidden = np.zeros(len(known), bool)
    hidden[known] = np.cumsum(edges)[:-1] > 0
    return hidden
