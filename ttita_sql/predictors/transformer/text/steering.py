"""Tilts sampling towards the words that the word model expects in a row's text, so that fewer candidates find them."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from ....table.values import TEXT
from ...wording import Expectation
from ..devices import to_device
from .tokens import Tokenizer

MAX_GAIN = 2  # in units of the chance that makes a word worth writing


class Steering(NamedTuple):
    """K pieces each spell one of the word model's words."""

    pieces: Tensor  # [K]
    places: Tensor  # [V] among those, and K for any other piece
    factors: Tensor  # [B, K + 1] by row of the batch. The last is 1.

    @classmethod
    def of(cls, expected: Expectation, tokenizer: Tokenizer, strength: float, device: torch.device) -> Self:
        first_uses = pa.array([None if earlier else word for word, earlier in expected.model.uses], TEXT)
        uses = pc.index_in(pc.utf8_ltrim(tokenizer.pieces, " "), first_uses).fill_null(-1).to_numpy()
        pieces, places = np.flatnonzero(uses >= 0), np.full(tokenizer.size, np.count_nonzero(uses >= 0))
        places[pieces] = np.arange(len(pieces))
        gains = (expected.chances[:, uses[pieces]] / expected.worthwhile_chances()[:, None] - 1).clip(max=MAX_GAIN)
        factors = np.pad(np.exp(strength * gains, dtype=np.float32), ((0, 0), (0, 1)), constant_values=1)
        return cls(*(to_device(array, device) for array in (pieces, places, factors)))

    def apply(self, weights: Tensor, written: Tensor, rows: Tensor) -> Tensor:
        """Scales the weights [N, V] of the words that each branch has not `written` yet. Returns the factors [N, K + 1]."""
        factors, pieces = self.factors.index_select(0, rows), self.pieces.expand(len(weights), -1)
        factors.scatter_(1, self.places.take(written), 1)
        weights.scatter_(1, pieces, weights.gather(1, pieces) * factors[:, :-1])
        return factors
