"""Scores of fills against the truth, for each kind."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .values import SECONDS_PER_DAY, as_labels, as_numbers, as_text
from .words import words

SCORED_CHARACTERS = 20_000  # of a text, which is several times the longest fill
LOWER_IS_BETTER = ("rmse", "mae", "garbled")


class Score(NamedTuple):
    value: float
    std_error: float | None = None
    cells: np.ndarray | None = None  # per cell, higher is better, for paired comparisons


def mean_score(values: np.ndarray) -> Score:
    return Score(float(values.mean()), float(values.std() / np.sqrt(max(1, len(values) - 1))), values)


def text_scores(fills: pa.Array, truth: pa.Array) -> dict[str, Score]:
    starts = (pc.utf8_slice_codeunits(as_text(array), 0, SCORED_CHARACTERS).fill_null("") for array in (fills, truth))
    written, true = ([words(text) for text in array.to_pylist()] for array in starts)
    shared = np.array([(Counter(a) & Counter(b)).total() for a, b in zip(written, true, strict=True)])
    written_count, true_count = (np.array([max(1, len(text)) for text in texts]) for texts in (written, true))
    brevity = np.exp(np.minimum(0, 1 - true_count / written_count))
    return {
        "rouge1": mean_score(2 * shared / (written_count + true_count)),
        "bleu1": mean_score(brevity * shared / written_count),
        "distinct": Score(len(set(map(tuple, written))) / len(written)),
    }


def number_scores(fills: pa.Array, truth: pa.Array) -> dict[str, Score]:
    """Errors of dates and timestamps are in days, and of times of day in seconds."""
    halves = np.abs(as_numbers(fills) / 2 - as_numbers(truth) / 2)  # halved and scaled, so that 1e308 stays finite
    largest = float(halves.max()) or 1.0
    in_days = pa.types.is_timestamp(truth.type) or pa.types.is_date(truth.type)
    unit = 2 * largest / (SECONDS_PER_DAY if in_days else 1)
    squares, sizes = mean_score((halves / largest) ** 2), mean_score(halves / largest)
    root = squares.value**0.5
    return {
        "rmse": Score(
            unit * root,
            unit * (squares.std_error or 0) / (2 * root or 1),
            -((halves / largest) ** 2) * min(unit, 1e100) ** 2,
        ),
        "mae": Score(unit * sizes.value, unit * (sizes.std_error or 0)),
    }


def category_scores(fills: pa.Array, truth: pa.Array) -> dict[str, Score]:
    labels = (
        pa.concat_arrays([as_labels(fills), as_labels(truth)])
        .dictionary_encode(null_encoding="encode")
        .indices.to_numpy()
    )
    filled, true = labels.reshape(2, -1)
    hits = np.bincount(true[filled == true], minlength=labels.max() + 1)
    return {
        "accuracy": mean_score((filled == true).astype(float)),
        "macro_f1": Score(float(np.mean(2 * hits / np.bincount(labels)))),
    }


SCORERS = {"text": text_scores, "number": number_scores, "category": category_scores}
MAIN_METRICS = {"text": "rouge1", "number": "rmse", "category": "accuracy"}


def main_score(answer: str, fills: pa.Array, truth: pa.Array) -> tuple[str, Score]:
    metric = MAIN_METRICS[answer]
    return metric, SCORERS[answer](fills, truth)[metric]
