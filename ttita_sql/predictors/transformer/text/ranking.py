"""Each candidate's expected word overlap with the true text, by which minimum Bayes risk decoding chooses."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ..network.shapes import BOUNDARY, CASES, PADDING
from .decoding import Candidates
from .vocabulary import Vocabulary

LOG_CHANCE_UNIT = 5  # brings a text's log-probability to the size of the other signals


class Ranked(NamedTuple):
    """By row and candidate."""

    overlaps: Tensor  # [B, candidates]
    ended: Tensor  # [B, candidates] it was not cut off at the limit
    # [B, candidates, 5] what confidence is fitted to: its expected overlap, how sure the network was of all the row's
    # candidates and of this one, its length, and its overlap with the text of any row.
    signals: Tensor


def rank(candidates: Candidates, vocabulary: Vocabulary, usual_counts: Tensor) -> Ranked:
    """`usual_counts` [V] is how often each piece occurs in an average text of the column."""
    pieces, log_chances = candidates.tokens // CASES, candidates.chances.clamp(1e-9, 1).log()
    is_word = vocabulary.is_word[pieces]
    goes_on = vocabulary.joins[pieces] & F.pad(is_word, (1, -1))
    starts_word = is_word & ~goes_on
    words = starts_word.sum(-1).float()
    # The true text is taken to be as long as the average candidate.
    both_lengths = (words + words.mean(-1, keepdim=True)).clamp(min=1)

    # A word is as common as its first piece, times the chance that it goes on as this one does.
    first_counts = candidates.expected_counts.gather(1, pieces.flatten(1)).view_as(pieces)
    word_counts = first_counts * _sum_by_word(log_chances * goes_on, starts_word).exp() / pieces.shape[1]
    overlaps = 2 * _expected_matches(pieces * starts_word, word_counts) / both_lengths
    # The network overrates its rare words, so the overlap with any row's text says something too.
    usual_overlaps = 2 * (usual_counts[pieces].clamp(max=1) * starts_word).sum(-1) / both_lengths

    log_chance = log_chances.sum(-1)
    log_chance_per_token = log_chance.sum(-1) / (pieces != PADDING).sum((1, 2)).clamp(min=1)
    signals = [
        overlaps.logit(1e-3),
        log_chance_per_token[:, None].expand_as(overlaps),
        log_chance / LOG_CHANCE_UNIT,
        words.log1p(),
        (usual_overlaps + 0.01).log(),
    ]
    return Ranked(overlaps, (pieces == BOUNDARY).any(-1), torch.stack(signals, -1))


def _sum_by_word(values: Tensor, starts_word: Tensor) -> Tensor:
    """Each word's sum of its pieces' values [..., T], at the position of its first piece."""
    positions = torch.arange(values.shape[-1], device=values.device)
    return torch.zeros_like(values).scatter_add_(-1, (positions * starts_word).cummax(-1).values, values)


def _expected_matches(first_pieces: Tensor, word_counts: Tensor) -> Tensor:
    """How many of a text's words the true text has too. A word's second use matches only if it is expected twice.

    Both are [..., T], and `first_pieces` has padding wherever no word starts.
    """
    ordered, order = first_pieces.sort(stable=True)
    earlier_uses = torch.arange(ordered.shape[-1], device=ordered.device) - torch.searchsorted(ordered, ordered)
    return ((word_counts.gather(-1, order) - earlier_uses).clamp(0, 1) * (ordered != PADDING)).sum(-1)
