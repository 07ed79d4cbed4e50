"""The methods that `ttita_evaluate` sets beside the model. Most are its own predictors, each left on its own."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace as replace_fields

from ..imputer.filling import Part, Request, fill
from ..predictors import predictor_class
from ..predictors.base import Task
from ..rules import Rules
from ..steps import Steps
from ..store.schema import Blend, Model
from ..table.column import Column
from ..table.table import Table
from ..table.values import TEXT, as_text
from ..table.words import words

# The predictors that serve as baselines, under the names that the field knows them by.
METHODS = {"constant": "mean", "linear": "linear", "neighbours": "knn", "trees": "gradient_boosting"}
MAX_DONORS = 30_000
READ_CHARACTERS = 1_000


def predictor_fills(
    model: Model, task: Task, table: pa.Table, request: Request
) -> Steps[dict[str, dict[str, pa.Array]]]:
    """By target and method, the fills of the whole table. `task` is the one that the model was trained on."""
    task = replace(task, options=replace_fields(task.options, effort="normal"))
    fills: dict[str, dict[str, pa.Array]] = {target: {} for target in task.targets}
    for name, method in METHODS.items():
        if not (targets := [target for target in task.targets if predictor_class(name).suits(task, target)]):
            continue
        own_task = replace(task, targets=targets)
        fitted = yield from predictor_class(name).fit(own_task)
        predictors = {"constant": model.predictors["constant"], name: (yield from fitted.finish(own_task))}
        alone = {t: replace_fields(each, blend=Blend({name: 1.0}, name)) for t, each in model.targets.items()}
        rival = replace_fields(model, predictors=predictors, targets=alone, rules=Rules())
        for target, filled in (yield from fill([Part(rival, targets)], table, request)).items():
            is_mode = name == "constant" and not task.columns[target].is_numeric
            fills[target]["mode" if is_mode else method] = filled.value
    return fills


def reference_fills(
    table: Table, columns: Mapping[str, Column], target: str, rows: np.ndarray
) -> Iterator[tuple[str, pa.Array]]:
    """Two methods that are worth comparing with, but that no blend would gain from."""
    column = columns[target]
    if column.grid is not None and column.scale is not None:
        median = np.nanmedian(column.grid.measure(table[target]) / column.scale.unit) * column.scale.unit
        yield "median", column.grid.values(np.full(len(rows), median), table[target].type, rounded=False)
    elif column.kind == "text" and len(columns) > 1:
        donors = np.flatnonzero(table.is_known(target))[:MAX_DONORS]
        yield "nearest", nearest_texts([table[name] for name in columns if name != target], table[target], rows, donors)


def nearest_texts(inputs: list[pa.Array], texts: pa.Array, rows: np.ndarray, donors: np.ndarray) -> pa.Array:
    """For each row the text of the donor whose other cells have the most similar words, by TF-IDF."""
    import sklearn
    from scipy import sparse
    from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
    from sklearn.neighbors import NearestNeighbors

    hashing, parts = HashingVectorizer(analyzer=words, n_features=2**18, alternate_sign=False, norm=None), []
    for array in inputs:
        starts = pc.utf8_slice_codeunits(as_text(array.take(np.r_[rows, donors])), 0, READ_CHARACTERS)
        parts.append(TfidfTransformer().fit_transform(hashing.transform(starts.fill_null("").to_pylist())))
    points = sparse.hstack(parts, "csr")
    with sklearn.config_context(working_memory=128):
        search = NearestNeighbors(n_neighbors=1, algorithm="brute").fit(points[len(rows) :])
        return texts.take(donors[search.kneighbors(points[: len(rows)], return_distance=False)[:, 0]]).cast(TEXT)
