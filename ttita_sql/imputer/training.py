"""From a table to a model: choose columns and rows, fit codecs, train and calibrate."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from ..options import TrainOptions
from ..predictors.transformer.cells import Cells
from ..predictors.transformer.design import design_layout, training_values
from ..predictors.transformer.devices import choose_device
from ..predictors.transformer.layout import Layout
from ..predictors.transformer.loop import Stage, fit
from ..predictors.transformer.network.model import Network
from ..predictors.transformer.network.shapes import Architecture
from ..predictors.transformer.recipe import Recipe, choose_recipe
from ..predictors.transformer.schedule import FINISHING_STEPS, plan_schedule
from ..steps import Progress, Steps, part_of
from .calibration import TargetScore, calibrate, fit_posteriors
from .model import Model, build_network
from .sampling import Sample, draw_sample, shared_gaps
from .selection import Selection

# The part of max_seconds that training may take. Scoring needs the rest.
TRAINING_SHARE = 0.85
MIN_FINISHING_SHARE = 0.04  # fewer held-out rows than this would add nothing to the training rows


@dataclass
class TrainingPlan:
    """Enough to tell whether an earlier model already is what training would give."""

    options: TrainOptions
    selection: Selection
    recipe: Recipe
    sample: Sample
    device: torch.device
    started: float

    def deadline(self, share: float = 1) -> float:
        """When this share of the training must be done."""
        limit = self.options.max_seconds
        return math.inf if limit is None else self.started + share * TRAINING_SHARE * limit


class Trained(NamedTuple):
    model: Model
    scores: dict[str, TargetScore]
    train_rows: dict[str, int]


def plan_training(selection: Selection, options: TrainOptions) -> TrainingPlan:
    started, device = time.monotonic(), choose_device(options.device)
    recipe = choose_recipe(options, any(selection.profiles[name].kind == "text" for name in selection.targets))
    return TrainingPlan(
        options, selection, recipe, draw_sample(selection, options.seed, recipe.max_rows), device, started
    )


def train(plan: TrainingPlan, build: Callable[[Layout, Architecture, int], Network] = build_network) -> Steps[Trained]:
    """The benchmarks pass their own `build`, to put other networks through the same training."""
    options, recipe, sample = plan.options, plan.recipe, plan.sample
    yield Progress("Reading", 0)
    known = training_values(plan.selection, sample.rows)
    layout = design_layout(plan.selection, known, recipe, sample.timeline)
    yield Progress("Reading", 0.01)
    cells = Cells(layout, known, plan.device, sample.timeline)
    cells.shared_gaps = shared_gaps(plan.selection, [column.name for column in layout.columns])
    if layout.panel is not None:
        cells.learn_periods(sample.held_out)
    network = build(layout, recipe.architecture, options.seed)
    if network.decoder is not None and recipe.modern_optimizer:
        network.decoder.token_shares = _token_shares(cells, ~sample.held_out)
        network.decoder.token_bias.data = network.decoder.token_shares.log()  # training starts from the frequencies
    useful = cells.known[:, layout.targets()].sum(1) > 0
    training, checking = np.flatnonzero(useful & ~sample.held_out), np.flatnonzero(useful & sample.held_out)
    network.to(plan.device)
    schedule = plan_schedule(cells, recipe, len(training))
    finishing = recipe.modern_optimizer and len(checking) > MIN_FINISHING_SHARE * len(training)
    first, share = (schedule.before_finishing(), 1 - FINISHING_STEPS) if finishing else (schedule, 1)
    fitted = 0.93 * share  # the progress by then
    stage = Stage(training, checking, first, options.seed, plan.deadline(share))
    steps = yield from part_of(fit(network, cells, recipe, stage), "Training", 0.02, fitted)
    model = Model(
        layout, recipe.architecture, recipe.joint, plan.selection.inapplicable, {}, networks={plan.device: network}
    )
    scores = yield from part_of(
        calibrate(model, cells, known, sample.held_out, recipe.fallback), "Scoring", fitted, fitted + 0.05
    )
    train_rows = {name: int(cells.known[training, layout.index(name)].sum()) for name in scores}
    if finishing:
        model.scored_weights = {name: tensor.cpu().half() for name, tensor in network.state_dict().items()}
        # Now that the held-out rows have scored the model it learns from them too, twice as often so that they catch up.
        rows = np.r_[training, checking, checking]
        stage = Stage(rows, checking, schedule.finishing(steps), options.seed + 1, plan.deadline())
        yield from part_of(fit(network, cells, recipe, stage), "Training", fitted + 0.05, 0.98)
    if recipe.architecture.distributions:
        yield from part_of(fit_posteriors(model, cells), "Scoring", 0.98, 1)
    model.weights = {name: tensor.cpu() for name, tensor in network.state_dict().items()}
    return Trained(model, scores, train_rows)


def _token_shares(cells: Cells, training: np.ndarray) -> torch.Tensor:
    """Each token's share of the text targets."""
    assert cells.layout.tokenizer is not None
    counts = np.full(cells.layout.tokenizer.size, 0.1)
    for column in cells.layout.targets("text"):
        rows = np.flatnonzero(training & cells.known[:, column])[:10_000]
        counts += np.bincount(
            cells.answer(column, rows, np.ones(len(rows), bool)).tokens[:, 1:].cpu().flatten(), minlength=len(counts)
        )
    counts[0] = 0.1  # padding
    return torch.from_numpy(counts / counts.sum()).float()
