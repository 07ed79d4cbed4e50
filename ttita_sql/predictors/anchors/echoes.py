"""How far the stencils miss where the truth is known: a cycle away, and in the row's other columns."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from ...table.column import Column
from ...table.series_history import NOWHERE, take
from ...table.values import SECONDS_PER_DAY, as_numbers
from .cells import NEIGHBOURS, Cells
from .measure import Measure
from .stencils import Stencils, known_mean, known_median

Candidate = TypeVar("Candidate")

CLOCK_CYCLES = (SECONDS_PER_DAY, 7 * SECONDS_PER_DAY, 365.2425 * SECONDS_PER_DAY)
COUNTED_CYCLES = (4, 7, 12, 24, 48, 52, 96, 168, 365)  # in steps, where periods are plain numbers
SECONDS_PER_MINUTE = 60
REPEATS = 4  # of a cycle, on each side
MAX_CYCLES, MAX_RELATED, MAX_CANDIDATES = 3, 6, 32
LEAST_CORRELATION, LEAST_Z_SCORE = 0.06, 2.5  # between an echo and the miss at the cell itself


def cycle_echoes(cells: Cells, stencils: Stencils, measure: Measure, cycle: float) -> np.ndarray:
    """[cells, 2 * stencils]: the mean echo of the nearest repeat on each side, and the median of all repeats."""
    assert cells.place is not None and cells.series is not None
    track, times = cells.place.track(cells.target, measure), cells.place.times
    around = cells.nearby(measure).times
    gap_start, gap_end = np.nan_to_num(around[:, 0, 0], nan=-np.inf), np.nan_to_num(around[:, 1, 0], nan=np.inf)
    span = np.fmax(around[:, 1, 0], times) - np.fmin(around[:, 0, 0], times)
    first = np.ceil(span / cycle - 0.01).clip(min=1)  # the first repeat that is clear of the gap

    def levels_at(moments: np.ndarray) -> np.ndarray:
        assert cells.place is not None and cells.series is not None
        positions = track.at(cells.place.entities[:, None], moments, cells.series.step * 0.499)
        found = take(track.times, positions)
        positions[(found > gap_start[:, None]) & (found < gap_end[:, None])] = NOWHERE
        return take(track.values, positions)

    moments, repeats = np.column_stack([times, around.reshape(-1, 2 * NEIGHBOURS)]), []
    for repeat in range(REPEATS):
        for direction in -1, 1:
            levels = levels_at(moments + (direction * (first + repeat) * cycle)[:, None])
            repeats.append(stencils.echoes(measure.offsets(levels[:, :1], levels[:, 1:])))
    return np.hstack([known_median(np.stack(repeats, axis=-1)), known_mean(np.stack(repeats[:2]), 0)])


def related_echoes(
    cells: Cells, stencils: Stencils, target_measure: Measure, name: str, measure: Measure
) -> np.ndarray:
    """[cells, stencils] in another column, at the rows of the target's neighbours."""
    place = cells.place
    assert place is not None
    levels = place.history.remember(("levels", name, measure), lambda: measure.levels(as_numbers(place.column(name))))
    around = take(levels, cells.neighbour_rows(target_measure)).reshape(-1, 2 * NEIGHBOURS)
    return stencils.echoes(measure.levels(cells.numbers(name))[:, None] - around)


def choose_cycles(cells: Cells, stencils: Stencils, measure: Measure) -> list[float]:
    assert cells.place is not None and cells.series is not None
    step, duration = cells.series.step, np.ptp(cells.place.times)
    counted = [step * count for count in COUNTED_CYCLES] if step < SECONDS_PER_MINUTE else []
    cycles = [*CLOCK_CYCLES, *counted]
    candidates = {
        cycle: cycle_echoes(cells, stencils, measure, cycle) for cycle in cycles if 2.5 * step < cycle < duration
    }
    return _most_telling(candidates, stencils.misses(cells, measure), MAX_CYCLES)


def choose_related(
    cells: Cells, stencils: Stencils, measure: Measure, columns: Mapping[str, Column]
) -> dict[str, Measure]:
    assert cells.series is not None
    measures = {
        name: Measure("ratio" if measure.kind == "ratio" and column.scale.low > 0 else "difference", column.scale.unit)
        for name, column in columns.items()
        if column.scale and name not in (cells.target, *cells.series.names, *cells.series.constants)
    }
    names = list(measures)[:MAX_CANDIDATES]
    candidates = {name: related_echoes(cells, stencils, measure, name, measures[name]) for name in names}
    return {name: measures[name] for name in _most_telling(candidates, stencils.misses(cells, measure), MAX_RELATED)}


def _most_telling(candidates: Mapping[Candidate, np.ndarray], misses: np.ndarray, count: int) -> list[Candidate]:
    strengths = {
        candidate: max(_strength(echoes[:, stencil], miss) for stencil, miss in enumerate(misses.T))
        for candidate, echoes in candidates.items()
    }
    return sorted((each for each in strengths if strengths[each] > 0), key=lambda each: -strengths[each])[:count]


def _strength(echoes: np.ndarray, misses: np.ndarray) -> float:
    """The size of their correlation, or 0 if chance explains it. Square roots keep a few large misses from deciding."""
    known = ~np.isnan(echoes + misses)
    first, second = (np.sign(part[known]) * np.sqrt(np.abs(part[known])) for part in (echoes, misses))
    if known.sum() < 10 or not (first.std() > 0 and second.std() > 0):
        return 0
    strength = abs(float(np.corrcoef(first, second)[0, 1]))
    return strength if strength >= max(LEAST_CORRELATION, LEAST_Z_SCORE / np.sqrt(known.sum())) else 0
