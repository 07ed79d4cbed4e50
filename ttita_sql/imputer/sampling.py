"""Which rows train and which are held out. Both follow from the rows' values, so row order does not matter."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..predictors.base import Split
from ..table.hashing import hash_rows, mix, rank_among_equals
from ..table.series import Series, Timeline
from ..table.table import Table
from .selection import Selection

MAX_HELD_OUT = 4_000  # known cells of each target
TEST_SHARE = 1 / 3  # of the held-out rows
SERIES_FOLD_SHARE = 0.2
MIN_GROUPS = 200


class Sample(NamedTuple):
    rows: np.ndarray  # places in the source: in random order, or a series' in its own
    keys: np.ndarray  # a random one for each of these
    timeline: Timeline | None

    def of(self, table: Table, series: Series | None) -> Table:
        return Table(table.take(self.rows).columns, self.timeline, series)


def shuffle_keys(selection: Selection, seed: int) -> tuple[np.ndarray, str]:
    """A random key for each row, and a digest of the set of rows.

    Held-out rows should resemble the gaps. So rows that repeat get one key, and stay on one side of a split,
    unless the rows with gaps repeat known ones too.
    """
    profiles, targets = selection.profiles, selection.targets or selection.keys
    count = len(profiles[targets[0]].known)
    inputs = hash_rows((profile.known for name, profile in profiles.items() if name not in targets), count)
    whole = mix(inputs, hash_rows((profiles[name].known for name in targets), count))
    has_gap = np.any([profiles[name].gaps for name in targets], 0)
    order = np.argsort(whole)
    repeats = np.empty(count, np.uint64)
    repeats[order] = rank_among_equals(whole[order])
    gaps_are_new = has_gap.any() and np.isin(inputs[has_gap], inputs[~has_gap]).mean() < 0.1
    if gaps_are_new and len(np.unique(whole)) >= MIN_GROUPS:
        repeats[:] = 0
    return mix(mix(whole, repeats), seed), f"{count}-{int(mix(whole).sum()):x}"


def draw_sample(table: Table, targets: list[str], series: Series | None, keys: np.ndarray, max_rows: int) -> Sample:
    """Up to `max_rows` known rows of each target. A series keeps whole entities, with their gaps."""
    timeline = series.sort(table) if series else None
    units = keys
    if timeline is not None:
        units = np.empty_like(keys)
        units[timeline.order] = keys[timeline.order][np.searchsorted(timeline.entities, timeline.entities)]
    kept = np.logical_or.reduce([first_rows(units, table.is_known(name), max_rows) for name in targets])
    if timeline is None:
        rows = np.flatnonzero(kept)[np.argsort(keys[kept])]
    else:
        timeline = timeline.keep(np.isin(units, units[kept])[timeline.order])
        rows = timeline.order
    return Sample(rows, keys[rows], timeline)


def _quota(known: int, wanted: int) -> int:
    """A tenth of the known cells, or up to a fifth to get the number wanted."""
    return int(np.clip(max(known / 10, min(known / 5, wanted)), min(4, known // 2), MAX_HELD_OUT))


def split_rows(table: Table, targets: list[str], keys: np.ndarray, wanted: int, folds: int = 1) -> Split:
    """`wanted` is how many cells of each target to hold out, if the table can spare them."""
    held_out, test = np.zeros((2, len(table)), bool)
    # In a series the target with the most gaps goes first, as its gaps set the length of the held-out runs.
    gappiest_first = sorted(targets, key=lambda name: table.is_known(name).sum())
    for name in gappiest_first:
        known = table.is_known(name)
        quota = _quota(int(known.sum()), wanted)
        if table.series is not None and (held_out & known).sum() < quota / 2:
            share = quota / known.sum()
            test |= table.series.hold_out(table, name, mix(keys), share * TEST_SHARE)
            held_out |= test | table.series.hold_out(table, name, keys, share * (1 - TEST_SHARE))
        if table.series is None or not ((test & known).any() and (held_out & ~test & known).any()):
            held_out |= first_rows(keys, known, max(1, quota))
            test |= first_rows(keys, known, max(1, round(quota * TEST_SHARE)))
    validation = [held_out & ~test]
    # The other rows are dealt in turn, so that the folds of a tiny table are even. Equal keys go together.
    turns = np.unique(keys, return_inverse=True)[1] % (folds - 1) if folds > 1 else keys
    for fold in range(folds - 1):
        if table.series is None:
            rows = turns == fold
        else:  # sparse, so that its rows keep their neighbours
            rows = table.series.hold_out(table, gappiest_first[0], mix(keys, 1 + fold), SERIES_FOLD_SHARE)
        validation.append(rows & ~held_out)
        held_out |= rows
    return Split(validation, test)


def first_rows(keys: np.ndarray, among: np.ndarray, count: int) -> np.ndarray:
    """A mask of the `count` rows of `among` with the lowest keys. Rows with equal keys go together."""
    if among.sum() <= count:
        return among.copy()
    return among & (keys <= np.partition(keys[among], count - 1)[count - 1])


def shared_gaps(gaps: Mapping[str, np.ndarray], targets: list[str]) -> dict[str, dict[str, float]]:
    """By target, the chance of hiding another column with it, so that this is missing as often as in its real gaps."""
    names = [name for name, mask in gaps.items() if mask.any()]
    if not names:
        return {}
    rows, both = len(gaps[names[0]]), np.zeros((len(names), len(names)))
    for start in range(0, rows, 2**16):
        part = np.array([gaps[name][start : start + 2**16] for name in names], np.float32)
        both += part @ part.T
    counts = both.diagonal()[:, None]
    in_gaps, elsewhere = both / counts, (counts.T - both) / (rows - counts).clip(min=1)
    # As if two more gaps had been seen, one of each sort, so that a handful of gaps proves little.
    smoothed = (both + 1) / (counts + 2)
    noise = 2 * np.sqrt(smoothed * (1 - smoothed) / counts)
    chances = ((in_gaps - elsewhere - noise) / (1 - elsewhere).clip(min=1e-9)).clip(0, 1)
    np.fill_diagonal(chances, 0)
    return {
        name: {names[j]: float(chances[i, j]) for j in np.flatnonzero(chances[i])}
        for i, name in enumerate(names)
        if name in targets
    }
