"""Finds the numbers that place a row: those by which its closest rows know what its blend of predictors missed."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from ..predictors.base import Task
from ..predictors.vicinity import NEIGHBOURS, Nearest, points_of, search_tree
from ..steps import Progress, Steps

MIN_DISTINCT = 200  # values of a column. Trees can tell fewer apart by themselves.
MAX_COLUMNS = 16
MIN_DONORS = 500
MAX_DONORS = 60_000
MOST_AT_ONE_POINT = 4 * NEIGHBOURS  # so common a point is learned by the predictors, and would slow every search
# Both are in standard errors. Many places are tried, so some target must show one clearly before others may use it.
CLEAR_EVIDENCE, SOME_EVIDENCE = 4.5, 1.5
SAME_POINT = 1e-9  # the reach at which only equal points count
SCREENED_REACHES = (SAME_POINT, 0.3)

Place = tuple[str, ...]


def donor_rows(task: Task, place: Place, rows: np.ndarray) -> np.ndarray:
    """Those of the rows that have a place, and not a crowded one."""
    points = points_of(place, task.table, task.columns, rows)
    is_placed = ~np.isnan(points).any(1)
    as_bytes = points[is_placed].view(f"V{points.itemsize * len(place)}")[:, 0]
    _, owners, counts = np.unique(as_bytes, return_inverse=True, return_counts=True)
    return np.asarray(rows[is_placed][counts[owners] <= MOST_AT_ONE_POINT][:MAX_DONORS])


def _nearest_among(task: Task, place: Place, donors: np.ndarray, rows: np.ndarray) -> Nearest:
    tree = search_tree(points_of(place, task.table, task.columns, donors))
    return Nearest.find(tree, points_of(place, task.table, task.columns, rows))


def reach_of(nearest: Nearest, share: float) -> float:
    """This share of the usual distance to a row's farthest neighbour."""
    farthest = nearest.distances[:, -1]
    apart = farthest[np.isfinite(farthest) & (farthest > 0)]
    return SAME_POINT if share == SAME_POINT or not len(apart) else share * float(np.median(apart))


def outcomes_of(task: Task, target: str, rows: np.ndarray) -> np.ndarray:
    """[*rows.shape, outputs] the standardized number or an indicator for each label, and NaN where it is missing."""
    column = task.columns[target]
    if column.labels is None:
        return column.standardized(task.table)[rows][..., None]
    indexes = column.indexes(task.table)[rows][..., None]
    return np.where(indexes < 0, np.float32(np.nan), indexes == np.arange(len(column.labels)))


def find_places(task: Task, guessed: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Steps[dict[str, Place]]:
    """The most promising place of each target that has one. It asks no predictor, so it is quick but rough.

    `guessed` has each target's validation rows, and their guesses [cells, outputs].
    """
    training, validation = np.flatnonzero(task.split.training(0)), np.flatnonzero(task.split.folds[0])
    candidates = _candidates(task)
    evidence: dict[Place, dict[str, float]] = {}
    for done, place in enumerate(candidates):
        yield Progress("Scoring", done / len(candidates))
        if len(donors := donor_rows(task, place, training)) < MIN_DONORS:
            continue
        nearest = _nearest_among(task, place, donors, validation)
        weights = np.array([nearest.weights(reach_of(nearest, share)) for share in SCREENED_REACHES], np.float32)
        evidence[place] = {}
        for target in guessed.keys() - set(place):
            rows, guesses = guessed[target]
            own = np.searchsorted(validation, rows)
            misses = outcomes_of(task, target, rows) - guesses
            excesses = outcomes_of(task, target, donors[nearest.donors[own]]) - guesses[:, None]
            evidence[place][target] = _agreement(misses, excesses, weights[:, own])
    clear = {place: found for place, found in evidence.items() if max(found.values(), default=0) > CLEAR_EVIDENCE}
    best = {target: max(clear, key=lambda place: clear[place].get(target, 0), default=None) for target in guessed}
    return {target: place for target, place in best.items() if place and clear[place].get(target, 0) > SOME_EVIDENCE}


def _candidates(task: Task) -> list[Place]:
    """Each finely graded column, and each two that stand side by side, as coordinates do."""
    numbers = {name: column.numbers(task.table)[:MAX_DONORS] for name, column in task.columns.items() if column.scale}
    distinct = {name: len(np.unique(values)) for name, values in numbers.items()}
    finest = sorted(distinct, key=distinct.__getitem__, reverse=True)[:MAX_COLUMNS]
    names = [name for name in distinct if name in finest and distinct[name] >= MIN_DISTINCT]
    return [*((name,) for name in names), *pairwise(names)]


def _agreement(misses: np.ndarray, excesses: np.ndarray, weights: np.ndarray) -> float:
    """By how many standard errors a cell's miss agrees with how far its neighbours' values exceed its guess.

    The shapes are [cells, outputs], [cells, neighbours, outputs] and [reaches, cells, neighbours].
    """
    agreements = np.einsum("cno,co->cn", excesses, misses.astype(np.float32))
    weights = weights * ~np.isnan(agreements)
    products = (weights * np.nan_to_num(agreements)).sum(-1) / (weights.sum(-1) + 1)  # [reaches, cells]
    return float(np.max(products.sum(1) / np.sqrt((products**2).sum(1) + np.finfo(np.float32).tiny)))
