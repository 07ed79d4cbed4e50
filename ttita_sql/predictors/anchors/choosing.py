"""Chooses a target's anchors and its measure, by how near they come to known cells that they do not read."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace as changed

from ...table.column import Column
from ...table.table import Table
from .anchoring import Anchor, Anchoring, natural_limits
from .cells import ALL, Cells
from .examples import shuffled_known_rows
from .groups import find_groups
from .measure import Measure
from .nearby import ColumnAnchor, LevelAnchor, LineAnchor, SheetAnchor

FEWEST_CELLS = 8
MAX_CELLS = 2_000
MAX_CANDIDATE_COLUMNS = 48  # the nearest to the target in the table
MAX_COLUMN_ANCHORS = 3
MAX_SHEET_COLUMNS = 100
# Losses are logarithms of errors. A column must halve the error of the plain median, or as a fallback cut it by 30%.
CLEAR_GAIN, SOME_GAIN = np.log(2), np.log(1 / 0.7)
MOST_RATIO_OFFSET = 0.5  # where values stray further from their anchor, a mean of logarithms is a poor guide to theirs
DAMPINGS = (0, 0.5, 0.8, 0.9, 0.97)


class Trial(NamedTuple):
    anchor: Anchor
    loss: float
    mean_offset: float


def choose_anchor(
    table: Table, columns: Mapping[str, Column], target: str, allowed: np.ndarray, seed: int = 0
) -> Anchoring | None:
    """The anchors of a number or time, best first, or None if there is none. It reads only `allowed` rows' targets."""
    rows = shuffled_known_rows(table, target, allowed, seed)
    if len(rows) < FEWEST_CELLS:
        return None
    cells = Cells.of(table, target, rows[:MAX_CELLS])
    values = cells.numbers(target)
    if values.min() == values.max():
        return None
    measures = measures_of(table, columns[target], values)
    plain_loss = min(_loss(measure, values, np.median(measure.levels(values)))[0] for measure in measures)
    options = [(measure, _trials(cells, columns, measure, plain_loss)) for measure in measures]
    options = [(measure, trials) for measure, trials in options if trials and _is_apt(measure, trials[0])]
    measure, trials = min(options, key=lambda option: option[1][0].loss, default=(measures[0], []))

    anchors = [_with_damping(trial.anchor, cells, measure) for trial in trials]
    if measure.kind != "angle":
        anchors += find_groups(table, columns, target, rows, measure)
    if not anchors:
        return None
    anchoring = Anchoring(measure, anchors, natural_limits(table[target], columns[target].kind))
    return anchoring.learned_from(table, target, allowed)


def measures_of(table: Table, column: Column, values: np.ndarray) -> list[Measure]:
    assert column.scale is not None
    if table.series and (turn := table.series.turns.get(column.name)):
        return [Measure("angle", turn, -turn / 2 if column.scale.low < 0 else 0)]
    measures = [Measure("difference", column.scale.unit)]
    if column.kind == "number" and column.scale.low >= 0 and values.min() >= 0:
        # Counts that start from zero have ratios once their smallest step is added.
        origin = 0 if column.scale.low > 0 else -float(values[values > 0].min())
        measures.append(Measure("ratio", column.scale.unit, origin))
    return measures


def _is_apt(measure: Measure, best: Trial) -> bool:
    return measure.kind != "ratio" or best.mean_offset <= MOST_RATIO_OFFSET


def _loss(measure: Measure, values: np.ndarray, bases: np.ndarray | float) -> tuple[float, float]:
    """The negative log-likelihood of the values, if their offsets follow Laplace's law, and the mean offset."""
    levels = measure.levels(values)
    sizes = np.abs(measure.offsets(levels, np.asarray(bases)))
    known = ~np.isnan(sizes)
    if known.sum() < FEWEST_CELLS:
        return np.inf, np.inf
    sizes = np.sort(sizes[known])
    mean = float(sizes.clip(max=sizes[-1 - len(sizes) // 200]).mean())  # so that a few typing errors do not decide
    return float(np.log(mean + 1e-15) + measure.log_stretch(levels[known]).mean()), mean


def _trials(cells: Cells, columns: Mapping[str, Column], measure: Measure, plain_loss: float) -> list[Trial]:
    values = cells.numbers(cells.target)

    def tried(anchor: Anchor) -> Trial:
        return Trial(anchor, *_loss(measure, values, anchor.base(cells, measure)))

    in_row = sorted(map(tried, _column_anchors(cells, columns, measure)), key=lambda trial: trial.loss)
    if sheet := sheet_anchor(columns, cells.target):
        across = min((tried(changed(sheet, damping=damping)) for damping in (0, 0.9)), key=lambda trial: trial.loss)
        if in_row and across.loss < min(plain_loss - CLEAR_GAIN, in_row[0].loss + SOME_GAIN):
            return [across]
    is_clear = bool(in_row) and in_row[0].loss < plain_loss - CLEAR_GAIN
    trials = [trial for trial in in_row[:MAX_COLUMN_ANCHORS] if is_clear and trial.loss < plain_loss - SOME_GAIN]
    if cells.place is not None:
        in_series: list[Anchor] = [LineAnchor(0)] if measure.kind == "angle" else [LineAnchor(0), LevelAnchor()]
        trials += [trial for trial in map(tried, in_series) if np.isfinite(trial.loss)]
    return sorted(trials, key=lambda trial: trial.loss)


def _column_anchors(cells: Cells, columns: Mapping[str, Column], measure: Measure) -> Iterator[ColumnAnchor]:
    places = {name: place for place, name in enumerate(columns)}
    alike = [name for name, column in columns.items() if column.kind == columns[cells.target].kind]
    alike.sort(key=lambda name: abs(places[name] - places[cells.target]))
    levels = measure.levels(cells.numbers(cells.target))
    for name in alike[1 : 1 + MAX_CANDIDATE_COLUMNS]:
        offsets = measure.offsets(levels, measure.levels(cells.numbers(name)))
        if len(offsets := offsets[~np.isnan(offsets)]) >= FEWEST_CELLS:
            yield ColumnAnchor(name, float(np.median(offsets)))


def sheet_anchor(columns: Mapping[str, Column], target: str) -> SheetAnchor | None:
    """Columns whose names differ from the target's only in their digits may be its other periods."""
    pattern, kind = re.sub(r"[0-9]+", "0", target), columns[target].kind
    names = [name for name in columns if re.sub(r"[0-9]+", "0", name) == pattern and columns[name].kind == kind]
    if len(names) < 3:
        return None
    numbers = [re.findall(r"[0-9]+", name) for name in names]
    times = np.array([float(found[0]) for found in numbers])
    if len(numbers[0]) > 1 or len(set(times)) < len(names):  # such as dates, which are taken to be in order
        times = np.arange(len(names), dtype=float)
    lags = (times - times[names.index(target)]) / np.median(np.diff(np.sort(times)))
    nearest = np.argsort(np.abs(lags), kind="stable")[1 : 1 + MAX_SHEET_COLUMNS]
    nearest = nearest[np.argsort(lags[nearest])]
    return SheetAnchor(0, [names[i] for i in nearest], lags[nearest].tolist())


def _with_damping(anchor: Anchor, cells: Cells, measure: Measure) -> Anchor:
    """A line gets the damping that does best one to four steps beyond either end."""
    if not isinstance(anchor, LineAnchor):
        return anchor
    turn = np.arange(len(cells))
    beyond = turn // 2 % 4
    at_ends = replace(cells, skipped=np.where((turn % 2 == 0)[:, None], [0, ALL], [ALL, 0]) + beyond[:, None])
    window, values = anchor.window(at_ends, measure), cells.numbers(cells.target)
    losses = [_loss(measure, values, window.estimate(window.line(damping), measure))[0] for damping in DAMPINGS]
    return changed(anchor, damping=DAMPINGS[int(np.argmin(losses))])
