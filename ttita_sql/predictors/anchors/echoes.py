"""Echoes in the row's other columns, and the test of whether an echo tells anything."""

from collections.abc import Mapping

import numpy as np

from ...table.column import Column
from ...table.series_history import take
from ...table.values import as_numbers
from .cells import NEIGHBOURS, Cells
from .measure import Measure
from .stencils import Stencils

MAX_RELATED, MAX_CANDIDATES = 6, 32
LEAST_CORRELATION, LEAST_Z_SCORE = 0.06, 2.5  # between an echo and the miss at the cell itself


def related_echoes(
    cells: Cells, stencils: Stencils, target_measure: Measure, name: str, measure: Measure
) -> np.ndarray:
    """[cells, stencils] in another column, at the rows of the target's neighbours."""
    place = cells.place
    assert place is not None
    levels = place.history.remember(("levels", name, measure), lambda: measure.levels(as_numbers(place.column(name))))
    around = take(levels, cells.neighbour_rows(target_measure)).reshape(-1, 2 * NEIGHBOURS)
    return stencils.echoes(measure.levels(cells.numbers(name))[:, None] - around)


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
    return {name: measures[name] for name in most_telling(candidates, stencils.misses(cells, measure), MAX_RELATED)}


def most_telling[Candidate](
    candidates: Mapping[Candidate, np.ndarray], misses: np.ndarray, count: int
) -> list[Candidate]:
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
