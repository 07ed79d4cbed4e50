"""Scores a model on known cells, which take the same road as real gaps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..options import FillOptions
from ..steps import Steps
from ..store.schema import Model
from ..table.column import Column
from ..table.metrics import Score, main_score
from ..table.table import Table
from ..table.values import TEXT, as_labels, to_mask
from .filler import Filler
from .rehearsing import Rehearsal


class Scored(NamedTuple):
    metric: str
    score: Score
    derived_share: float  # of the cells, that rules filled


def score_rehearsals(
    model: Model,
    table: Table,
    rehearsals: Sequence[Rehearsal],
    options: FillOptions,
    may_download: bool,
    blanked: str | None = None,
) -> Steps[dict[str, Scored]]:
    """`table` holds the truth. The column `blanked` is missing in every row."""
    scores = {}
    for rehearsal in rehearsals:
        staged = rehearsal.stage(table)
        staged = staged.hiding({blanked: np.ones(len(staged), bool)}) if blanked else staged
        asked = {target: np.isin(np.arange(len(staged)), rows) for target, rows in rehearsal.rows.items()}
        stepping_stones = {
            name: ~staged.is_known(name) for name in model.rules.columns if name in model.targets and name != blanked
        }
        fills = yield from Filler(
            model, staged, asked, options, stepping_stones=stepping_stones, may_download=may_download
        ).run()
        for target, rows in rehearsal.rows.items():
            filled, truth = fills[target].take(rows), table[target].take(rehearsal.originals(target))
            if (scored := _score(model, target, filled.value, truth)) is not None:
                is_derived = np.isin(filled.method.to_numpy(zero_copy_only=False), ["lookup", "formula"])
                scores[target] = Scored(*scored, float(is_derived.mean()))
    return scores


def _score(model: Model, target: str, fills: pa.Array, truth: pa.Array) -> tuple[str, Score] | None:
    """A key is scored where it was filled, since leaving it NULL is no error."""
    column = model.columns[target]
    if column.kind == "key":
        is_filled = pa.array(to_mask(fills.is_valid()))
        fills, truth = fills.filter(is_filled), truth.filter(is_filled)
    return main_score(column.answer, *comparable(column, fills, truth)) if len(fills) else None


def comparable(column: Column, fills: pa.Array, truth: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Two spellings of one label count as equal."""
    if column.kind != "category" or column.labels is None:
        return fills, truth
    labels = column.labels
    first, second = (pc.coalesce(labels.decode(labels.encode(each), TEXT), as_labels(each)) for each in (fills, truth))
    return first, second
