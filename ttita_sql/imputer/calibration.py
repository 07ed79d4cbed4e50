"""Scores a trained network on held-out rows, and fits its confidence, its intervals and its fallback to them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..columns.category import CategoryCodec
from ..columns.cells import Cells
from ..columns.hashing import mix, uniform
from ..columns.number import NumberCodec
from ..columns.text import TextCodec
from ..columns.values import TEXT, as_numbers
from .metrics import main_score
from .model import Calibration, Model, log_odds
from .posterior import design_matrix, fit_posterior
from .predicting import choose_search, predict_cells, row_tokens, write_texts
from .recipe import EFFORTS
from .steps import Progress, Steps, part_of

MAX_CELLS = 24_000  # over all targets
MAX_TEXT_TOKENS = 12_000
MIN_POSTERIOR_ROWS = 1_000
POSTERIOR_TOKENS = 500_000
SHARPNESSES = np.array([0.8, 0.9, 1, 1.1, 1.25, 1.5, 2])
MAX_PROBABILITIES = 2**24
INTERVAL_LEVELS = np.array([0.86, 0.88, 0.9, 0.92, 0.94, 0.96, 0.98])


class TargetScore(NamedTuple):
    metric: str
    score: float
    baseline: str
    baseline_score: float


def fit_confidence(raw: np.ndarray, outcomes: np.ndarray) -> tuple[float, float]:
    """Logistic regression on the log-odds, drawn towards no change when there are few rows."""
    design, start = np.column_stack([log_odds(raw), np.ones(len(raw))]), np.array([1.0, 0.0])
    prior, weights = np.diag([8.0, 1.0]), start.copy()
    for _ in range(30):
        predicted = 1 / (1 + np.exp(-design @ weights))
        curvature = design.T @ (design * (predicted * (1 - predicted))[:, None]) + prior
        weights += np.linalg.solve(curvature, design.T @ (outcomes - predicted) - prior @ (weights - start)).clip(
            -0.5, 0.5
        )
    return float(weights[0]), float(weights[1])


def fit_sharpness(probabilities: np.ndarray, true_classes: np.ndarray) -> float:
    """A short training leaves some probability on impossible values, which draws would now and then pick."""
    true = np.log(probabilities[np.arange(len(true_classes)), true_classes].clip(min=1e-9)).sum()
    likelihoods = [power * true - np.log((probabilities ** float(power)).sum(-1)).sum() for power in SHARPNESSES]
    return float(SHARPNESSES[np.argmax(likelihoods - 20 * np.log(SHARPNESSES) ** 2)])


def interval(
    codec: NumberCodec, probabilities: np.ndarray, fills: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray]:
    low, high = (codec.draw(probabilities, np.full(len(fills), (1 + side * level) / 2)) for side in (-1, 1))
    return np.minimum(low, fills), np.maximum(high, fills)


def compare(
    head: str, fills: pa.Array, trivial: pa.Array, truth: pa.Array, may_fall_back: bool
) -> tuple[bool, TargetScore]:
    """Whether to give the trivial fill, and the scores that result."""
    (metric, ours), (_, theirs) = main_score(head, fills, truth), main_score(head, trivial, truth)
    assert ours.merits is not None and theirs.merits is not None
    gains = ours.merits - theirs.merits
    # A lead within the noise is as likely to be a loss on new rows. With no difference at all, the network stays:
    # the held-out rows may just lack the rare cases that it has learned.
    gains = gains / (np.abs(gains).max() or 1)
    falls_back = may_fall_back and bool(gains.mean() < 0.5 * gains.std() / np.sqrt(len(gains)))
    baseline = "mean" if head == "number" else "mode"
    return falls_back, TargetScore(metric, theirs.value if falls_back else ours.value, baseline, theirs.value)


def visible_without(model: Model, cells: Cells, rows: np.ndarray, column: int) -> np.ndarray:
    """The rows as they would look if they really lacked the column."""
    visible = cells.known[rows] & (uniform(mix(rows.astype(np.uint64), column))[:, None] >= cells.shared_gaps[column])
    visible[:, [column] if model.joint else model.layout.targets()] = False
    return visible


def calibrate(
    model: Model, cells: Cells, known: dict[str, pa.Array], held_out: np.ndarray, may_fall_back: bool
) -> Steps[dict[str, TargetScore]]:
    scores, targets = {}, model.layout.targets()
    shuffled = np.argsort(mix(np.arange(len(cells), dtype=np.uint64)))
    for done, index in enumerate(targets):
        column = model.layout.columns[index]
        present = shuffled[cells.known[shuffled, index]]
        rows, trained = present[held_out[present]], present[~held_out[present]]
        rows = (rows if len(rows) else trained)[: max(200, MAX_CELLS // len(targets))]
        calibrator = _calibrate_text if isinstance(column.codec, TextCodec) else _calibrate_cells
        steps = calibrator(model, cells, index, known[column.name], rows, trained, may_fall_back)
        span = (done / len(targets), (done + 1) / len(targets))
        model.calibrations[column.name], scores[column.name] = yield from part_of(steps, "Scoring", *span)
    return scores


def _calibrate_text(
    model: Model, cells: Cells, index: int, known: pa.Array, rows: np.ndarray, trained: np.ndarray, may_fall_back: bool
) -> Steps[tuple[Calibration, TargetScore]]:
    codec = model.layout.columns[index].codec
    assert isinstance(codec, TextCodec)
    rows = rows[: max(100, int(MAX_TEXT_TOKENS / (4 + codec.mean_tokens)))]
    truth, visible = known.take(rows), visible_without(model, cells, rows, index)
    mode = pa.repeat(pa.scalar(codec.commonest, TEXT), len(rows))
    outcomes = []
    for effort in (EFFORTS["normal"], EFFORTS["fast"]):
        search = choose_search(effort.candidates if model.architecture.distributions else 1, codec)
        outcomes.append(
            (
                yield from write_texts(
                    model.network(cells.device), cells, index, rows, visible, mix(rows.astype(np.uint64)), search
                )
            )
        )
    trivial, score = compare("text", outcomes[0][0], mode, truth, may_fall_back and bool(codec.commonest))
    pairs = []
    for texts, raw in outcomes:
        overlaps = main_score("text", mode if trivial else texts, truth)[1].merits
        assert overlaps is not None
        pairs.append((0.0, float(log_odds(overlaps.mean()))) if trivial else fit_confidence(raw, overlaps))
    return Calibration(trivial, pairs), score


def _calibrate_cells(
    model: Model, cells: Cells, index: int, known: pa.Array, rows: np.ndarray, trained: np.ndarray, may_fall_back: bool
) -> Steps[tuple[Calibration, TargetScore]]:
    codec = model.layout.columns[index].codec
    assert isinstance(codec, NumberCodec | CategoryCodec)
    affordable = max(MIN_POSTERIOR_ROWS, POSTERIOR_TOKENS // row_tokens(cells) // len(model.layout.targets()))
    every = np.r_[rows, trained[: max(0, affordable - len(rows))]][
        : MAX_PROBABILITIES // len(codec.shape(target=True).shares)
    ]
    rows, visible = rows[: len(every)], visible_without(model, cells, every, index)
    if model.joint:
        # In a draw a row's other gaps are filled one by one, so the posterior must meet every stage of that.
        random, rest = np.random.default_rng(index), visible[len(rows) :]
        rest |= cells.known[every[len(rows) :]] & (
            random.random(rest.shape) < random.uniform(-0.5, 1.5, (len(rest), 1))
        )
        visible[:, index] = False
    asked = np.zeros((len(every), len(model.layout.columns)), bool)
    asked[:, index] = True
    parts = []
    for (part,) in predict_cells(model.network(cells.device), cells, every, visible, asked):
        parts.append(part[1:])
        yield Progress("Scoring", 0)
    places, probabilities, means, vectors = map(np.concatenate, zip(*parts, strict=True))
    order, truth = np.argsort(places)[: len(rows)], known.take(rows)
    ours, theirs = codec.best(probabilities[order], means[order]), np.full(len(rows), codec.trivial())
    trivial, score = compare(
        codec.head, codec.to_arrow(ours, truth.type), codec.to_arrow(theirs, truth.type), truth, may_fall_back
    )
    calibration = Calibration(trivial, sharpness=fit_sharpness(probabilities[order], cells.codes[rows, index]))
    probabilities = calibration.sharpened(probabilities)
    if model.architecture.distributions:
        design = design_matrix(cells, every[places], visible[places], vectors)
        model.posteriors[str(index)] = fit_posterior(design, probabilities, cells.codes[every[places], index], codec)
    fills, probabilities = theirs if trivial else ours, probabilities[order]
    calibration.confidence = [fit_confidence(codec.confidence(probabilities, fills), codec.is_right(fills, truth))]
    if isinstance(codec, NumberCodec):
        true = as_numbers(truth)
        bounds = [interval(codec, probabilities, fills, level) for level in INTERVAL_LEVELS]
        covered = np.array([((low <= true) & (true <= high)).sum() for low, high in bounds])
        # As if 200 more rows had been covered as promised, so that a few held-out rows move the level little.
        calibration.interval_level = float(
            np.interp(0.9, (covered + 200 * INTERVAL_LEVELS) / (len(true) + 200), INTERVAL_LEVELS)
        )
    return calibration, score
