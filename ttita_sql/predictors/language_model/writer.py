"""What a model stores for each column that a pretrained model writes."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from msgspec import field

from ...stored import Stored
from ..wording import Wording, WordModel
from .prompts import Template
from .spelling import Words

if TYPE_CHECKING:
    import torch

    from .network import Network


class Writer(Stored):
    template: Template
    wording: Wording
    word_model: WordModel
    adapters: dict[str, np.ndarray]  # by layer, in half precision. The pretrained weights are not stored.
    vocabulary: np.ndarray  # the tokens of the known texts, in rising order
    mean_tokens: float
    max_tokens: int
    # Logistic weights for a fill's confidence, by the name of the search that found it.
    confidence: dict[str, list[float]] = field(default_factory=dict)

    @cached_property
    def lexicon(self) -> Words:
        return Words(self.wording.lexicon or ())

    @cached_property
    def networks(self) -> dict["torch.device", "Network"]:
        """The tuned model on each device where it has run."""
        return {}
