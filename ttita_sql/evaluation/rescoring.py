"""Scores a stored model on known cells of a table."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from ..imputer.describing import measured
from ..imputer.reading import bind_columns, known_table
from ..imputer.rehearsing import Rehearsal, rehearse
from ..imputer.sampling import Sample, shared_gaps
from ..imputer.scoring import Scored, score_rehearsals
from ..options import FillOptions, TrainOptions
from ..predictors.base import Split, Task
from ..steps import Steps
from ..store.schema import Model
from ..table.table import Table


def rehearse_on(
    model: Model, truth: Table, targets: Sequence[str], held_out: np.ndarray, gaps: Mapping[str, np.ndarray]
) -> list[Rehearsal]:
    """`gaps` are those of the whole source, whose patterns the hidden cells take on."""
    table, shared = measured(truth, model.columns), shared_gaps(gaps, list(targets))
    task = Task(table, model.columns, list(targets), Split([], held_out), TrainOptions(), model.series, shared)
    return rehearse(task, held_out)


def score_rows(
    model: Model, table: pa.Table, targets: Sequence[str], among: np.ndarray, device: str, may_download: bool
) -> Steps[dict[str, Scored]]:
    """Hides the targets' known cells in the rows `among` the mask, and scores their fills.

    In a series those rows are hidden all at once, so the mask should leave their neighbours out.
    """
    source = known_table(model.columns, bind_columns(model, table, targets))
    timeline = model.series.sort(measured(source, model.columns)) if model.series else None
    rows = timeline.order if timeline else np.arange(len(table))
    truth = Sample(rows, rows, timeline).of(source, model.series)
    rehearsals = rehearse_on(
        model, truth, targets, among[rows], {name: ~source.is_known(name) for name in source.columns}
    )
    return (
        yield from score_rehearsals(model, truth, rehearsals, FillOptions(device=device, rounded=False), may_download)
    )
