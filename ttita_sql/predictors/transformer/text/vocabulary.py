"""What decoding must know of each piece of the tokenizer."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from .tokens import Tokenizer


class Vocabulary(NamedTuple):
    unwritable: Tensor  # the ids of special tokens and control characters
    is_word: Tensor  # [V] counts towards overlap
    joins: Tensor  # [V] goes on with a word before it
    may_repeat: Tensor  # [V] digits, and the bytes of a rare character

    @classmethod
    def of(cls, tokenizer: Tokenizer, device: torch.device) -> Self:
        writable, *rest = (torch.from_numpy(mask).to(device) for mask in tokenizer.piece_masks)
        return cls((~writable).nonzero()[:, 0], *rest)
