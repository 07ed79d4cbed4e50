"""Predicts known cells as if they were missing, to calibrate the network."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ...steps import Progress, Steps
from ...table.hashing import mix, uniform
from ..passes import deal_passes
from .cells import Cells
from .network.model import Network
from .predicting import predict_cells


class Probe(NamedTuple):
    """One column's predictions, in the order of its rows."""

    probabilities: np.ndarray  # [rows, classes]
    means: np.ndarray
    vectors: np.ndarray  # [rows, D]
    examples: np.ndarray  # [rows] places in `views`
    views: np.ndarray  # [examples, C] what the network saw, shared by all columns


def visible_without(cells: Cells, joint: bool, rows: np.ndarray, column: int) -> np.ndarray:
    """The rows as they would look if they really lacked the column."""
    visible = cells.known[rows] & (uniform(mix(rows.astype(np.uint64), column))[:, None] >= cells.shared_gaps[column])
    visible[:, [column] if joint else cells.layout.targets()] = False
    return visible


def probe(
    network: Network,
    cells: Cells,
    wanted: Mapping[int, np.ndarray],
    view: Callable[[np.ndarray, int], np.ndarray],
) -> Steps[dict[int, Probe]]:
    """`wanted` has the rows of each number or category, and `view` gives the cells to show of a column's rows."""
    if not wanted:
        return {}
    columns = len(cells.layout.columns)
    keys, passes = deal_passes(list(wanted.values()), columns)
    examples = np.unique(np.concatenate(keys))
    places = {column: np.searchsorted(examples, own) for column, own in zip(wanted, keys, strict=True)}
    views, asked = np.zeros((2, len(examples), columns), bool)
    for column, rows in wanted.items():
        views[places[column]], asked[places[column], column] = view(rows, column), True
    views &= ~asked
    parts: dict[int, list[tuple[np.ndarray, ...]]] = {column: [] for column in wanted}
    done, total = 0, asked.sum()
    for predictions in predict_cells(network, cells, examples // passes, views, asked):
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
