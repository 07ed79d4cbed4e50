"""Chooses one of each row's candidates, by its expected overlap and by the review of its wording."""

from typing import NamedTuple

import numpy as np

from ..cells import Cells
from ..network.shapes import BOUNDARY, CASES
from .tokens import Tokenizer, Tokens

REVIEWED = 8  # of a row's distinct candidates, those with the most overlap
OVERLAP_DIGITS = 4  # rounding makes candidates with the same words tie, so that the first and likeliest one wins


class Drafts(NamedTuple):
    """A batch's `Candidates.tokens` and `Ranked`, by row and candidate."""

    tokens: np.ndarray
    overlaps: np.ndarray
    ended: np.ndarray
    signals: np.ndarray


class Choice(NamedTuple):
    texts: np.ndarray  # [rows] of strings
    signals: np.ndarray
    faults: np.ndarray


def choose(drafts: Drafts, cells: Cells, column: int, rows: np.ndarray, is_draw: bool) -> Choice:
    """A draw takes the first candidate with the fewest faults, since ranking by overlap would narrow its spread."""
    tokenizer, wording = cells.layout.tokenizer, cells.layout.text_codec(column).wording
    assert tokenizer is not None
    overlaps = np.ones_like(drafts.overlaps) if is_draw else drafts.overlaps.round(OVERLAP_DIGITS)
    owners, candidates = _shortlist(drafts, overlaps, REVIEWED if wording else 1)
    texts = _spell(tokenizer, drafts.tokens[owners, candidates])
    scores, faults = np.zeros(len(texts)), np.zeros(len(texts), np.int64)
    if wording is not None:
        review = wording.review(texts.tolist(), owners, cells.others(column, rows), cells.lookalike_texts(column, rows))
        faults = review.faults + np.where(drafts.ended[owners, candidates], 0, 1)
        scores = -faults if is_draw else review._replace(faults=faults).score(overlaps[owners, candidates])
    best = np.lexsort((-scores, owners))[np.searchsorted(owners, np.arange(len(rows)))]
    return Choice(texts[best], drafts.signals[owners[best], candidates[best]], faults[best])


def _shortlist(drafts: Drafts, overlaps: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and numbers of each row's `count` best distinct candidates, with texts that ended before the others."""
    order = np.lexsort((-overlaps, ~drafts.ended))
    tokens = np.take_along_axis(drafts.tokens, order[..., None], 1)
    is_new = np.pad((tokens[:, 1:] != tokens[:, :-1]).any(-1), ((0, 0), (1, 0)), constant_values=True)
    owners, ranks = np.nonzero(is_new & (is_new.cumsum(1) <= count))
    return owners, order[owners, ranks]


def _spell(tokenizer: Tokenizer, tokens: np.ndarray) -> np.ndarray:
    is_written = tokens // CASES > BOUNDARY
    return np.asarray(tokenizer.decode(Tokens(tokens[is_written], is_written.sum(1))).to_pylist(), object)
