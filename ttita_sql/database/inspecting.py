"""`ttita_missing`, `ttita_evaluate` and `ttita_importance`: they read a source and store nothing."""

from ..imputer.selection import describe_missing
from ..options import FillOptions, TrainOptions
from ..steps import Steps, on_compute_thread
from .history import History
from .jobs import Rows, Source
from .sessions import Call


def missing(call: Call, source: Source) -> Steps[Rows]:
    yield from ()
    rows = describe_missing(source.table(), source.sql_types, TrainOptions.parse(call.options()))
    # Kinds and notes come from the sample that a training would see. The counts are of every row.
    counts = [source.missing[str(row["column_name"])] for row in rows]
    return [
        row | {"missing": count, "missing_share": count / max(1, source.rows)}
        for row, count in zip(rows, counts, strict=True)
    ]


def evaluate(call: Call, source: Source) -> Steps[Rows]:
    from ..evaluation.comparison import compare_methods

    options = TrainOptions.parse(call.options())
    comparing = compare_methods(source.table(), source.sql_types, options, call.may_download())
    return (yield from on_compute_thread(comparing))


def importance(call: Call, source: Source) -> Steps[Rows]:
    from ..evaluation.importance import column_importance
    from ..imputer.filling import Part

    history = History.find(call)
    asked, table, rows = FillOptions.parse(call.options()), source.table(), []
    for version, targets in history.resolve(asked.version, asked.target):
        options = TrainOptions.parse(version.summary["options"] | {"device": asked.device})
        part = Part(history.registry.load(version.id), targets)
        rows += yield from on_compute_thread(
            column_importance(part, table, source.sql_types, version.summary["columns"], options, call.may_download())
        )
    return rows
