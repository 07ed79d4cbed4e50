"""`ttita_importance`: how much a stored model's score drops when it cannot see a column."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from ..errors import find_name
from ..imputer.describing import measured
from ..imputer.filling import Part
from ..imputer.reading import bind, bind_columns, known_table
from ..imputer.sampling import draw_sample, shuffle_keys, split_rows
from ..imputer.scoring import Scored, score_rehearsals
from ..imputer.selection import select_columns
from ..imputer.settings import Settings
from ..options import FillOptions, TrainOptions
from ..steps import Steps, part_of
from ..store.schema import Model
from ..table.metrics import LOWER_IS_BETTER
from .rescoring import rehearse_on

MAX_ROWS = 1_000


def column_importance(
    part: Part,
    table: pa.Table,
    sql_types: Mapping[str, str],
    columns: list[str],
    options: TrainOptions,
    may_download: bool,
) -> Steps[list[dict[str, Any]]]:
    """`columns` and `options` are the training's. On the same table they give the rows that it held out."""
    model = part.model
    source = known_table(model.columns, bind_columns(model, table, part.targets))
    readable, targets = measured(source, model.columns), list(model.targets)
    writes_text = any(model.columns[name].kind == "text" for name in targets)
    keys = _training_keys(model, table, sql_types, columns, options)
    sample = draw_sample(readable, targets, model.series, keys, Settings.of(options, writes_text).max_rows)
    held_out = ~split_rows(
        sample.of(readable, model.series), targets, sample.keys, model.held_out, model.folds
    ).training(0)
    truth = sample.of(source, model.series)
    rules = model.rules.relearned(truth.hiding(dict.fromkeys(targets, held_out)))
    model = replace(model.as_scored(), rules=rules)
    if model.series is None:  # a series keeps its runs of held-out rows whole
        held_out &= held_out.cumsum() <= MAX_ROWS
    gaps = {name: ~source.is_known(name) for name in source.columns}
    rehearsals = rehearse_on(model, truth, part.targets, held_out, gaps)

    filling = FillOptions(effort="fast", device=options.device, rounded=False)
    inputs = [name for name in model.columns if model.series is None or name not in model.series.names]
    scores: dict[str | None, dict[str, Scored]] = {}
    for done, blanked in enumerate([None, *inputs]):
        share = done / (1 + len(inputs))
        scores[blanked] = yield from part_of(
            score_rehearsals(model, truth, rehearsals, filling, may_download, blanked), "Scoring", share, share
        )
    results = []
    for target, whole in scores[None].items():
        # In a series the target's own other rows count as an input.
        own = [name for name in inputs if (model.series if name == target else model.joint or name not in targets)]
        drops = {name: _merit(whole) - _merit(scores[name].get(target)) for name in own}
        for name in sorted(drops, key=drops.__getitem__, reverse=True):
            results.append({"target": target, "column_name": name, "importance": drops[name]})
    return results


def _merit(scored: Scored | None) -> float:
    """Higher is better. A key of which nothing was filled scores 0."""
    return 0 if scored is None else -scored.score.value if scored.metric in LOWER_IS_BETTER else scored.score.value


def _training_keys(
    model: Model, table: pa.Table, sql_types: Mapping[str, str], columns: list[str], options: TrainOptions
) -> np.ndarray:
    """Each row's random key in the training, which also hung on columns that the model does not read."""
    columns = [name for name in columns if name in model.columns or find_name(name, table.column_names)]
    table = pa.table({name: bind(table, name) for name in columns})
    sql_types = {name: sql_types[find_name(name, sql_types) or name] for name in columns}
    kinds = {name: kind for name, kind in options.kinds.items() if find_name(name, columns)}
    targets = {name: model.columns[name].kind for name in model.targets}
    codes = {name: column.missing_values for name, column in model.columns.items()}
    options = replace(
        options, target=list(targets), features=None, exclude=None, kinds=kinds | targets, missing_values=codes
    )
    return shuffle_keys(select_columns(table, sql_types, options), options.seed)[0]
