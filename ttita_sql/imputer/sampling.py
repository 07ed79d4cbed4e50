"""Which rows train and which are held out. Both follow from the rows' values, so row order does not matter."""

from typing import NamedTuple

import numpy as np

from ..table.hashing import hash_column, hash_rows, mix, rank_among_equals
from ..table.series import Timeline, sort_panel
from ..table.values import to_mask
from .selection import Selection

SMALL_HELD_OUT = 150  # a small table gives up a fifth of its rows, not a tenth, to get this many
MAX_HELD_OUT = 4_000  # known cells of each target
MIN_GROUPS = 200


class Sample(NamedTuple):
    rows: np.ndarray  # places in the source, in the order of training
    held_out: np.ndarray  # a mask over `rows`
    timeline: Timeline | None
    digest: str  # of all the source's rows, as a set


def shuffle_keys(selection: Selection, seed: int) -> tuple[np.ndarray, str]:
    """A random key for each row, and a digest of the set of rows.

    Held-out rows should resemble the gaps. So rows that repeat get one key, and stay on one side of a split,
    unless the rows with gaps repeat known ones too.
    """
    profiles = selection.profiles
    count = len(profiles[selection.targets[0]].known)
    inputs = hash_rows((profile.known for name, profile in profiles.items() if name not in selection.targets), count)
    whole = mix(inputs, hash_rows((profiles[name].known for name in selection.targets), count))
    has_gap = np.any([profiles[name].gaps for name in selection.targets], 0)
    order = np.argsort(whole)
    twins = np.empty(count, np.uint64)
    twins[order] = rank_among_equals(whole[order])
    if (
        has_gap.any()
        and np.isin(inputs[has_gap], inputs[~has_gap]).mean() < 0.1
        and len(np.unique(whole)) >= MIN_GROUPS
    ):
        twins[:] = 0
    return mix(mix(whole, twins), seed), f"{count}-{int(mix(whole).sum()):x}"


def shared_gaps(selection: Selection, names: list[str]) -> np.ndarray:
    """[C, C]: the chance of hiding a second column with a first, so that it is missing as often as in the first's real gaps."""
    gaps = [selection.profiles[name].gaps for name in names]
    rows, both = len(gaps[0]), np.zeros((len(names), len(names)))
    for start in range(0, rows, 2**16):
        part = np.array([mask[start : start + 2**16] for mask in gaps], np.float32)
        both += part @ part.T
    counts = both.diagonal()[:, None]
    in_gaps, elsewhere = both / counts.clip(min=1), (counts.T - both) / (rows - counts).clip(min=1)
    noise = 2 * np.sqrt(in_gaps * (1 - in_gaps) / counts.clip(min=1))
    return ((in_gaps - elsewhere - noise) / (1 - elsewhere).clip(min=1e-9)).clip(0, 1)


def draw_sample(selection: Selection, seed: int, max_rows: int) -> Sample:
    keys, digest = shuffle_keys(selection, seed)
    known = np.array([to_mask(selection.profiles[name].known.is_valid()) for name in selection.targets])
    timeline, units = None, keys
    if selection.panel:
        entity, period = (selection.profiles[name].known for name in selection.panel)
        timeline, units = sort_panel(selection.panel, entity, period), mix(hash_column(entity), seed)
    kept = np.logical_or.reduce([first_rows(units, present, max_rows) for present in known])
    if timeline:
        timeline = timeline.keep(np.isin(units, units[kept])[timeline.order])
    rows = timeline.order if timeline else np.flatnonzero(kept)[np.argsort(keys[kept])]
    counts = known[:, rows].sum(1)
    quotas = np.clip(np.maximum(counts / 10, np.minimum(counts / 5, SMALL_HELD_OUT)), 4, MAX_HELD_OUT).astype(int)
    held_out = [first_rows(keys[rows], present[rows], quota) for present, quota in zip(known, quotas, strict=True)]
    return Sample(rows, np.logical_or.reduce(held_out), timeline, digest)


def first_rows(keys: np.ndarray, among: np.ndarray, count: int) -> np.ndarray:
    """A mask of the `count` rows of `among` with the lowest keys. Rows with equal keys go together."""
    if among.sum() <= count:
        return among.copy()
    return among & (keys <= np.partition(keys[among], count - 1)[count - 1])
