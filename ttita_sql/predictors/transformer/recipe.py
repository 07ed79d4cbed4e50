"""Hyperparameters. Presets and efforts are rows of data here, and the rest follows from the table's shape."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

from ...errors import TtitaError
from ...options import TrainOptions
from ...options.value_types import FLAG, ValueType, real_number, whole_number
from .network.shapes import Architecture


@dataclass(frozen=True)
class Recipe:
    architecture: Architecture
    batch_size: int
    epochs: float  # passes over the rows, unless `work` runs out first or `min_steps` needs more
    learning_rate: float
    work: float | None = None  # the most computing to plan for, in about the seconds that two CPU cores take
    min_steps: int = 0
    steps: int | None = None  # overrides the three above
    weight_decay: float = 0.0
    modern_optimizer: bool = True  # Muon, a decaying rate and averaged weights, or else plain Adam
    hide_inputs: float = 0.0  # the share of input cells hidden in training
    joint: bool = True  # targets are inputs for each other
    tokenizer: str = "subwords"
    vocabulary: int = 3_000
    read_tokens: int = 96  # of each text input
    hashed_text: bool = False
    lookalikes: bool = True  # may store training texts, to show the network those of similar rows
    constrained: bool = True  # texts keep to the wording of the known ones


TEXT = Architecture(width=128, heads=2, encoder_layers=1, decoder_layers=2, feed_forward=256, dropout=0.125)
CELLS = Architecture(width=64, heads=4, encoder_layers=3, feed_forward=128)
PANEL = replace(CELLS, heads=2, encoder_layers=2)
TTITA = Architecture(
    "context", decoder_layers=6, feed_forward=1024, dropout=0.1, copy=False, shared_memory=False, distributions=False
)
SURVEY = Architecture("survey", width=128, encoder_layers=6, feed_forward=128, copy=False, distributions=False)
PAPER_RECIPE = Recipe(
    TTITA,
    128,
    10,
    4e-4,
    modern_optimizer=False,
    joint=False,
    tokenizer="words",
    vocabulary=20_000,
    read_tokens=0,
    hashed_text=True,
    constrained=False,
)

DEFAULT = partial(Recipe, hide_inputs=0.03)
WITHOUT_TEXT = partial(DEFAULT, batch_size=512, min_steps=300, vocabulary=2_000, read_tokens=64)

# By preset, then by job: 'text' if any target is text, else 'panel' or 'cells'.
RECIPES = {
    "auto": {
        "text": DEFAULT(TEXT, 128, epochs=25, learning_rate=4e-3, weight_decay=0.3, work=88, min_steps=200),
        "cells": WITHOUT_TEXT(CELLS, epochs=44, learning_rate=5e-3, weight_decay=0.05, work=59),
        "panel": WITHOUT_TEXT(PANEL, epochs=20, learning_rate=4e-3, weight_decay=0.3, work=42),
    },
    "paper": {
        "text": PAPER_RECIPE,
        "cells": PAPER_RECIPE,
        "panel": replace(PAPER_RECIPE, architecture=SURVEY, hashed_text=False),
    },
}


@dataclass(frozen=True)
class Effort:
    epochs: float
    work: float
    width: float
    candidates: int  # texts written for each cell, of which the best is kept


EFFORTS = {"fast": Effort(0.5, 0.25, 1, 1), "normal": Effort(1, 1, 1, 22), "best": Effort(2, 5, 1.5, 96)}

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


def choose_recipe(options: TrainOptions, writes_text: bool) -> Recipe:
    recipe = RECIPES[options.preset]["text" if writes_text else "panel" if options.period else "cells"]
    if recipe.work is not None:  # a published recipe has no budget to scale
        effort, sizes = EFFORTS[options.effort], recipe.architecture
        sizes = replace(
            sizes, width=round(sizes.width * effort.width), feed_forward=round(sizes.feed_forward * effort.width)
        )
        recipe = replace(
            recipe, architecture=sizes, epochs=recipe.epochs * effort.epochs, work=recipe.work * effort.work
        )
    return _override(recipe, options.options)


def _override(recipe: Recipe, given: Mapping[str, Any]) -> Recipe:
    values = {name.lower(): value for name, value in given.items() if name.lower() in HYPERPARAMETERS}
    values = {name: HYPERPARAMETERS[name].check(name, value) for name, value in values.items()}
    sizes = replace(
        recipe.architecture, **{f.name: values.pop(f.name) for f in fields(Architecture) if f.name in values}
    )
    if sizes.width % (2 * sizes.heads):
        raise TtitaError(f"The width ({sizes.width}) must be a multiple of twice the number of heads ({sizes.heads}).")
    if "epochs" in values:
        values |= {"work": None, "min_steps": 0}
    return replace(recipe, architecture=sizes, **values)
