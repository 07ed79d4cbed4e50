"""Attention for encoder-decoder models, in which all candidates of a row read one copy of its prompt.

It uses plain products. On recent CUDA cards the fused kernels build a new plan for each shape, and so at every token.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import eager_mask

SHARED_PROMPTS = "ttita_shared_prompts"


class Seats(NamedTuple):
    """Places each branch of a search in a grid of [rows, per_row]."""

    numbers: Tensor  # [branches] in the flattened grid
    per_row: int


def attend(
    module: nn.Module,
    query: Tensor,  # [sequences, heads, new tokens, width]
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    position_bias: Tensor | None = None,
    seats: Seats | None = None,
    **unused: Any,
) -> tuple[Tensor, None]:
    """The signature is transformers'. While writing, the attention that is not causal is that to the prompt."""
    heads, width = query.shape[1], query.shape[3]
    if module.is_causal:
        seats = None
    if seats is not None:
        grid = query.new_zeros(len(key) * seats.per_row, heads, width).index_copy_(0, seats.numbers, query[:, :, 0])
        query = grid.unflatten(0, (len(key), seats.per_row)).transpose(1, 2)  # [rows, heads, per_row, width]
    scores = (query * (width**-0.5 if scaling is None else scaling)) @ key.mT
    for bias in (position_bias, attention_mask):
        if bias is not None:
            scores = scores.add_(bias)
    attended = (torch.softmax(scores, -1) @ value).transpose(1, 2)  # [sequences, new tokens, heads, width]
    if seats is not None:
        attended = attended.flatten(0, 1)[seats.numbers, None]
    return attended.contiguous(), None


AttentionInterface.register(SHARED_PROMPTS, attend)
AttentionMaskInterface.register(SHARED_PROMPTS, eager_mask)
