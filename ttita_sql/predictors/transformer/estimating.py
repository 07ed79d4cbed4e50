"""Answers a query with the network: distributions for numbers and labels, and written texts."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from ...steps import Progress, Steps
from ...table.hashing import hash_rows, hash_text, mix
from ...table.values import is_string
from ..base import Query
from ..confidence import apply_confidence
from ..estimates import Estimate, LabelEstimate, NumberEstimate, TextEstimate
from ..residuals import sharpened
from .building import shared_network
from .category import CategoryCodec
from .cells import Cells
from .devices import choose_device
from .number import NumberCodec
from .predicting import Prediction, predict_cells
from .predictor import Transformer
from .text.codec import TextCodec
from .text.sampling import DRAW
from .text.writing import Job, search_for, write_texts
from .tilting import design_matrix, tilt


def estimate_cells(transformer: Transformer, query: Query) -> Steps[dict[str, Estimate]]:
    layout, table = transformer.layout, query.table
    targets = {layout.columns[i].name: i for i in layout.targets() if len(query.rows.get(layout.columns[i].name, ()))}
    if not targets or query.fold not in (None, 0) or (layout.panel is not None and table.timeline is None):
        return {}
    # A panel's other rows are its entities' waves. Otherwise only the asked rows are encoded.
    kept = np.arange(len(table)) if layout.panel else np.unique(np.concatenate([query.rows[name] for name in targets]))
    values = {column.name: table[column.name].take(kept) for column in layout.columns}
    cells = Cells(layout, values, choose_device(query.device), table.timeline if layout.panel else None)
    rows = {index: np.searchsorted(kept, query.rows[name]) for name, index in targets.items()}
    texts = [index for index in layout.targets("text") if index in rows]
    estimates = yield from _predict(
        transformer, cells, {index: own for index, own in rows.items() if index not in texts}
    )
    for index in texts:
        draw_keys = None if query.draw_keys is None else query.draw_keys[kept]
        estimates[layout.columns[index].name] = yield from _write(
            transformer, cells, index, rows[index], query, draw_keys
        )
    return estimates


def _visible(transformer: Transformer, cells: Cells, rows: np.ndarray) -> np.ndarray:
    visible = cells.known[rows]
    if not transformer.joint:
        visible[:, cells.layout.targets()] = False
    return visible


def _predict(transformer: Transformer, cells: Cells, wanted: Mapping[int, np.ndarray]) -> Steps[dict[str, Estimate]]:
    """One pass over a row answers all its numbers and labels."""
    asked = np.zeros(cells.known.shape, bool)
    for index, own in wanted.items():
        asked[own, index] = True
    rows, done, total = np.flatnonzero(asked.any(1)), 0, asked.sum()
    found: dict[int, list[Prediction]] = {index: [] for index in wanted}
    network = shared_network(transformer, cells.device)
    for predictions in predict_cells(network, cells, rows, _visible(transformer, cells, rows), asked[rows]):
        for prediction in predictions:
            found[prediction.column].append(prediction)
            done += len(prediction.places)
        yield Progress("Imputing", done / total)
    return {cells.layout.columns[i].name: _estimate(transformer, cells, wanted[i], parts) for i, parts in found.items()}


def _estimate(transformer: Transformer, cells: Cells, rows: np.ndarray, parts: list[Prediction]) -> Estimate:
    column = cells.layout.columns[parts[0].column]
    places, *arrays = map(np.concatenate, zip(*(part[1:] for part in parts), strict=True))
    predicted, means, vectors = (array[np.argsort(places)] for array in arrays)
    codec = column.codec
    assert isinstance(codec, NumberCodec | CategoryCodec)

    def probabilities(key: np.ndarray | None) -> np.ndarray:
        fitted = sharpened(predicted, transformer.sharpness[column.name])
        if key is None or column.name not in transformer.posteriors:
            return fitted
        design = design_matrix(cells, rows, _visible(transformer, cells, rows), vectors)
        return tilt(fitted, transformer.posteriors[column.name].shifts(design, key), codec)

    if isinstance(codec, NumberCodec):
        return NumberEstimate(codec.restore(means), lambda key: codec.histogram(probabilities(key)))
    return LabelEstimate(probabilities(None), probabilities)


def _write(
    transformer: Transformer, cells: Cells, index: int, rows: np.ndarray, query: Query, draw_keys: np.ndarray | None
) -> Steps[TextEstimate]:
    column = cells.layout.columns[index]
    assert isinstance(column.codec, TextCodec)
    inputs = [array.take(rows) for array in cells.values.values()]
    if draw_keys is None:
        keys, search = (
            mix(hash_rows(inputs, len(rows)), query.seed),
            search_for(query.effort, column.codec, transformer.architecture),
        )
    else:
        keys, search = draw_keys[rows], DRAW
    firsts, copies = (np.arange(len(rows)),) * 2 if cells.layout.panel else _distinct_rows(keys, inputs)
    written, network = rows[firsts], shared_network(transformer, cells.device)
    visible, noise = _visible(transformer, cells, written), mix(keys[firsts], hash_text(column.name))
    texts, signals = yield from write_texts(network, cells, Job(index, written, visible, noise), search)
    among_candidates, greedy = transformer.text_confidence[column.name]
    overlaps = apply_confidence(greedy if search.candidates == 1 else among_candidates, signals)
    return TextEstimate(texts.take(copies), overlaps[copies])


def _distinct_rows(keys: np.ndarray, inputs: list[pa.Array]) -> tuple[np.ndarray, np.ndarray]:
    """One of each group of rows that must get the same text, and each row's place among those."""
    for array in inputs:
        if not is_string(array.type):  # the keys hash a number as a float, which can merge two long ids
            keys = mix(keys, array.dictionary_encode(null_encoding="encode").indices.to_numpy())
    _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, copies
