"""The survey paper's baselines, and linear interpolation. Where one has nothing to go on, it gives the mean or mode."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from sklearn.metrics.pairwise import nan_euclidean_distances

from ..table.column import Column
from ..table.series import Timeline, spans

MAX_PERIODS = 5_000  # beyond this, neighbouring periods count as one
DONOR_CELLS = 4_000_000
MAX_DONORS = 50_000
COMPARED_LABELS = 12
NEIGHBOURS = 9


def vote(labels: np.ndarray) -> np.ndarray:
    """The commonest of each row's labels [rows, k]. A tie goes to the first, which is the nearest."""
    agreement = (labels[:, :, None] == labels[:, None]).sum(-1)
    return labels[np.arange(len(labels)), agreement.argmax(-1)]


def panel_fills(
    column: Column, known: pa.Array, timeline: Timeline, rows: np.ndarray, donors: np.ndarray | None = None
) -> Iterator[tuple[str, pa.Array]]:
    """`donors` are the entities that may lend their values, by default all."""
    ordered, is_number, unit = known.take(timeline.order), column.is_numeric, column.scale.unit if column.scale else 1
    if column.labels is not None:
        values = np.where((indexes := column.labels.encode(ordered)) >= 0, indexes, np.nan)
    else:
        assert column.grid is not None
        values = column.grid.measure(ordered) / unit
    present = ~np.isnan(values)
    values = values[present] if is_number else values[present].astype(np.int64)
    series = timeline.keep(present)
    places = np.argsort(timeline.order)[rows]
    entities, times = timeline.entities[places], timeline.times[places]
    owns = list(map(slice, *spans(series.entities, entities)))

    def typed(fills: list[float] | np.ndarray) -> pa.Array:
        numbers = np.nan_to_num(np.array(fills, float), nan=column.scale.mean if column.scale else 0)
        if column.labels is not None:
            return column.labels.decode(numbers, known.type)
        assert column.grid is not None
        return column.grid.values(numbers * unit, known.type, rounded=False)

    if is_number:
        yield "entity_mean", typed([values[span].mean() if span.stop > span.start else np.nan for span in owns])
        yield "entity_median", typed([np.median(values[span]) if span.stop > span.start else np.nan for span in owns])
        lines = [
            np.interp(t, series.times[s], values[s]) if s.stop > s.start else np.nan
            for t, s in zip(times, owns, strict=True)
        ]
        yield "interpolation", typed(lines)
    else:
        yield "entity_mode", typed([int(np.bincount(values[span], minlength=1).argmax()) for span in owns])
    donated = nearest_values(
        series, values, entities, times, np.unique(series.entities) if donors is None else donors, is_number
    )
    yield "hot_deck", typed(donated[:, 0])
    found = ~np.isnan(donated)
    with np.errstate(invalid="ignore"):
        yield "knn9", typed(np.nansum(donated, 1) / found.sum(1) if is_number else vote(donated))


def nearest_values(
    series: Timeline, values: np.ndarray, entities: np.ndarray, times: np.ndarray, lenders: np.ndarray, is_number: bool
) -> np.ndarray:
    """What the nearest entities, compared over the waves that both have, showed at each time: [cells, NEIGHBOURS]."""
    periods = np.unique(series.times)
    periods = periods[:: -(-len(periods) // MAX_PERIODS)]

    def slot(moments: np.ndarray) -> np.ndarray:
        return (np.searchsorted(periods, moments, "right") - 1).clip(min=0)

    def grid(chosen: np.ndarray) -> np.ndarray:
        table, rows = np.full((len(chosen), len(periods)), np.nan), np.isin(series.entities, chosen)
        table[np.searchsorted(chosen, series.entities[rows]), slot(series.times[rows])] = values[rows]
        return table

    def points(table: np.ndarray) -> np.ndarray:
        if is_number:
            return table
        one_hot = table[..., None] == np.arange(min(COMPARED_LABELS, int(values.max()) + 1))
        return np.where(np.isnan(table)[..., None], np.float32("nan"), one_hot).reshape(len(table), -1)

    # Shuffled, so that ties among equally near donors do not all go to the first entities.
    random = np.random.default_rng(0)
    chosen = np.sort(random.permutation(lenders)[: min(MAX_DONORS, DONOR_CELLS // len(periods))])
    donors = grid(chosen)[random.permutation(len(chosen))]
    donor_points, donated = points(donors), np.full((len(entities), NEIGHBOURS), np.nan)
    for part in np.array_split(np.arange(len(entities)), -(-len(entities) // 128)):
        asking, which = np.unique(entities[part], return_inverse=True)
        distances = np.nan_to_num(nan_euclidean_distances(points(grid(asking)), donor_points), nan=1e30)[which]
        offered = donors[:, slot(times[part])].T  # [cells, donors]
        distances[np.isnan(offered)] = np.inf
        count = min(NEIGHBOURS, len(donors))
        nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
        nearest = np.take_along_axis(nearest, np.take_along_axis(distances, nearest, 1).argsort(1), 1)
        donated[part, :count] = np.take_along_axis(offered, nearest, 1)
    return donated
