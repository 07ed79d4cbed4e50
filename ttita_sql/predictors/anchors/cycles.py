"""The rhythms of a series, such as a day and a week, and the echoes from a whole number of cycles away."""

import numpy as np

from ...table.series_history import NOWHERE, take
from ...table.values import SECONDS_PER_DAY
from .cells import NEIGHBOURS, Cells
from .echoes import most_telling
from .measure import Measure
from .stencils import Stencils, known_mean, known_median

CLOCK_CYCLES = (SECONDS_PER_DAY, 7 * SECONDS_PER_DAY, 365.2425 * SECONDS_PER_DAY)
COUNTED_CYCLES = (4, 7, 12, 24, 48, 52, 96, 168, 365)  # in steps, where periods are plain numbers
SECONDS_PER_MINUTE = 60
REPEATS = 4  # of a cycle, on each side
# Of the periodogram that finds any other cycle. Padding places a peak more finely.
FEWEST_SLOTS, MAX_SLOTS, PADDING, FEWEST_REPEATS, PEAK_HEIGHT = 40, 20_000, 8, 4, 15
MAX_CYCLES = 3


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


def choose_cycles(cells: Cells, stencils: Stencils, measure: Measure) -> list[float]:
    assert cells.place is not None and cells.series is not None
    step, duration = cells.series.step, np.ptp(cells.place.times)
    counted = [step * count for count in COUNTED_CYCLES] if step < SECONDS_PER_MINUTE else []
    cycles = [*CLOCK_CYCLES, *counted]
    if (found := _clearest_cycle(cells, measure)) and not np.isclose(found, cycles, rtol=0.02).any():
        cycles.append(found)
    candidates = {
        cycle: cycle_echoes(cells, stencils, measure, cycle) for cycle in cycles if 2.5 * step < cycle < duration
    }
    return most_telling(candidates, stencils.misses(cells, measure), MAX_CYCLES)


def _clearest_cycle(cells: Cells, measure: Measure) -> float | None:
    """The highest peak of the longest entity's periodogram, relative to the frequencies around it."""
    assert cells.place is not None and cells.series is not None
    track = cells.place.track(cells.target, measure)
    own = track.entities == np.bincount(track.entities).argmax()
    slots = np.rint((track.times[own] - track.times[own][0]) / cells.series.step)
    slots, levels = slots[slots < MAX_SLOTS].astype(np.int64), track.values[own][slots < MAX_SLOTS]
    if len(slots) < FEWEST_SLOTS or slots[-1] < FEWEST_SLOTS:
        return None
    rest = np.bincount(slots, levels - np.polyval(np.polyfit(slots, levels, 1), slots))
    powers = np.abs(np.fft.rfft(rest * np.hanning(len(rest)), PADDING * len(rest))) ** 2
    around = np.lib.stride_tricks.sliding_window_view(np.pad(powers[::PADDING], 8, "reflect"), 17)
    floors = np.median(around, axis=1).repeat(PADDING)[: len(powers)]
    is_peak = (powers > PEAK_HEIGHT * floors) & (np.arange(len(powers)) >= FEWEST_REPEATS * PADDING)
    return PADDING * len(rest) / int((powers * is_peak).argmax()) * cells.series.step if is_peak.any() else None
