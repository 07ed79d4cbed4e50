"""Trains the network in two stages: without the held-out rows, and once they have scored it, with them."""

import math
import time

import numpy as np
import torch
from msgspec.structs import replace

from ...steps import Progress, Steps, part_of
from ..base import Task
from . import building
from .calibration import calibrate, fit_posteriors
from .cells import Cells
from .design import design_layout, with_all_rows
from .devices import choose_device
from .layout import Layout
from .loop import Stage, fit
from .network.shapes import CASES, PADDING
from .predictor import Transformer
from .presets import choose_recipe
from .recipe import Recipe
from .schedule import plan_schedule

MIN_FINISHING_SHARE = 0.04  # fewer held-out rows than this would add nothing to the training rows
COUNTED_TEXTS = 10_000
UNSEEN_COUNT = 0.1  # added to the count of every token


def train[AnyTransformer: Transformer](kind: type[AnyTransformer], task: Task) -> Steps[AnyTransformer]:
    layout = design_layout(task, choose_recipe(task, kind.is_dense))
    recipe = choose_recipe(task, kind.is_dense, layout)
    yield Progress("Reading", 0.01)
    cells = encode_task(task, layout, held_out=~task.split.training(0))
    network = building.build_network(layout, recipe.architecture, task.options.seed)
    training, validation, held_out = _useful_rows(task, cells)
    if network.decoder is not None and recipe.optimization.starts_from_frequencies:
        network.decoder.token_shares = _token_shares(cells, task.split.training(0))
        network.decoder.token_bias.data = network.decoder.token_shares.log()
    schedule, deadline = plan_schedule(cells, recipe, len(training)), task.deadline
    if _has_second_stage(recipe, training, held_out):
        schedule = schedule.before_finishing()
        deadline -= (
            recipe.optimization.finishing_share * (deadline - time.monotonic()) if math.isfinite(deadline) else 0
        )
    stage = Stage(training, validation, schedule, task.options.seed, deadline)
    steps = yield from part_of(fit(network.to(cells.device), cells, recipe, stage), "Training", 0.02, 0.95)
    transformer = kind(layout, recipe.architecture, recipe.reading.joint, building.weights_of(network), steps)
    transformer.networks[cells.device] = network
    yield from part_of(calibrate(transformer, network, cells, task), "Scoring", 0.95, 1)
    return transformer


def finish_training[AnyTransformer: Transformer](scored: AnyTransformer, task: Task) -> Steps[AnyTransformer]:
    recipe = choose_recipe(task, scored.is_dense, scored.layout)
    transformer = replace(scored, layout=with_all_rows(scored.layout, task))
    cells = encode_task(task, transformer.layout, held_out=np.zeros(len(task.table), bool))
    network = building.restore_network(transformer, cells.device)
    training, validation, held_out = _useful_rows(task, cells)
    if _has_second_stage(recipe, training, held_out):
        schedule = plan_schedule(cells, recipe, len(training)).finishing(scored.steps)
        rows = np.r_[training, held_out, held_out]  # twice as often, so that they catch up
        stage = Stage(rows, validation, schedule, task.options.seed + 1, task.deadline)
        yield from part_of(fit(network, cells, recipe, stage), "Training", 0, 0.9)
        transformer.weights = building.weights_of(network)
    if recipe.architecture.distributions:
        steps = fit_posteriors(transformer, network, cells, task.targets)
        transformer.posteriors = yield from part_of(steps, "Scoring", 0.9, 1)
    return transformer


def encode_task(task: Task, layout: Layout, held_out: np.ndarray) -> Cells:
    cells = Cells(
        layout, task.table.columns, choose_device(task.options.device), task.table.timeline if layout.panel else None
    )
    names = [column.name for column in layout.columns]
    cells.shared_gaps = np.array(
        [[task.shared_gaps.get(first, {}).get(second, 0) for second in names] for first in names]
    )
    if layout.panel is not None:
        cells.learn_periods(held_out)
    return cells


def _useful_rows(task: Task, cells: Cells) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The training, validation and held-out rows in which some target is known. A tiny table may lack the first two."""
    useful, training = cells.known[:, cells.layout.targets()].any(1), task.split.training(0)
    learned, checked = (useful & mask if (useful & mask).any() else useful for mask in (training, task.split.folds[0]))
    return np.flatnonzero(learned), np.flatnonzero(checked), np.flatnonzero(useful & ~training)


def _has_second_stage(recipe: Recipe, training: np.ndarray, held_out: np.ndarray) -> bool:
    return recipe.optimization.finishing_share > 0 and len(held_out) > MIN_FINISHING_SHARE * len(training)


def _token_shares(cells: Cells, training: np.ndarray) -> torch.Tensor:
    """Each token's share of the text targets."""
    assert cells.layout.tokenizer is not None
    counts = np.full(cells.layout.tokenizer.size, UNSEEN_COUNT)
    for column in cells.layout.targets("text"):
        rows = np.flatnonzero(training & cells.known[:, column])[:COUNTED_TEXTS]
        counts += np.bincount(cells.words.written(column, rows).ravel() // CASES, minlength=len(counts))
    counts[PADDING] = UNSEEN_COUNT
    return torch.from_numpy(counts / counts.sum()).float()
