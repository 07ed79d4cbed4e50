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
from .predicting import SIGNALS, choose_search, predict_column, row_tokens, write_texts
from .recipe import EFFORTS
from .steps import Steps, part_of

MAX_CELLS = 24_000  # over all targets
MAX_TEXT_TOKENS = 18_000
SHARPNESSES = np.array([0.8, 0.9, 1, 1.1, 1.25, 1.5, 2])
MIN_POSTERIOR_ROWS = 1_000
POSTERIOR_TOKENS = 400_000
MAX_PROBABILITIES = 2**24
INTERVAL_LEVELS = np.array([0.86, 0.88, 0.9, 0.92, 0.94, 0.96, 0.98])


class TargetScore(NamedTuple):
    metric: str
    score: float
    baseline: str
    baseline_score: float


def fit_confidence(signals: np.ndarray, outcomes: np.ndarray, weight: float = 1) -> list[float]:
    """Logistic regression, drawn towards the first signal alone when there are few rows."""
    design = np.column_stack([signals, np.ones(len(signals))])
    start = np.eye(design.shape[1])[0]
    prior, weights = np.diag([8.0] * signals.shape[1] + [1.0]) / weight, start.copy()
    for _ in range(30):
        predicted = 1 / (1 + np.exp(-design @ weights))
        curvature = design.T @ (design * (predicted * (1 - predicted))[:, None]) + prior
        weights += np.linalg.solve(curvature, design.T @ (outcomes - predicted) - prior @ (weights - start)).clip(
            -0.5, 0.5
        )
    return weights.tolist()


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


def leads(gains: np.ndarray, standard_errors: float) -> bool:
    gains = gains / (np.abs(gains).max() or 1)
    return bool(gains.mean() >= standard_errors * gains.std() / np.sqrt(len(gains)))


def compare(
    head: str, fills: pa.Array, trivial: pa.Array, truth: pa.Array, may_fall_back: bool, learned: bool = False
) -> tuple[bool, TargetScore]:
    """Whether to give the trivial fill, and the scores that result."""
    (metric, ours), (_, theirs) = main_score(head, fills, truth), main_score(head, trivial, truth)
    assert ours.merits is not None and theirs.merits is not None
    # A lead within the noise is as likely to be a loss on new rows. With no difference at all, the network stays:
    # the held-out rows may just lack the rare cases that it has learned.
    falls_back = may_fall_back and not leads(ours.merits - theirs.merits, 0 if learned else 0.5)
    baseline = "mean" if head == "number" else "mode"
    return falls_back, TargetScore(metric, theirs.value if falls_back else ours.value, baseline, theirs.value)


def visible_without(model: Model, cells: Cells, rows: np.ndarray, column: int) -> np.ndarray:
    """The rows as they would look if they really lacked the column."""
    visible = cells.known[rows] & (uniform(mix(rows.astype(np.uint64), column))[:, None] >= cells.shared_gaps[column])
    visible[:, [column] if model.joint else model.layout.targets()] = False
    return visible


def known_rows(cells: Cells, index: int) -> np.ndarray:
    """In a fixed random order, since a panel's rows are sorted."""
    rows = np.flatnonzero(cells.known[:, index])
    return rows[np.argsort(mix(rows.astype(np.uint64)))]


def calibrate(
    model: Model, cells: Cells, known: dict[str, pa.Array], held_out: np.ndarray, may_fall_back: bool
) -> Steps[dict[str, TargetScore]]:
    scores, targets = {}, model.layout.targets()
    for done, index in enumerate(targets):
        column, present = model.layout.columns[index], known_rows(cells, index)
        rows = present[held_out[present]] if held_out[present].any() else present
        calibrator = _calibrate_text if isinstance(column.codec, TextCodec) else _calibrate_cells
        steps = calibrator(
            model, cells, index, known[column.name], rows[: max(200, MAX_CELLS // len(targets))], may_fall_back
        )
        span = (done / len(targets), (done + 1) / len(targets))
        model.calibrations[column.name], scores[column.name] = yield from part_of(steps, "Scoring", *span)
    return scores


def fit_posteriors(model: Model, cells: Cells) -> Steps[None]:
    targets = model.layout.targets("number", "category")
    for index in targets:
        column = model.layout.columns[index]
        assert isinstance(column.codec, NumberCodec | CategoryCodec)
        affordable = max(MIN_POSTERIOR_ROWS, POSTERIOR_TOKENS // row_tokens(cells) // len(targets))
        rows = known_rows(cells, index)[
            : min(affordable, MAX_PROBABILITIES // len(column.codec.shape(target=True).shares))
        ]
        # In a draw a row's other gaps are filled one by one, so the posterior must meet every stage of that.
        random, visible = np.random.default_rng(index), visible_without(model, cells, rows, index)
        visible |= cells.known[rows] & (random.random(visible.shape) < random.uniform(-0.5, 1.5, (len(rows), 1)))
        visible[:, index] = False
        found = yield from predict_column(model.network(cells.device), cells, index, rows, visible)
        design, probabilities = (
            design_matrix(cells, rows, visible, found.vectors),
            model.calibrations[column.name].sharpened(found.probabilities),
        )
        model.posteriors[str(index)] = fit_posterior(design, probabilities, cells.codes[rows, index], column.codec)


def _calibrate_text(
    model: Model, cells: Cells, index: int, known: pa.Array, rows: np.ndarray, may_fall_back: bool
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
    fits = []
    for texts, signals in outcomes:
        overlaps = main_score("text", mode if trivial else texts, truth)[1].merits
        assert overlaps is not None
        # An overlap varies far less than a coin with the same mean, so each row counts for more.
        fits.append(
            [0.0] * SIGNALS + [float(log_odds(overlaps.mean()))] if trivial else fit_confidence(signals, overlaps, 4)
        )
    return Calibration(trivial, fits), score


def _calibrate_cells(
    model: Model, cells: Cells, index: int, known: pa.Array, rows: np.ndarray, may_fall_back: bool
) -> Steps[tuple[Calibration, TargetScore]]:
    codec = model.layout.columns[index].codec
    assert isinstance(codec, NumberCodec | CategoryCodec)
    rows = rows[: MAX_PROBABILITIES // len(codec.shape(target=True).shares)]
    found = yield from predict_column(
        model.network(cells.device), cells, index, rows, visible_without(model, cells, rows, index)
    )
    truth, classes = known.take(rows), cells.codes[rows, index]
    ours, theirs = codec.best(found.probabilities, found.means), np.full(len(rows), codec.trivial())
    # On a few rows accuracy is a blunt test. The likelihood shows sooner that something was learned.
    evidence = np.log(
        found.probabilities[np.arange(len(rows)), classes].clip(min=1e-6)
        / np.array(codec.shape(target=True).shares)[classes]
    )
    learned = isinstance(codec, CategoryCodec) and leads(evidence, 1)
    trivial, score = compare(
        codec.head, codec.to_arrow(ours, truth.type), codec.to_arrow(theirs, truth.type), truth, may_fall_back, learned
    )
    calibration = Calibration(trivial, sharpness=fit_sharpness(found.probabilities, classes))
    fills, probabilities = theirs if trivial else ours, calibration.sharpened(found.probabilities)
    calibration.confidence = [
        fit_confidence(log_odds(codec.confidence(probabilities, fills))[:, None], codec.is_right(fills, truth))
    ]
    if isinstance(codec, NumberCodec):
        true = as_numbers(truth)
        bounds = [interval(codec, probabilities, fills, level) for level in INTERVAL_LEVELS]
        covered = np.array([((low <= true) & (true <= high)).sum() for low, high in bounds])
        # As if 200 more rows had been covered as promised, so that a few held-out rows move the level little.
        calibration.interval_level = float(
            np.interp(0.9, (covered + 200 * INTERVAL_LEVELS) / (len(true) + 200), INTERVAL_LEVELS)
        )
    return calibration, score
