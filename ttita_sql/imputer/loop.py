"""The training loop of every model. It stops on held-out loss and keeps the best weights."""

import copy
import logging
import math
import time
from typing import NamedTuple

import numpy as np
import torch

from ..columns.cells import Cells
from ..errors import TtitaError
from ..network.layers import Dropout
from ..network.model import Network
from .devices import batch_scale, training_precision
from .examples import Example, Examples
from .optimizer import Optimizer
from .recipe import Recipe
from .steps import Progress, Steps

CHECKS = 20
PATIENCE = 4
AVERAGE_EVERY = 4
logger = logging.getLogger(__name__)


class Schedule(NamedTuple):
    batch_size: int
    steps: int
    check_every: int
    check_rows: int


def seconds_per_row(cells: Cells, recipe: Recipe) -> float:
    """An estimate for two CPU cores. It comes from sizes, not a clock, so that training stays repeatable."""
    layout, sizes = cells.layout, recipe.architecture
    rows = np.arange(min(len(cells), 2_000))
    texts = layout.targets("text")
    visible = cells.known[rows].copy()
    visible[:, texts[:1]] = False
    read = cells.read_lengths(rows, visible).sum(1).mean()
    written = (
        cells.token_counts[rows][:, [cells.worded.index(i) for i in texts]].sum(1).mean() / max(1, len(texts)) ** 0.5
    )
    vocabulary = layout.tokenizer.size if layout.tokenizer else 0
    columns, waves = len(layout.columns), layout.panel.waves if layout.panel else 0
    classes = sum(len(shape.shares) for shape in layout.shapes if shape.head)
    per_cell = sizes.encoder_layers * (1.5 + columns / 100 + waves / 20) + 0.5
    per_written = sizes.decoder_layers * (3 + read / 100) + vocabulary / 1_000
    work = (
        columns * per_cell
        + waves * (1 + columns / 10)
        + 0.7 * read
        + bool(texts) * (written + 1) * per_written
        + classes / 200
    )
    return float(work * 1e-6 * sizes.width / 64)


def plan_schedule(cells: Cells, recipe: Recipe, rows: int) -> Schedule:
    size, cost = min(recipe.batch_size, max(16, rows // 32 * 8)), seconds_per_row(cells, recipe)
    examples = recipe.epochs * rows
    if recipe.work is not None:
        # Costly rows go in smaller batches, since too few steps hurt more than noisy ones.
        size = min(size, max(16, int(recipe.work / cost / 1_500) // 16 * 16))
        scale = batch_scale(cells.device)
        examples = min(examples, recipe.work / cost * min(scale, 4))
        size *= int(np.clip(examples / size / 1_000, 1, scale))  # a GPU's step costs the same for a larger batch
    steps = recipe.steps or max(recipe.min_steps, math.ceil(examples / size), 1)
    check_every = math.ceil(steps / CHECKS) if recipe.modern_optimizer else math.ceil(rows / size)
    return Schedule(size, steps, check_every, int(np.clip(steps * size / CHECKS / 6, 256, 4_096)))


def mean_loss(sums: torch.Tensor) -> torch.Tensor:
    return (sums[0] / sums[1].clamp(min=1)).sum()


@torch.no_grad()
def held_out_loss(network: Network, examples: list[Example], device: torch.device) -> float:
    with training_precision(device):
        return float(mean_loss(torch.stack([network.losses(*example) for example in examples]).sum(0)))


def fit(
    network: Network, cells: Cells, held_out: np.ndarray, recipe: Recipe, seed: int, deadline: float
) -> Steps[None]:
    """Leaves the best weights in `network`. `deadline` is on the clock of `time.monotonic`."""
    useful = cells.known[:, cells.layout.targets()].any(1)
    training_rows, check_rows = np.flatnonzero(useful & ~held_out), np.flatnonzero(useful & held_out)
    schedule = plan_schedule(cells, recipe, len(training_rows))
    examples = Examples(cells, recipe, seed)
    # With several targets a row is a new example each time that other cells are hidden.
    count = min(schedule.check_rows, len(check_rows) * min(8, len(cells.layout.targets())))
    checks = list(
        examples.batches(np.resize(examples.random.permutation(check_rows), count), max(64, schedule.batch_size))
    )
    average = copy.deepcopy(network).eval()
    generator = torch.Generator(cells.device).manual_seed(seed)
    for module in network.train().modules():
        if isinstance(module, Dropout):
            module.generator = generator
    optimizer = Optimizer(network, recipe)
    averaged, current = ([parameter.detach() for parameter in each.parameters()] for each in (average, network))
    best, best_loss, failures, started = None, math.inf, 0, time.monotonic()
    for step, example in enumerate(examples.endless(training_rows, schedule.batch_size), 1):
        now = time.monotonic()
        done = min(1, max(step / schedule.steps, (now - started) / max(deadline - started, 1e-9)))
        with training_precision(cells.device):
            loss = mean_loss(network.losses(*example))
        loss.backward()
        pace = min(step / 20, 1, 0.02 + 1.5 * (1 - done)) if recipe.modern_optimizer else 1
        optimizer.step(recipe.learning_rate * pace)
        checking = step % schedule.check_every == 0 or done == 1
        if checking or step % AVERAGE_EVERY == 0:
            # Averaged weights score as if the rate had already decayed, so an early stop loses little.
            span = min(schedule.steps / 15, step / 4) / AVERAGE_EVERY if recipe.modern_optimizer else 1
            torch._foreach_lerp_(averaged, current, 1 / max(1, span))
        if checking:
            check_loss = held_out_loss(average, checks, cells.device)
            logger.debug(
                "step %d of %d (%d rows), %.0f s: held-out loss %.4f",
                step,
                schedule.steps,
                schedule.batch_size,
                now - started,
                check_loss,
            )
            failures += 1
            if check_loss < best_loss:
                best, best_loss, failures = copy.deepcopy(average.state_dict()), check_loss, 0
            if done == 1 or (failures >= PATIENCE and recipe.modern_optimizer):
                break
        yield Progress("Training", done)
    if best is None:
        raise TtitaError("Training diverged. Lower the learning_rate in options.")
    network.load_state_dict(best)
    network.eval()
