"""Fits what sits on top of a trained network: the sharpness of its probabilities, its texts' confidence, its posteriors."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...steps import Progress, Steps
from ...table.hashing import mix
from ...table.metrics import main_score
from ..base import Task
from ..confidence import fit_confidence
from ..posterior import Posterior
from ..residuals import fit_sharpness, sharpened
from .category import CategoryCodec
from .cells import Cells
from .network.model import Network
from .number import NumberCodec
from .predicting import row_tokens
from .predictor import Transformer
from .probing import probe, visible_without
from .text.sampling import GREEDY, Search
from .text.studying import with_any_words
from .text.writing import Job, search_for, write_texts
from .tilting import design_matrix, fit_posterior

MAX_CELLS = 16_000  # over all targets
MIN_TEXTS = 100
MAX_TEXT_TOKENS = 18_000
TOKENS_PER_ROW = 4  # reading a row costs about as much as writing this many
MIN_COINING_GAIN = 0.05  # as a share of the overlap
# Steering finds better titles. In a longer text it packs the expected words into sentences that make no sense,
# which is harmless only where a phrasebook has better ones to offer.
MAX_STEERED_TOKENS = 12
STEERING = 1.0
MIN_POSTERIOR_ROWS = 1_000
POSTERIOR_TOKENS = 400_000
MAX_PROBABILITIES = 2**24
TEXT_WEIGHT = 4  # an overlap varies far less than a coin with the same mean, so each row counts as this many


class Trial(NamedTuple):
    """Texts written for validation rows."""

    signals: np.ndarray
    overlaps: np.ndarray  # with the true texts


def known_rows(cells: Cells, index: int, among: np.ndarray | None, limit: int) -> np.ndarray:
    """Those `among` the mask, if any are. In a fixed random order, since a panel's rows are sorted."""
    known, classes = cells.known[:, index], len(cells.layout.shapes[index].shares)
    rows = np.flatnonzero(known if among is None or not among[known].any() else known & among)
    return rows[np.argsort(mix(rows.astype(np.uint64)))][: min(limit, MAX_PROBABILITIES // max(1, classes))]


def calibrate(transformer: Transformer, network: Network, cells: Cells, task: Task) -> Steps[None]:
    """Sets the transformer's sharpness and text confidence from the validation rows."""
    layout = transformer.layout
    limit = max(200, MAX_CELLS // len(layout.targets()))
    rows = {index: known_rows(cells, index, task.split.folds[0], limit) for index in layout.targets()}
    wanted = {index: rows[index] for index in layout.targets("number", "category")}
    probes = yield from probe(
        network, cells, wanted, lambda own, index: visible_without(cells, transformer.joint, own, index)
    )
    for index, own in rows.items():
        name = layout.columns[index].name
        if index in probes:
            transformer.sharpness[name] = fit_sharpness(probes[index].probabilities, cells.codes[own, index])
        else:
            transformer.text_confidence[name] = yield from _calibrate_text(transformer, network, cells, index, own)


def _calibrate_text(
    transformer: Transformer, network: Network, cells: Cells, index: int, rows: np.ndarray
) -> Steps[list[list[float]]]:
    """Drops the column's lexicon if it does harm, steers it if that helps, and returns the weights of its confidence."""
    column, codec = cells.layout.columns[index], cells.layout.text_codec(index)
    rows = rows[: max(MIN_TEXTS, int(MAX_TEXT_TOKENS / (TOKENS_PER_ROW + codec.mean_tokens)))]
    job = Job(index, rows, visible_without(cells, transformer.joint, rows, index), mix(rows.astype(np.uint64)))

    def overlaps_of(texts: pa.Array) -> np.ndarray:
        return np.asarray(main_score("text", texts, cells.values[column.name].take(rows))[1].cells)

    def try_out(search: Search) -> Steps[Trial]:
        texts, signals = yield from write_texts(network, cells, job, search)
        return Trial(signals, overlaps_of(texts))

    greedy = yield from try_out(GREEDY)
    if codec.grammar is not None:
        column.codec = with_any_words(codec)
        free = yield from try_out(GREEDY)
        if _is_clearly_better(free.overlaps, greedy.overlaps):
            greedy = free
        else:
            column.codec = codec
    if codec.word_model is not None and (codec.mean_tokens <= MAX_STEERED_TOKENS or codec.phrasebook is not None):
        # Where the network knows better than the word model, steering only leads it astray.
        likely_words = codec.word_model.expect(cells.others(index, rows), len(rows)).likely_words()
        if overlaps_of(likely_words).mean() > greedy.overlaps.mean():
            cells.layout.text_codec(index).steering = STEERING
    search = search_for("normal", codec, transformer.architecture)
    among_candidates = greedy if search == GREEDY else (yield from try_out(search))
    return [fit_confidence(*trial, TEXT_WEIGHT) for trial in (among_candidates, greedy)]


def _is_clearly_better(overlaps: np.ndarray, others: np.ndarray) -> bool:
    """Overlap hardly notices an invented word, so it must gain a lot to be worth any."""
    gains = overlaps - others
    return bool(gains.mean() - 2 * gains.std() / np.sqrt(len(gains)) > MIN_COINING_GAIN * others.mean())


def fit_posteriors(
    transformer: Transformer, network: Network, cells: Cells, targets: list[str]
) -> Steps[dict[str, Posterior]]:
    def midway_through_a_draw(rows: np.ndarray, index: int) -> np.ndarray:
        """In a draw a row's other gaps are filled one by one, so the posterior must meet every stage of that."""
        random, visible = np.random.default_rng(index), visible_without(cells, transformer.joint, rows, index)
        return visible | cells.known[rows] & (random.random(visible.shape) < random.uniform(-0.5, 1.5, (len(rows), 1)))

    indexes = [i for i in cells.layout.targets("number", "category") if cells.layout.columns[i].name in targets]
    limit = max(MIN_POSTERIOR_ROWS, POSTERIOR_TOKENS // row_tokens(cells) // max(1, len(indexes)))
    rows, posteriors = {index: known_rows(cells, index, None, limit) for index in indexes}, {}
    for index, found in (yield from probe(network, cells, rows, midway_through_a_draw)).items():
        column, classes = cells.layout.columns[index], cells.codes[rows[index], index]
        assert isinstance(column.codec, NumberCodec | CategoryCodec)
        design = design_matrix(cells, rows[index], found.views[found.examples], found.vectors)
        probabilities = sharpened(found.probabilities, transformer.sharpness[column.name])
        posteriors[column.name] = fit_posterior(design, probabilities, classes, column.codec)
        yield Progress("Scoring", 1)
    return posteriors
