"""Fills the gaps of a table with one or more trained models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import TtitaError, find_name, require_input
from ..options import FillOptions
from ..predictors.transformer.category import CategoryCodec
from ..predictors.transformer.cells import Cells
from ..predictors.transformer.devices import choose_device
from ..predictors.transformer.number import NumberCodec
from ..predictors.transformer.posterior import design_matrix, sample_weights, tilt
from ..predictors.transformer.predicting import Prediction, predict_cells
from ..predictors.transformer.recipe import EFFORTS
from ..predictors.transformer.text.codec import TextCodec
from ..predictors.transformer.text.decoding import DRAW
from ..predictors.transformer.text.writing import SIGNALS, choose_search, write_texts
from ..steps import Progress, Steps
from ..table.hashing import hash_rows, hash_text, mix, rank_among_equals, uniform
from ..table.kinds import is_readable
from ..table.privacy import keep_own_details
from ..table.series import sort_panel
from ..table.values import (
    TEXT,
    as_labels,
    gaps,
    is_number,
    is_string,
    is_time,
    learnable,
    plain,
    to_mask,
    without_blanks,
)
from .calibration import interval
from .model import Model, log_odds


class Part(NamedTuple):
    """A model, and those of its targets that it is to fill."""

    model: Model
    targets: Sequence[str]


class Filled(NamedTuple):
    """The fills of one column, with NULL in every row that got none."""

    value: pa.Array
    confidence: pa.Array
    low: pa.Array
    high: pa.Array


@dataclass(frozen=True)
class Request:
    options: FillOptions
    wanted: Mapping[str, np.ndarray] = field(default_factory=dict)  # by target, the rows that may be filled
    draw: int | None = None
    twins: np.ndarray | None = None  # tells identical rows apart within a draw


def fill(parts: Sequence[Part], table: pa.Table, request: Request) -> Steps[dict[str, Filled]]:
    filled: dict[str, Filled] = {}
    for part in parts:
        filled |= yield from Filler(part, table, request).run()
        if request.draw is not None:  # the next model draws given these cells, so that correlations survive
            for target in part.targets:
                name = find_name(target, table.column_names)
                merged = pc.coalesce(filled[target].value, plain(table[name]))
                table = table.set_column(table.column_names.index(name), name, merged)
    return filled


def bind(table: pa.Table, name: str) -> pa.Array:
    array = plain(table[require_input(name, table.column_names)])
    if array.null_count == len(array) and not is_readable(array.type):
        return pa.nulls(len(array), TEXT)
    if not is_readable(array.type):
        raise TtitaError(f"The model needs the column {name!r}, but cannot read its type here ({array.type}). Cast it.")
    return array


class Filler:
    """One model at work on the rows of one table that need it."""

    def __init__(self, part: Part, table: pa.Table, request: Request) -> None:
        self.model, self.request, self.options, self.table = part.model, request, request.options, table
        layout = self.layout = part.model.layout
        if not self.model.architecture.distributions and (self.options.needs_confidence or request.draw is not None):
            raise TtitaError("A model of preset 'paper' gives point fills only: no details, min_confidence or draws.")
        arrays = {column.name: bind(table, column.name) for column in layout.columns}
        self.targets = [layout.index(name) for name in part.targets]
        self.types = {name: array.type for name, array in arrays.items()}
        self.check_types(arrays)
        asked = np.zeros((len(table), len(layout.columns)), bool)
        for index in self.targets:
            asked[:, index] = self.fillable(arrays, index)
        timeline, self.rows = None, np.flatnonzero(asked.any(1))
        if panel := layout.panel:
            timeline = sort_panel((panel.entity, panel.period), bind(table, panel.entity), arrays[panel.period])
            timeline = timeline.keep(np.isin(timeline.entities, timeline.entities[asked[timeline.order].any(1)]))
            self.rows = timeline.order
        self.asked = asked[self.rows]
        self.known = {
            c.name: learnable(c.name, arrays[c.name].take(self.rows), c.missing_values) for c in layout.columns
        }
        self.cells = Cells(layout, self.known, choose_device(self.options.device), timeline)
        self.found: dict[int, list[tuple[np.ndarray, Filled]]] = {index: [] for index in self.targets}

    def check_types(self, arrays: dict[str, pa.Array]) -> None:
        for index, column in enumerate(self.layout.columns):
            array = arrays[column.name]
            fits = {
                "number": is_number(array.type) or is_string(array.type),
                "time": is_time(array.type),
                "text": is_string(array.type) or index not in self.targets,
            }.get(column.kind, True)
            if not fits and (index in self.targets or array.null_count < len(array)):
                raise TtitaError(
                    f"Column {column.name!r} was a {column.kind} in training, but has the type {array.type} here. Cast it."
                )

    def fillable(self, arrays: dict[str, pa.Array], index: int) -> np.ndarray:
        column = self.layout.columns[index]
        missing = gaps(column.name, arrays[column.name], column.missing_values) & self.request.wanted.get(
            column.name, True
        )
        for name, labels in self.model.inapplicable.get(column.name, {}).items():
            missing &= ~to_mask(pc.is_in(as_labels(arrays[name]), pa.array(labels, TEXT)))
        return np.asarray(missing)

    def noise_keys(self) -> np.ndarray:
        """A key for each row, from the seed and its cells. Draws add their number and tell identical rows apart."""
        if self.request.draw is None:
            return mix(hash_rows(self.known.values(), len(self.rows)), self.options.seed)
        # Every column, since `twins` numbers only the rows that are equal in all of them.
        cells = (bind(self.table, name).take(self.rows) for name in sorted(self.table.column_names, key=str.lower))
        twins = 0 if self.request.twins is None else self.request.twins[self.rows]
        return mix(mix(mix(hash_rows(cells, len(self.rows)), self.options.seed), twins), self.request.draw)

    def run(self) -> Steps[dict[str, Filled]]:
        texts = [index for index in self.targets if self.layout.columns[index].kind == "text"]
        others = [index for index in self.targets if index not in texts]
        keys = self.noise_keys() if texts or self.request.draw is not None else np.zeros(0, np.uint64)
        if self.request.draw is None:
            yield from self.fill_cells(np.flatnonzero(self.asked[:, others].any(1)), others, keys)
        else:
            for rows in self.rounds(others):
                for index in others:
                    yield from self.fill_cells(rows[self.asked[rows, index]], [index], keys)
        for index in texts:
            yield from self.fill_text(index, keys)
        return {self.layout.columns[index].name: self.gather(index) for index in self.targets}

    def rounds(self, columns: list[int]) -> list[np.ndarray]:
        """Rows to draw together. An entity's gaps are drawn one after another, each given those before."""
        rows = np.flatnonzero(self.asked[:, columns].any(1))
        if self.cells.timeline is None or not len(rows):
            return [rows]
        turns = rank_among_equals(self.cells.timeline.entities[rows])
        return np.split(rows[np.argsort(turns, kind="stable")], np.bincount(turns).cumsum()[:-1])

    def visible(self, rows: np.ndarray) -> np.ndarray:
        visible = self.cells.known[rows]
        if not self.model.joint:
            visible[:, self.layout.targets()] = False
        return visible

    def fill_cells(self, rows: np.ndarray, columns: list[int], keys: np.ndarray) -> Steps[None]:
        asked = self.asked[rows] & np.isin(np.arange(len(self.layout.columns)), columns)
        found: dict[int, list[np.ndarray]] = {index: [] for index in columns}
        done, total = 0, asked.sum()
        for predictions in predict_cells(
            self.model.network(self.cells.device), self.cells, rows, self.visible(rows), asked
        ):
            for prediction in predictions:
                found[prediction.column].append(self.estimate(prediction, rows[prediction.places], keys))
                done += len(prediction.places)
            yield Progress("Imputing", done / total)
        for index, parts in found.items():
            if not parts:
                continue
            column = self.layout.columns[index]
            assert isinstance(column.codec, NumberCodec | CategoryCodec)
            places, values, confidence, *bounds = np.concatenate(parts, axis=1)
            try:
                typed = [column.codec.to_arrow(each, self.types[column.name]) for each in (values, *bounds)]
            except pa.ArrowException as error:
                raise TtitaError(
                    f"The fills of column {column.name!r} do not fit its type here. Cast it: {error}"
                ) from None
            self.record(index, places.astype(np.int64), confidence, *typed)

    def estimate(self, prediction: Prediction, rows: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Rows, fills, confidences and, for the details of a number, the interval's ends: [3 or 5, rows]."""
        column, probabilities = self.layout.columns[prediction.column], prediction.probabilities
        codec, calibration = column.codec, self.model.calibrations[column.name]
        assert isinstance(codec, NumberCodec | CategoryCodec)
        if self.request.draw is not None or self.options.needs_confidence:
            probabilities = calibration.sharpened(probabilities)
        if self.request.draw is not None:
            salt = hash_text(column.name)
            draw_key = mix(mix(np.array([salt], np.uint64), self.options.seed), self.request.draw)
            weights = sample_weights(self.model.posteriors[str(prediction.column)], codec, draw_key)
            shift = design_matrix(self.cells, rows, self.visible(rows), prediction.vectors) @ weights
            values = codec.draw(tilt(probabilities, shift, codec), uniform(mix(keys[rows], salt)))
        elif calibration.trivial:
            values = np.full(len(rows), codec.trivial())
        else:
            values = codec.best(probabilities, prediction.means)
        if not self.options.needs_confidence:
            return np.stack([rows, values, np.ones(len(rows))])
        confidence = calibration.calibrated(log_odds(codec.confidence(probabilities, values))[:, None])
        bounds = (
            interval(codec, probabilities, values, calibration.interval_level) if isinstance(codec, NumberCodec) else ()
        )
        return np.stack([rows, values, confidence, *bounds])

    def fill_text(self, index: int, keys: np.ndarray) -> Steps[None]:
        column, rows = self.layout.columns[index], np.flatnonzero(self.asked[:, index])
        codec, calibration = column.codec, self.model.calibrations[column.name]
        assert isinstance(codec, TextCodec)
        if not len(rows):
            return
        candidates = EFFORTS[self.options.effort].candidates if self.model.architecture.distributions else 1
        search = choose_search(candidates, codec) if self.request.draw is None else DRAW
        if calibration.trivial and self.request.draw is None:
            texts, signals = pa.nulls(len(rows), TEXT), np.zeros((len(rows), SIGNALS))
        else:
            network, (distinct, twins) = self.model.network(self.cells.device), self.distinct(rows, keys)
            row_keys = mix(keys[distinct], hash_text(column.name))
            texts, signals = yield from write_texts(
                network, self.cells, index, distinct, self.visible(distinct), row_keys, search
            )
            texts = without_blanks(keep_own_details(texts, [array.take(distinct) for array in self.known.values()]))
            texts, signals = texts.take(twins), signals[twins]
        texts = texts.fill_null(codec.commonest) if codec.commonest else texts
        self.record(index, rows, calibration.calibrated(signals, search.candidates == 1), texts)

    def distinct(self, rows: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One of each group of rows that must get the same text, and each row's place among those."""
        if self.layout.panel:
            return rows, np.arange(len(rows))
        keys = keys[rows]
        for array in self.known.values():
            if not is_string(array.type):  # the keys hash a number as a float, which can merge two long ids
                keys = mix(keys, array.take(rows).dictionary_encode(null_encoding="encode").indices.to_numpy())
        _, firsts, twins = np.unique(keys, return_index=True, return_inverse=True)
        return rows[firsts], twins

    def record(self, index: int, rows: np.ndarray, confidence: np.ndarray, values: pa.Array, *bounds: pa.Array) -> None:
        low, high = bounds or (pa.nulls(len(values), values.type),) * 2
        kept = (confidence >= self.options.min_confidence) & to_mask(values.is_valid())
        filled = Filled(*(array.filter(pa.array(kept)) for array in (values, pa.array(confidence), low, high)))
        self.found[index].append((rows[kept], filled))
        if self.request.draw is not None:
            self.cells.write(index, rows[kept], filled.value)

    def gather(self, index: int) -> Filled:
        """One column's fills, back in the order of the table."""
        if not self.found[index]:
            nulls = pa.nulls(len(self.table), self.types[self.layout.columns[index].name])
            return Filled(nulls, pa.nulls(len(self.table), pa.float64()), nulls, nulls)
        row_lists, parts = zip(*self.found[index], strict=True)
        rows = self.rows[np.concatenate(row_lists)]
        places = np.full(len(self.table), -1)
        places[rows] = np.arange(len(rows))
        return Filled(
            *(pa.concat_arrays(arrays).take(pa.array(places, mask=places < 0)) for arrays in zip(*parts, strict=True))
        )
