"""Scores a trained network on held-out rows, and fits its confidence, its intervals and its fallback to them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..predictors.transformer.category import CategoryCodec
from ..predictors.transformer.cells import Cells
from ..predictors.transformer.number import NumberCodec
from ..predictors.transformer.posterior import design_matrix, fit_posterior
from ..predictors.transformer.predicting import row_tokens
from ..predictors.transformer.probing import Probe, probe, visible_without
from ..predictors.transformer.recipe import EFFORTS
from ..predictors.transformer.text.codec import TextCodec
from ..predictors.transformer.text.writing import SIGNALS, choose_search, write_texts
from ..steps import Progress, Steps
from ..table.hashing import mix
from ..table.metrics import main_score
from ..table.values import TEXT, as_numbers
from .model import Calibration, Model, log_odds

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


def known_rows(cells: Cells, index: int, among: np.ndarray | None, limit: int) -> np.ndarray:
    """Those `among` the mask, if any are. In a fixed random order, since a panel's rows are sorted."""
    known, classes = cells.known[:, index], len(cells.layout.shapes[index].shares)
    rows = np.flatnonzero(known if among is None or not among[known].any() else known & among)
    return rows[np.argsort(mix(rows.astype(np.uint64)))][: min(limit, MAX_PROBABILITIES // max(1, classes))]


def calibrate(
    model: Model, cells: Cells, known: dict[str, pa.Array], held_out: np.ndarray, may_fall_back: bool
) -> Steps[dict[str, TargetScore]]:
    scores, layout = {}, model.layout
    limit = max(200, MAX_CELLS // len(layout.targets()))
    rows = {index: known_rows(cells, index, held_out, limit) for index in layout.targets()}
    probes = yield from probe(model, cells, {index: rows[index] for index in layout.targets("number", "category")})
    for index, own in rows.items():
        name = layout.columns[index].name
        if index in probes:
            outcome = _calibrate_cells(cells, index, known[name], own, probes[index], may_fall_back)
        else:
            outcome = yield from _calibrate_text(model, cells, index, known[name], own, may_fall_back)
        model.calibrations[name], scores[name] = outcome
    return scores


def _midway_through_a_draw(model: Model, cells: Cells, rows: np.ndarray, column: int) -> np.ndarray:
    """In a draw a row's other gaps are filled one by one, so the posterior must meet every stage of that."""
    random, visible = np.random.default_rng(column), visible_without(model, cells, rows, column)
    return visible | cells.known[rows] & (random.random(visible.shape) < random.uniform(-0.5, 1.5, (len(rows), 1)))


def fit_posteriors(model: Model, cells: Cells) -> Steps[None]:
    targets = model.layout.targets("number", "category")
    limit = max(MIN_POSTERIOR_ROWS, POSTERIOR_TOKENS // row_tokens(cells) // max(1, len(targets)))
    rows = {index: known_rows(cells, index, None, limit) for index in targets}
    for index, found in (yield from probe(model, cells, rows, _midway_through_a_draw)).items():
        column, classes = model.layout.columns[index], cells.codes[rows[index], index]
        assert isinstance(column.codec, NumberCodec | CategoryCodec)
        design = design_matrix(cells, rows[index], found.views[found.examples], found.vectors)
        probabilities = model.calibrations[column.name].sharpened(found.probabilities)
        model.posteriors[str(index)] = fit_posterior(design, probabilities, classes, column.codec)
        yield Progress("Scoring", 1)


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
    cells: Cells, index: int, known: pa.Array, rows: np.ndarray, found: Probe, may_fall_back: bool
) -> tuple[Calibration, TargetScore]:
    codec = cells.layout.columns[index].codec
    assert isinstance(codec, NumberCodec | CategoryCodec)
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
