"""Narrows all the possible lookups to a few, by comparing some pairs of rows that share each key."""

import itertools

import numpy as np

from ..steps import Progress, Steps
from .fingerprints import UNKNOWN, combined
from .sample import Sample

ROWS_FOR_TWO_COLUMNS = 12_000
ROW_PAIRS = 200
FEWEST_ROW_PAIRS = 4
KEYS_PER_COLUMN = 20  # of one column, and as many of two
# Both are far above what the trial accepts, so that the luck of a few pairs loses nothing.
MOST_DISAGREEMENT = 0.25
MOST_DISAGREEMENT_BESIDE_CHANCE = 0.3

Key = tuple[str, ...]


def screen(sample: Sample, names: list[str], paired: list[str]) -> Steps[dict[str, dict[Key, float]]]:
    """For each of `names`, some keys whose rows mostly agree on it, with the share of pairs of rows that do not.

    A key is one of `names`, which come likeliest first, or two of `paired`.
    """
    prints = np.stack([sample.prints[name] for name in names], axis=1)  # [rows, columns]
    chance = np.array([1 - np.sum((sample.counts[name] / sample.counts[name].sum()) ** 2) for name in names])
    most_disagreement = np.minimum(MOST_DISAGREEMENT, MOST_DISAGREEMENT_BESIDE_CHANCE * chance)
    all_keys: list[Key] = [*((name,) for name in names), *itertools.combinations(paired, 2)]
    places = {name: place for place, name in enumerate(names)}

    disagreements = np.empty((len(all_keys), len(names)))  # infinite where the key is out
    for done, by in enumerate(all_keys):
        yield Progress("", done / len(all_keys))
        rows = len(sample) if len(by) == 1 else ROWS_FOR_TWO_COLUMNS
        keys = combined([sample.prints[name][:rows] for name in by])
        first, second = (prints[each] for each in _rows_sharing(keys))  # [pairs of rows, columns]
        both_known = (first != UNKNOWN) & (second != UNKNOWN)
        compared, differing = both_known.sum(axis=0), (both_known & (first != second)).sum(axis=0)
        is_in = (compared >= FEWEST_ROW_PAIRS) & (differing <= most_disagreement * compared)
        own = [places[name] for name in by]
        is_in[own] = False
        if len(by) > 1:
            is_in &= disagreements[own].min(axis=0) > 0  # one of the two is not enough by itself
        disagreements[done] = np.where(is_in, differing / np.maximum(compared, 1), np.inf)

    found = {}
    for place, name in enumerate(names):
        shares = disagreements[:, place]
        best_first = np.argsort(shares.round(1), kind="stable")[: np.isfinite(shares).sum()]
        singles, pairs = best_first[best_first < len(names)], best_first[best_first >= len(names)]
        found[name] = {all_keys[each]: shares[each] for each in [*singles[:KEYS_PER_COLUMN], *pairs[:KEYS_PER_COLUMN]]}
    return {name: found[name] for name in sample.kinds if found.get(name)}


def _rows_sharing(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some pairs of rows that have the same key."""
    # The low bits give way to the row's number, so that a quick sort of values orders the rows the same way anywhere.
    row_bits = np.uint64(len(keys).bit_length())
    rows = np.flatnonzero(keys != UNKNOWN)
    ordered = np.sort((keys[rows] << row_bits) | rows.astype(np.uint64))
    firsts = np.flatnonzero(ordered[1:] >> row_bits == ordered[:-1] >> row_bits)
    firsts = firsts[np.linspace(0, len(firsts) - 1, min(len(firsts), ROW_PAIRS)).astype(np.int64)]
    row_mask = (np.uint64(1) << row_bits) - np.uint64(1)
    return (ordered[firsts] & row_mask).astype(np.int64), (ordered[firsts + 1] & row_mask).astype(np.int64)
