"""Gives a target's blend a vicinity, where the validation cells gain by its corrections."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from ..predictors.base import Query, Task
from ..predictors.estimates import LabelEstimate
from ..predictors.vicinity import Nearest, Vicinity, points_of
from ..steps import Progress, Steps
from ..table.column import Column
from .blending import estimate_blends
from .choosing import leads
from .competing import Outcome
from .places import MIN_DONORS, SAME_POINT, Place, donor_rows, find_places, outcomes_of, reach_of
from .rehearsing import in_copies

MAX_LABELS = 16  # each donor stores a probability for every label
BATCH_ROWS = 4_096
WILD_SHARE = 0.002  # of the misses. The largest are cut, so that a wrong cell cannot spread to its neighbours.
REACHES = (SAME_POINT, 0.1, 0.2, 0.4, 0.8)
PRIORS = (0.1, 0.3, 1.0, 3.0)
PULLS = (0.0, 0.1, 0.2, 0.4, 0.8)
TUNING_ROUNDS = 2  # in each, every setting in turn takes its best value
REQUIRED_LEAD = 1  # in standard errors
LEAST_GAIN = 0.005  # of the loss, for which a search is worth its time in every fill


def find_vicinities(task: Task, outcome: Outcome) -> Steps[dict[str, Vicinity]]:
    """By target. Their donors include the held-out rows."""
    is_hurried = task.options.effort == "fast" or time.monotonic() > task.deadline
    if is_hurried or len(task.split.folds) > 1:
        return {}
    trials = {target: outcome.trials.by_target[target] for target in task.targets if _may_gain(task, target, outcome)}
    estimates = {target: trial.blended(outcome.choices[target].blend)[0] for target, trial in trials.items()}
    guessed = {t: (trials[t].all_rows, _guesses(task.columns[t], estimate)) for t, estimate in estimates.items()}
    places = yield from find_places(task, guessed)

    is_training = task.split.training(0)
    donors = {t: donor_rows(task, place, np.flatnonzero(task.table.is_known(t))) for t, place in places.items()}
    donors = {target: rows for target, rows in donors.items() if is_training[rows].sum() >= MIN_DONORS}
    guesses = yield from _guess_known_cells(task, outcome, donors)
    vicinities = {}
    for done, (target, rows) in enumerate(donors.items()):
        yield Progress("Scoring", done / len(donors))
        untuned = _remember(task, target, places[target], rows, guesses[target])
        if tuned := _tune(task, target, untuned, trials[target].all_rows, estimates[target]):
            vicinities[target] = tuned
    return vicinities


def _may_gain(task: Task, target: str, outcome: Outcome) -> bool:
    column, is_tried = task.columns[target], bool(outcome.trials.by_target[target].rows)
    if column.kind == "text" or len(column.labels or ()) > MAX_LABELS:
        return False
    return is_tried and "constant" not in outcome.choices[target].blend.weights


def _guesses(column: Column, estimate: Any) -> np.ndarray:
    """[cells, outputs], to compare with `outcomes_of`."""
    if isinstance(estimate, LabelEstimate):
        return estimate.scores
    assert column.scale is not None
    return column.scale.standardize(estimate.means)[:, None]


def _guess_known_cells(task: Task, outcome: Outcome, rows: Mapping[str, np.ndarray]) -> Steps[dict[str, np.ndarray]]:
    """What each target's blend says of these cells when they are hidden."""
    blends, options = {target: outcome.choices[target].blend for target in rows}, task.options
    parts: dict[str, list[np.ndarray]] = {target: [] for target in rows}
    for start in range(0, max(map(len, rows.values()), default=0), BATCH_ROWS):
        asked = {target: own[start : start + BATCH_ROWS] for target, own in rows.items() if start < len(own)}
        rehearsal = in_copies(task, asked)
        table = rehearsal.stage(task.table)
        query = Query(table, task.columns, rehearsal.rows, seed=options.seed, device=options.device, fold=0)
        for target, estimate in (yield from estimate_blends(outcome.predictors, blends, query)).items():
            parts[target].append(_guesses(task.columns[target], estimate))
    return {target: np.concatenate(own) for target, own in parts.items()}


def _remember(task: Task, target: str, place: Place, rows: np.ndarray, guesses: np.ndarray) -> Vicinity:
    column, is_held_out = task.columns[target], ~task.split.training(0)[rows]
    order = np.argsort(is_held_out, kind="stable")
    rows, guesses = rows[order], guesses[order]
    if column.is_numeric:
        guesses = guesses[:, 0].astype(np.float32)
        misses = column.standardized(task.table)[rows] - guesses
        largest = np.quantile(np.abs(misses), 1 - WILD_SHARE)
        truth = (guesses + misses.clip(-largest, largest)).astype(np.float32)
    else:
        truth, guesses = column.indexes(task.table)[rows].astype(np.int8), guesses.astype(np.float16)
    points = points_of(place, task.table, task.columns, rows)
    return Vicinity(list(place), points, truth, guesses, SAME_POINT, 1.0, held_out=int(is_held_out.sum()))


def nearest_to_validation(task: Task, target: str, vicinity: Vicinity, rows: np.ndarray) -> Nearest:
    """Where the target's real gaps often lack their place, so do these rows."""
    return vicinity.as_scored().nearest(task.table.hiding(task.shared_gap_masks(target)), task.columns, rows)


def _tune(task: Task, target: str, vicinity: Vicinity, rows: np.ndarray, estimate: Any) -> Vicinity | None:
    """The settings with the least squared error on these validation rows, unless their gain is slight or within the noise."""
    column, truth = task.columns[target], outcomes_of(task, target, rows)
    nearest = nearest_to_validation(task, target, vicinity, rows)
    choices: dict[str, Sequence[float]] = {"reach": [reach_of(nearest, share) for share in REACHES], "prior": PRIORS}
    if column.scale is not None:
        is_positive = column.kind == "number" and column.scale.low > 0
        choices |= {"pull": PULLS, "is_relative": [False, True] if is_positive else [False]}

    def losses(of: Any) -> np.ndarray:
        return np.asarray(((_guesses(column, of) - truth) ** 2).sum(1))

    def corrected_losses(candidate: Vicinity) -> np.ndarray:
        return losses(candidate.corrected(estimate, column, nearest))

    for setting in list(choices) * TUNING_ROUNDS:
        candidates = [replace(vicinity, **{setting: value}) for value in choices[setting]]
        vicinity = min(candidates, key=lambda candidate: corrected_losses(candidate).sum())
    gains = losses(estimate) - corrected_losses(vicinity)
    return vicinity if leads(gains, REQUIRED_LEAD) and gains.mean() > LEAST_GAIN * losses(estimate).mean() else None
