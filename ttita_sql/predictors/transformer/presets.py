"""The presets, each with a recipe for every job. All that sets the published models apart is here."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..base import Task
from .layout import Layout
from .network.shapes import Architecture
from .recipe import Optimization, Reading, Recipe, asks_for_transformer

# These size the autoencoder, and were tuned on the mixed tables of benchmarks/tables.toml.
ROWS_PER_RAMP, RAMP_RANGE = 700, (4, 32)
USUAL_COLUMNS = 24
FULL_BATCH_ROWS = 8_000
CLEAR_TO_NOISY = (0.35, 0.55)  # shares of the variance that cheaper predictors leave unexplained
MORE_EPOCHS, MORE_STEPS = 1, 0.55  # for a clear table, as shares of the usual ones

FEW_TEXTS = range(300, 1_500)  # a column with this many known texts gets the recipe of `_for_few_texts`
CATALOGUE_STEPS = 110


class Effort(NamedTuple):
    """Factors on a recipe."""

    epochs: float = 1
    work: float = 1
    width: float = 1


class Preset(NamedTuple):
    # By job: 'dense' for the autoencoder, 'text' if any target is text, and else 'panel' or 'cells'.
    recipes: dict[str, Recipe]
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
            max_steps=recipe.max_steps * factors.work,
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
        work=44,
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
    dense = Recipe(
        Architecture("dense", width=96, encoder_layers=3, feed_forward=96, category_size=16),
        replace(reading, read_tokens=0),
        replace(optimization, checks=10, patience=2),
        batch_size=1024,
        epochs=32,
        learning_rate=7e-3,
        weight_decay=0.15,
        min_steps=150,
        max_steps=650,
    )
    efforts = {"fast": Effort(epochs=0.5, work=0.25), "best": Effort(epochs=2, work=5, width=1.5)}
    return Preset({"text": text, "cells": cells, "panel": panel, "dense": dense}, efforts)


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


def choose_recipe(task: Task, is_dense: bool, layout: Layout | None = None) -> Recipe:
    """A layout is designed by a recipe, and may then change how large the network is and how long it trains."""
    options = task.options
    writes_text = any(task.columns[name].kind == "text" for name in task.targets)
    job = "dense" if is_dense else "text" if writes_text else "panel" if options.period else "cells"
    recipe = PRESETS[options.preset].recipe(job, options.effort)
    if is_dense:
        recipe = _sized_to_table(recipe, len(task.table), len(task.columns))
        recipe = _prolonged(recipe, float(np.interp(task.unexplained, CLEAR_TO_NOISY, (1, 0))))
    elif _has_few_texts(task) and (options.target is not None or len(task.targets) == 1):
        recipe = _for_few_texts(recipe)
    elif _has_few_texts(task):
        recipe = _for_stray_texts(recipe, is_catalogue=layout is not None and layout.is_catalogue)
    recipe = replace(recipe, work=recipe.work and recipe.work * task.budget, max_steps=recipe.max_steps * task.budget)
    return recipe.with_options(options.options)


def _has_few_texts(task: Task) -> bool:
    if task.options.effort == "fast" or asks_for_transformer(task.options):
        return False
    counts = [int(task.table.is_known(name).sum()) for name in task.targets if task.columns[name].kind == "text"]
    return max(counts, default=0) in FEW_TEXTS


def _for_few_texts(recipe: Recipe) -> Recipe:
    """Held back harder, the network can train for longer before it learns the texts by heart."""
    sizes = replace(recipe.architecture, dropout=0.3)
    return replace(recipe, architecture=sizes, batch_size=48, weight_decay=0.6, min_steps=400)


def _for_stray_texts(recipe: Recipe, is_catalogue: bool) -> Recipe:
    """Among several targets that the user did not name, a few texts are worth less time.

    A short training has no use for the full width. In a catalogue the lookalikes write most of the texts, and a longer
    training added under 0.01 to their overlap.
    """
    sizes, optimization = recipe.architecture, recipe.optimization
    sizes = replace(sizes, width=sizes.width * 3 // 4, feed_forward=sizes.feed_forward * 3 // 4)
    if not is_catalogue:
        return replace(recipe, architecture=sizes, optimization=replace(optimization, checks=8))
    return replace(
        recipe,
        architecture=replace(sizes, decoder_layers=1),
        optimization=replace(optimization, checks=2),
        batch_size=48,
        learning_rate=2 * recipe.learning_rate,
        min_steps=0,
        max_steps=CATALOGUE_STEPS,
    )


def _prolonged(recipe: Recipe, clearness: float) -> Recipe:
    """Where columns tell much of each other, a network goes on gaining. In a noisy table it would learn the noise."""
    epochs, steps = recipe.epochs * (1 + MORE_EPOCHS * clearness), recipe.max_steps * (1 + MORE_STEPS * clearness)
    return replace(recipe, epochs=epochs, max_steps=steps)


def _sized_to_table(recipe: Recipe, rows: int, columns: int) -> Recipe:
    """More rows bear finer ramps. More columns make each step dearer."""
    narrowness = min(1, USUAL_COLUMNS / columns)
    ramps = int(np.clip(narrowness * rows / ROWS_PER_RAMP, *RAMP_RANGE))
    sizes = replace(recipe.architecture, number_size=ramps)
    batch_size = recipe.batch_size if rows >= FULL_BATCH_ROWS else recipe.batch_size // 2
    return replace(recipe, architecture=sizes, batch_size=batch_size, max_steps=recipe.max_steps * narrowness**0.5)
