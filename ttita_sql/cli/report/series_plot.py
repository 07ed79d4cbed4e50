"""The coordinates of a series with its gaps and fills, which the page draws as SVG."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...table.series import Series
from ...table.table import Table
from ...table.values import as_numbers, as_text, plain
from .targets import Fills

MAX_POINTS = 150
LABEL_LENGTH = 16  # a timestamp to the minute
X_TICKS, Y_TICKS = 5, 4


@dataclass
class Plot:
    caption: str
    points: list[tuple[float, float, bool]]  # x, y, and whether it is a fill
    known_line: str  # SVG paths
    filled_line: str
    intervals: list[tuple[float, float, float]]
    gaps: list[tuple[float, float]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    width = 1100
    height = 220
    left = 84  # the room for the values' labels
    bottom = 198


def plot_series(fills: Fills, source: pa.Table, series: Series) -> Plot | None:
    if fills.kind != "number" or not len(fills.rows):
        return None
    index = Table({name: plain(source[name]) for name in series.names})
    periods = [name for name in series.names if name != series.entity]
    times, known = series.times(index), as_numbers(fills.known)
    is_fill = np.array(fills.details["imputed"])
    values = np.where(is_fill, as_numbers(fills.filled), known)
    usable = np.isfinite(times) & np.isfinite(values)
    caption = f"By {' and '.join(periods)}"
    if series.entity:
        entities = as_text(index[series.entity]).fill_null("NULL")
        codes = np.array(pc.dictionary_encode(entities).indices)
        chosen = _most_telling(np.bincount(codes, usable & is_fill), np.bincount(codes, usable & ~is_fill))
        usable &= codes == chosen
        caption += f", where {series.entity} is {entities[int(np.argmax(codes == chosen))].as_py()}"
    rows = np.flatnonzero(usable)
    rows = rows[np.argsort(times[rows], kind="stable")]
    rows = rows[_stretch(is_fill[rows])]
    if len(rows) < 3 or not np.ptp(times[rows]):
        return None
    low, high = (as_numbers(fills.details[end].take(rows)) for end in ("low", "high"))
    parts = (as_text(index[name].take(rows)).to_pylist() for name in periods)
    labels = [" ".join(label)[:LABEL_LENGTH] for label in zip(*parts, strict=True)]
    return _draw(caption, times[rows], labels, values[rows], is_fill[rows], low, high)


def _most_telling(fill_counts: np.ndarray, known_counts: np.ndarray) -> int:
    """The place with the most fills, as long as twice as many known values stand around them."""
    return int(np.argmax(np.minimum(fill_counts, known_counts / 2)))


def _stretch(is_fill: np.ndarray) -> slice:
    if len(is_fill) <= MAX_POINTS:
        return slice(None)
    fill_counts = np.convolve(is_fill, np.ones(MAX_POINTS), "valid")
    start = _most_telling(fill_counts, MAX_POINTS - fill_counts)
    # Centre the fills that it holds, so that no gap is seen from one side only.
    inside = start + np.flatnonzero(is_fill[start : start + MAX_POINTS])
    if len(inside):
        start = int(np.clip((inside[0] + inside[-1] - MAX_POINTS) // 2, 0, len(is_fill) - MAX_POINTS))
    return slice(start, start + MAX_POINTS)


def _draw(
    caption: str,
    times: np.ndarray,
    labels: list[str],
    values: np.ndarray,
    is_fill: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> Plot:
    extent = np.concatenate([values, low, high])
    ticks = _round_ticks(extent[np.isfinite(extent)].min(), extent[np.isfinite(extent)].max())

    def height_of(numbers: np.ndarray) -> list[float]:
        return np.interp(numbers, (ticks[0], ticks[-1]), (Plot.bottom - 4, 8)).round(1).tolist()

    x = np.interp(times, (times[0], times[-1]), (Plot.left + 6, Plot.width - 6)).round(1).tolist()
    y = height_of(values)
    segments = [(f"M{x[i]} {y[i]}L{x[i + 1]} {y[i + 1]}", is_fill[i] or is_fill[i + 1]) for i in range(len(x) - 1)]
    borders = [Plot.left, *np.round(np.convolve(x, [0.5, 0.5], "valid"), 1).tolist(), Plot.width]
    changes = np.flatnonzero(np.diff(is_fill, prepend=False, append=False))  # where each gap starts, and ends
    labelled = np.unique(np.searchsorted(times, np.linspace(times[0], times[-1], X_TICKS)).clip(max=len(x) - 1))
    return Plot(
        caption,
        points=list(zip(x, y, is_fill.tolist(), strict=True)),
        known_line="".join(path for path, touches_fill in segments if not touches_fill),
        filled_line="".join(path for path, touches_fill in segments if touches_fill),
        intervals=[each for each in zip(x, height_of(low), height_of(high), strict=True) if np.isfinite(each).all()],
        gaps=[(borders[start], borders[end]) for start, end in changes.reshape(-1, 2)],
        x_ticks=[(x[i], labels[i]) for i in labelled],
        y_ticks=list(zip(height_of(ticks), (f"{tick:,.10g}" for tick in ticks), strict=True)),
    )


def _round_ticks(low: float, high: float) -> np.ndarray:
    """Multiples of 1, 2 or 5 times a power of ten that enclose both values."""
    least_step = (high - low or abs(low) or 1) / Y_TICKS
    power = 10 ** np.floor(np.log10(least_step))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least_step)
    first = np.floor(low / step)
    return step * np.arange(first, max(np.ceil(high / step), first + 1) + 1)
