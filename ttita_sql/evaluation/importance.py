"""`ttita_importance`: how much a stored model's score drops when it cannot see a column."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import find_name
from ..imputer.calibration import MAX_TEXT_TOKENS
from ..imputer.filling import Part, bind
from ..imputer.model import Model
from ..imputer.sampling import draw_sample
from ..imputer.selection import select_columns
from ..options import TrainOptions
from ..predictors.transformer.cells import Cells
from ..predictors.transformer.devices import choose_device
from ..predictors.transformer.probing import probe, visible_without
from ..predictors.transformer.recipe import choose_recipe
from ..predictors.transformer.text.codec import TextCodec
from ..predictors.transformer.text.decoding import GREEDY
from ..predictors.transformer.text.writing import write_texts
from ..steps import Steps, part_of
from ..table.metrics import LOWER_IS_BETTER, main_score

MAX_ROWS = 1_000


def column_importance(
    part: Part, table: pa.Table, sql_types: Mapping[str, str], columns: list[str], options: TrainOptions
) -> Steps[list[dict[str, Any]]]:
    """`columns` and `options` are the training's. On the same table they give the rows that it held out."""
    model, layout = part.model.as_scored(), part.model.layout
    needed = [column.name for column in layout.columns]
    columns = [name for name in columns if name in needed or find_name(name, table.column_names)]
    table = pa.table({name: bind(table, name) for name in columns})
    sql_types = {name: sql_types[find_name(name, sql_types) or name] for name in columns}
    kinds = {name: kind for name, kind in options.kinds.items() if find_name(name, columns)}
    codes = {column.name: column.missing_values for column in layout.columns}
    targets = {layout.columns[i].name: layout.columns[i].kind for i in layout.targets()}
    options = replace(
        options,
        target=options.target or list(targets),
        features=None,
        exclude=None,
        kinds=kinds | targets,
        missing_values=codes,
    )
    selection = select_columns(table, sql_types, options)
    sample = draw_sample(selection, options.seed, choose_recipe(options, "text" in targets.values()).max_rows)
    # A panel needs each entity's other rows. Otherwise only the held-out ones are encoded.
    kept = np.ones(len(sample.rows), bool) if layout.panel else sample.held_out
    known = {
        name: (selection.profiles[name].known if name in selection.profiles else bind(table, name)).take(
            sample.rows[kept]
        )
        for name in columns
    }
    cells = Cells(layout, known, choose_device(options.device), sample.timeline)
    results = []
    for done, name in enumerate(part.targets):
        target = layout.index(name)
        rows = np.flatnonzero(sample.held_out[kept] & cells.known[:, target])
        limit = (
            int(MAX_TEXT_TOKENS / (4 + codec.mean_tokens))
            if isinstance(codec := layout.columns[target].codec, TextCodec)
            else MAX_ROWS
        )
        rows = rows[:: max(1, len(rows) // limit)]
        inputs = [i for i, column in enumerate(layout.columns) if i != target and (model.joint or not column.target)]
        if layout.panel:  # the target's own other waves count as an input, and time cannot be taken away
            inputs = [i for i in sorted([*inputs, target]) if layout.columns[i].name != layout.panel.period]
        scores: list[float] = []
        for place, blind in enumerate([None, *inputs]):
            share = (done + place / (1 + len(inputs))) / len(part.targets)
            scores.append(
                (yield from part_of(_score(model, cells, target, rows, blind, known[name]), "Scoring", share, share))
            )
        for score, i in sorted(zip(scores[1:], inputs, strict=True)):
            results.append({"target": name, "column_name": layout.columns[i].name, "importance": scores[0] - score})
    return results


def _score(
    model: Model, cells: Cells, target: int, rows: np.ndarray, blind: int | None, known: pa.Array
) -> Steps[float]:
    """The target's score, with higher better, when column `blind` is missing in every row."""
    column, network, truth = model.layout.columns[target], model.network(cells.device), known.take(rows)
    if model.calibrations[column.name].trivial:
        return 0.0
    if blind is not None:
        cells = cells.without(blind)
    if isinstance(column.codec, TextCodec):
        visible = visible_without(model, cells, rows, target)
        fills, _ = yield from write_texts(network, cells, target, rows, visible, np.zeros(len(rows), np.uint64), GREEDY)
    else:
        found = (yield from probe(model, cells, {target: rows}))[target]
        fills = column.codec.to_arrow(column.codec.best(found.probabilities, found.means), truth.type)
    metric, score = main_score(column.codec.head, fills, truth)
    return -score.value if metric in LOWER_IS_BETTER else score.value
