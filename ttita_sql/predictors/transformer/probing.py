"""Predicts known cells as if they were missing, for scoring and calibration."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ...imputer.model import Model
from ...steps import Progress, Steps
from ...table.hashing import mix, uniform
from .cells import Cells
from .predicting import predict_cells

CELLS_PER_ROW = 600  # to encode, over all the passes
MIN_PASSES = 10


class Probe(NamedTuple):
    """One column's predictions, in the order of its rows."""

    probabilities: np.ndarray  # [rows, classes]
    means: np.ndarray
    vectors: np.ndarray  # [rows, D]
    examples: np.ndarray  # [rows] places in `views`
    views: np.ndarray  # [examples, C] what the network saw, shared by all columns


def visible_without(model: Model, cells: Cells, rows: np.ndarray, column: int) -> np.ndarray:
    """The rows as they would look if they really lacked the column."""
    visible = cells.known[rows] & (uniform(mix(rows.astype(np.uint64), column))[:, None] >= cells.shared_gaps[column])
    visible[:, [column] if model.joint else model.layout.targets()] = False
    return visible


def probe(
    model: Model,
    cells: Cells,
    wanted: Mapping[int, np.ndarray],
    view: Callable[[Model, Cells, np.ndarray, int], np.ndarray] = visible_without,
) -> Steps[dict[int, Probe]]:
    """`wanted` has the rows of each number or category.

    A pass over a row for each target would take a time cubic in the width of the table. So in a wide one several
    targets share a pass. They are dealt anew for each row, lest a column always lose the one that explains it.
    """
    if not wanted:
        return {}
    columns = len(cells.layout.columns)
    passes = max(MIN_PASSES, CELLS_PER_ROW // columns)
    keys = [
        rows * passes
        + (slot if len(wanted) <= passes else (mix(mix(rows.astype(np.uint64)), slot) % passes).astype(int))
        for slot, rows in enumerate(wanted.values())
    ]
    examples = np.unique(np.concatenate(keys))
    places = {column: np.searchsorted(examples, own) for column, own in zip(wanted, keys, strict=True)}
    views, asked = np.zeros((2, len(examples), columns), bool)
    for column, rows in wanted.items():
        views[places[column]], asked[places[column], column] = view(model, cells, rows, column), True
    views &= ~asked
    parts: dict[int, list[tuple[np.ndarray, ...]]] = {column: [] for column in wanted}
    done, total = 0, asked.sum()
    for predictions in predict_cells(model.network(cells.device), cells, examples // passes, views, asked):
        for prediction in predictions:
            parts[prediction.column].append(prediction[1:])
            done += len(prediction.places)
        yield Progress("Scoring", done / total)
    probes = {}
    for column, own in places.items():
        found, *arrays = map(np.concatenate, zip(*parts.pop(column), strict=True))
        order = np.argsort(found)
        probabilities, means, vectors = (array[order[np.searchsorted(found[order], own)]] for array in arrays)
        probes[column] = Probe(probabilities, means, vectors, own, views)
    return probes
