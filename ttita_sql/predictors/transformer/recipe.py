"""The hyperparameters of a training. presets.py has their values."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from ...errors import TtitaError
from ...options import TrainOptions
from ...options.value_types import FLAG, ValueType, real_number, whole_number
from .network.shapes import Architecture

# Those that the option `options` may set.
HYPERPARAMETERS: dict[str, ValueType] = {
    "width": whole_number(8, 2048),
    "heads": whole_number(1, 32),
    "encoder_layers": whole_number(0, 24),
    "decoder_layers": whole_number(1, 24),
    "feed_forward": whole_number(8, 8192),
    "dropout": real_number(0, 0.9),
    "number_size": whole_number(1, 2048),
    "category_size": whole_number(1, 2048),
    "text_size": whole_number(1, 4096),
    "batch_size": whole_number(1),
    "epochs": real_number(0),
    "steps": whole_number(1),
    "learning_rate": real_number(0, 1),
    "weight_decay": real_number(0, 10),
    "vocabulary": whole_number(1, 100_000),
    "read_tokens": whole_number(1, 128),
    "lookalikes": FLAG,
}


def asks_for_transformer(options: TrainOptions) -> bool:
    """Whoever names a published network, or sets its hyperparameters, means to use it."""
    return options.preset == "paper" or any(name.lower() in HYPERPARAMETERS for name in options.options)


@dataclass(frozen=True)
class Optimization:
    """How the weights are fitted. The defaults are plain Adam at a constant rate, checked after each epoch."""

    muon: bool = False  # for the hidden matrices
    adam_beta2: float = 0.999
    warm_up_steps: int = 1
    final_rate: float = 1  # the share of the learning rate that is left at the last step
    averaged_share: float = 0  # how far back the average of the weights reaches, as a share of the steps
    checks: int | None = None  # of the validation loss
    patience: float = math.inf  # checks without a new best that end the training
    finishing_share: float = 0  # of the steps, kept to learn from the held-out rows once they have scored the model
    starts_from_frequencies: bool = False  # the decoder's first guess is how common each token is


@dataclass(frozen=True)
class Reading:
    """How cells are shown to the network."""

    tokenizer: str
    vocabulary: int
    read_tokens: int  # of each text input
    hashed_text: bool  # a text input is a vector of character n-grams
    joint: bool  # targets are inputs for each other
    hidden_inputs: float  # the share of input cells that training hides
    lookalikes: bool  # training texts may be stored, to lend them to similar rows
    constrained: bool  # written texts keep to the wording of the known ones


@dataclass(frozen=True)
class Recipe:
    architecture: Architecture
    reading: Reading
    optimization: Optimization
    batch_size: int
    epochs: float  # passes over the rows, unless `work` runs out first or `min_steps` needs more
    learning_rate: float
    weight_decay: float = 0.0
    work: float | None = None  # the most computing to plan for, in about the seconds that two CPU cores take
    min_steps: int = 0
    max_steps: float = math.inf
    steps: int | None = None  # overrides all the limits above

    def with_options(self, given: Mapping[str, Any]) -> Self:
        values = {name.lower(): value for name, value in given.items() if name.lower() in HYPERPARAMETERS}
        values = {name: HYPERPARAMETERS[name].check(name, value) for name, value in values.items()}

        def values_of(part: type[Architecture | Reading | Recipe]) -> dict[str, Any]:
            return {field.name: values[field.name] for field in fields(part) if field.name in values}

        sizes = replace(self.architecture, **values_of(Architecture))
        if sizes.width % (2 * sizes.heads):
            raise TtitaError(
                f"The width ({sizes.width}) must be a multiple of twice the number of heads ({sizes.heads})."
            )
        recipe = replace(self, work=None, min_steps=0) if "epochs" in values else self
        return replace(
            recipe, architecture=sizes, reading=replace(self.reading, **values_of(Reading)), **values_of(Recipe)
        )
