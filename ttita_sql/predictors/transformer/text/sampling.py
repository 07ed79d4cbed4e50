"""Picks each candidate's next token, with noise that depends only on the candidate's key."""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ....table.hashing import mix, uniform
from .branching import Branches
from .codec import MAX_WRITTEN_TOKENS
from .tokens import VOCABULARY_BLOCK

NOISE_BITS = 16
MAX_CHOICES = 2_048  # blocks of the largest vocabulary
# A key times an odd number is a new key. Each step has two: one for the block, and one for the token.
KEY_MULTIPLIERS = (mix(np.arange(2 * MAX_WRITTEN_TOKENS + 2, dtype=np.uint64)) | np.uint64(1)).view(np.int64).tolist()


class Search(NamedTuple):
    """How to write a text."""

    candidates: int
    floor: float  # only a token's probability above this share of the likeliest token's is sampled
    greedy_first: bool  # the first candidate takes the likeliest token at every step

    @property
    def ranks_candidates(self) -> bool:
        return self.greedy_first and self.candidates > 1


GREEDY = Search(1, 1, True)
DRAW = Search(1, 0.01, False)


@cache
def _noise_table(device: torch.device) -> Tensor:
    """Reciprocals of exponential noise: the largest of weight times noise is a sample by weight."""
    keys = mix(np.arange(2**NOISE_BITS + MAX_CHOICES, dtype=np.uint64))
    return torch.from_numpy((-1 / np.log(uniform(keys))).astype(np.float32)).to(device)


def _keyed_choice(weights: Tensor, keys: Tensor, salt: int) -> Tensor:
    """Samples a column of each row. The noise is a window of a fixed table, placed by the row's key."""
    offsets = (keys * KEY_MULTIPLIERS[salt] >> (64 - NOISE_BITS)) & (2**NOISE_BITS - 1)
    return (weights * _noise_table(weights.device).unfold(0, weights.shape[1], 1)[offsets]).argmax(-1)


def pick(weights: Tensor, tree: Branches, keys: Tensor, search: Search, step: int) -> tuple[Tensor, Tensor]:
    """Each unfinished candidate's token and its weight, both [A], from the branches' weights [N, V].

    A block is picked first and then a token in it, which needs noise for a thirtieth of the vocabulary.
    The weights are overwritten.
    """
    blocks = weights.unflatten(1, (-1, VOCABULARY_BLOCK))
    peaks, best_block = blocks.amax(-1).max(-1)  # [N]
    if search == GREEDY:
        block = best_block[tree.branches]
        weight, within = blocks[tree.branches, block].max(-1)
        return block * VOCABULARY_BLOCK + within, weight
    floors = search.floor * peaks
    weights.sub_(floors[:, None]).clamp_(min=0)
    keys, is_greedy = keys[tree.candidates], (tree.candidates % search.candidates == 0) & search.greedy_first
    sampled_block = _keyed_choice(blocks.sum(-1)[tree.branches], keys, 2 * step)
    block = torch.where(is_greedy, best_block[tree.branches], sampled_block)
    in_block = blocks[tree.branches, block]
    within = torch.where(is_greedy, in_block.argmax(-1), _keyed_choice(in_block, keys, 2 * step + 1))
    return block * VOCABULARY_BLOCK + within, in_block.gather(1, within[:, None])[:, 0] + floors[tree.branches]
