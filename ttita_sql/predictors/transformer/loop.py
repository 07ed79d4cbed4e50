"""The training loop of every model. It stops on held-out loss and keeps the best weights."""

import copy
import logging
import math
import time
from functools import partial
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import torch

from ...errors import TtitaError
from ...steps import Progress, Steps
from .cells import Cells
from .devices import is_out_of_memory, training_precision
from .examples import Example, Examples
from .network.layers import dropout_generator
from .network.model import Network
from .optimizer import Gradients, Optimizer
from .recipe import Recipe
from .schedule import Schedule
from .workers import side_by_side

PATIENCE = 3  # checks without a new best
PATIENT_STEPS = 100
AVERAGE_EVERY = 4
logger = logging.getLogger(__name__)


def mean_loss(sums: torch.Tensor) -> torch.Tensor:
    return (sums[0] / sums[1].clamp(min=1)).sum()


def held_out_loss(network: Network, examples: list[Example], device: torch.device) -> float:
    def losses(example: Example) -> torch.Tensor:
        with torch.no_grad(), training_precision(device):
            return network.losses(*example)

    parts = side_by_side([partial(losses, example) for example in examples], device)
    return float(mean_loss(torch.stack(list(parts)).sum(0)))


class Stage(NamedTuple):
    """A stretch of training."""

    rows: np.ndarray
    check_rows: np.ndarray
    schedule: Schedule
    seed: int
    deadline: float  # on the clock of `time.monotonic`


def fit(network: Network, cells: Cells, recipe: Recipe, stage: Stage) -> Steps[int]:
    """Leaves the best weights in `network`, and returns their step."""
    while True:
        try:
            return (yield from _descend(network, cells, recipe, stage))
        except RuntimeError as error:
            if stage.schedule.batch_size == 1 or not is_out_of_memory(error):
                raise
        stage = stage._replace(schedule=stage.schedule.halved())


def _descend(network: Network, cells: Cells, recipe: Recipe, stage: Stage) -> Steps[int]:
    training_rows, check_rows, schedule, seed, deadline = stage
    examples = Examples(cells, recipe, seed)
    # With several targets a row is a new example each time that other cells are hidden.
    checked = min(schedule.check_rows, len(check_rows) * min(8, len(cells.layout.targets())))
    checks = list(examples.batches(np.resize(examples.random.permutation(check_rows), checked), schedule.batch_size))
    average = copy.deepcopy(network).eval()
    optimizer, shards = Optimizer(network.train(), recipe), schedule.shards
    generators = [torch.Generator(cells.device).manual_seed(seed + shard) for shard in range(shards)]
    stream = examples.endless(training_rows, math.ceil(schedule.batch_size / shards))
    upcoming = list(islice(stream, shards))

    def gradients(example: Example, generator: torch.Generator) -> Gradients:
        dropout_generator.set(generator)
        with training_precision(cells.device):
            loss = mean_loss(network.losses(*example))
        return torch.autograd.grad(loss, optimizer.parameters, materialize_grads=True)

    averaged, current = ([parameter.detach() for parameter in each.parameters()] for each in (average, network))
    best, best_loss, best_step, started = None, math.inf, 0, time.monotonic()
    for step in count(1):
        now = time.monotonic()
        done = min(1, max(step / schedule.steps, (now - started) / max(deadline - started, 1e-9)))
        running = side_by_side(
            [partial(gradients, *each) for each in zip(upcoming, generators, strict=True)], cells.device
        )
        upcoming = list(islice(stream, shards))  # cut while the workers compute
        pace = schedule.pace(step, done) if recipe.modern_optimizer else 1
        optimizer.step(list(running), recipe.learning_rate * pace)
        checking = step % schedule.check_every == 0 or done == 1
        if checking or step % AVERAGE_EVERY == 0:
            # Averaged weights score as if the rate had already decayed, so an early stop loses little.
            span = min(schedule.averaged_steps, step / 4) / AVERAGE_EVERY if recipe.modern_optimizer else 1
            # On a worker too: this thread's own OpenMP team would go on spinning, and take the workers' cores.
            list(side_by_side([partial(torch._foreach_lerp_, averaged, current, 1 / max(1, span))], cells.device))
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
            if check_loss < best_loss:
                best, best_loss, best_step = copy.deepcopy(average.state_dict()), check_loss, step
            if done == 1 or (
                step - best_step >= max(PATIENCE * schedule.check_every, PATIENT_STEPS) and recipe.modern_optimizer
            ):
                break
        yield Progress("Training", done)
    if best is None:
        raise TtitaError("Training diverged. Lower the learning_rate in options.")
    network.load_state_dict(best)
    network.eval()
    return best_step
