"""The presets, each with a recipe for every job. All that sets the published models apart is here."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from ...options import TrainOptions
from .network.shapes import Architecture
from .recipe import Optimization, Reading, Recipe


class Effort(NamedTuple):
    """Factors on a recipe."""

    epochs: float = 1
    work: float = 1
    width: float = 1


class Preset(NamedTuple):
    recipes: dict[str, Recipe]  # by job: 'text' if any target is text, and else 'panel' or 'cells'
    efforts: Mapping[str, Effort]  # one that is not listed changes nothing

    def recipe(self, job: str, effort: str) -> Recipe:
        recipe, factors = self.recipes[job], self.efforts.get(effort, Effort())
        sizes = recipe.architecture
        width, feed_forward = round(sizes.width * factors.width), round(sizes.feed_forward * factors.width)
        return replace(
            recipe,
            architecture=replace(sizes, width=width, feed_forward=feed_forward),
            epochs=recipe.epochs * factors.epochs,
            work=recipe.work and recipe.work * factors.work,
        )


def _auto() -> Preset:
    """These values were tuned on the tables of benchmarks/tables.toml."""
    optimization = Optimization(
        muon=True,
        adam_beta2=0.99,
        warm_up_steps=20,
        final_rate=0.02,
        averaged_share=1 / 15,
        checks=20,
        patience=3,
        finishing_share=0.25,
        starts_from_frequencies=True,
    )
    reading = Reading(
        tokenizer="subwords",
        vocabulary=3_000,
        read_tokens=96,
        hashed_text=False,
        joint=True,
        hidden_inputs=0.03,
        lookalikes=True,
        constrained=True,
    )
    text = Recipe(
        Architecture(width=128, heads=2, encoder_layers=1, decoder_layers=2, feed_forward=256, dropout=0.125),
        reading,
        optimization,
        batch_size=128,
        epochs=25,
        learning_rate=4e-3,
        weight_decay=0.3,
        work=88,
        min_steps=200,
    )
    cells = Recipe(
        Architecture(width=64, heads=4, encoder_layers=3, feed_forward=128),
        replace(reading, vocabulary=2_000, read_tokens=64),
        optimization,
        batch_size=512,
        epochs=44,
        learning_rate=5e-3,
        weight_decay=0.05,
        work=59,
        min_steps=300,
    )
    panel_sizes = replace(cells.architecture, heads=2, encoder_layers=2)
    panel = replace(cells, architecture=panel_sizes, epochs=20, learning_rate=4e-3, weight_decay=0.3, work=42)
    efforts = {"fast": Effort(epochs=0.5, work=0.25), "best": Effort(epochs=2, work=5, width=1.5)}
    return Preset({"text": text, "cells": cells, "panel": panel}, efforts)


def _paper() -> Preset:
    """TTITA for tables and the survey transformer for panels, whose paper states no rate, batch or epochs of its own."""
    reading = Reading(
        tokenizer="words",
        vocabulary=20_000,
        read_tokens=0,
        hashed_text=True,
        joint=False,
        hidden_inputs=0,
        lookalikes=False,
        constrained=False,
    )
    plain = Architecture(copy=False, distributions=False)
    ttita = Recipe(
        replace(plain, encoder="context", decoder_layers=6, feed_forward=1024, dropout=0.1, shared_memory=False),
        reading,
        Optimization(),
        batch_size=128,
        epochs=10,
        learning_rate=4e-4,
    )
    survey_sizes = replace(plain, encoder="survey", width=128, encoder_layers=6, feed_forward=128)
    survey = replace(ttita, architecture=survey_sizes, reading=replace(reading, hashed_text=False))
    return Preset({"text": ttita, "cells": ttita, "panel": survey}, efforts={})


PRESETS = {"auto": _auto(), "paper": _paper()}


def choose_recipe(options: TrainOptions, writes_text: bool, budget: float = 1) -> Recipe:
    job = "text" if writes_text else "panel" if options.period else "cells"
    recipe = PRESETS[options.preset].recipe(job, options.effort)
    return replace(recipe, work=recipe.work and recipe.work * budget).with_options(options.options)
