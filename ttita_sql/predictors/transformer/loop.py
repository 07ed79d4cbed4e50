"""The training loop of every model. It stops on the validation loss and keeps the best weights."""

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

MIN_PATIENT_STEPS = 100  # without a new best, however often the loss is checked
AVERAGE_EVERY = 4  # steps
MAX_AVERAGED_SHARE = 0.25  # of the steps so far, so that the first weights are soon forgotten
MAX_USES_OF_A_CHECK_ROW = 8
logger = logging.getLogger(__name__)


def mean_loss(sums: torch.Tensor) -> torch.Tensor:
    """From `Network.losses`."""
    return (sums[0] / sums[1].clamp(min=1)).sum()


def validation_loss(network: Network, examples: list[Example], device: torch.device) -> float:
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
    schedule, examples = stage.schedule, Examples(cells, recipe.reading, stage.seed)
    average = Average(network, _check_examples(examples, stage), schedule, cells.device)
    optimizer, shards = Optimizer(network.train(), recipe), schedule.shards
    generators = [torch.Generator(cells.device).manual_seed(stage.seed + shard) for shard in range(shards)]
    stream = examples.endless(stage.rows, math.ceil(schedule.batch_size / shards))
    upcoming, started = list(islice(stream, shards)), time.monotonic()

    def gradients(example: Example, generator: torch.Generator) -> Gradients:
        dropout_generator.set(generator)
        with training_precision(cells.device):
            loss = mean_loss(network.losses(*example))
        return torch.autograd.grad(loss, optimizer.parameters, materialize_grads=True)

    for step in count(1):
        time_used = (time.monotonic() - started) / max(stage.deadline - started, 1e-9)
        done = min(1, max(step / schedule.steps, time_used))
        tasks = [partial(gradients, *each) for each in zip(upcoming, generators, strict=True)]
        running = side_by_side(tasks, cells.device)
        upcoming = list(islice(stream, shards))  # cut while the workers compute
        optimizer.step(list(running), recipe.learning_rate * schedule.rate(step, done))
        is_checked = step % schedule.check_every == 0 or done == 1
        if is_checked or step % AVERAGE_EVERY == 0:
            average.update(step)
        if is_checked:
            average.check(step)
            patient_steps = max(recipe.optimization.patience * schedule.check_every, MIN_PATIENT_STEPS)
            if done == 1 or step - average.best_step >= patient_steps:
                break
        yield Progress("Training", done)
    if average.best_weights is None:
        raise TtitaError("Training diverged. Lower the learning_rate in options.")
    network.load_state_dict(average.best_weights)
    network.eval()
    return average.best_step


def _check_examples(examples: Examples, stage: Stage) -> list[Example]:
    """With several targets a row is a new example each time that other cells are hidden."""
    uses = min(MAX_USES_OF_A_CHECK_ROW, len(examples.cells.layout.targets()))
    size = min(stage.schedule.check_rows, uses * len(stage.check_rows))
    rows = np.resize(examples.random.permutation(stage.check_rows), size)
    return list(examples.batches(rows, stage.schedule.batch_size))


class Average:
    """A running average of a network's weights, and the best that it has been.

    Averaged weights score as if the learning rate had already decayed, so an early stop loses little.
    """

    def __init__(self, network: Network, checks: list[Example], schedule: Schedule, device: torch.device) -> None:
        self.network, self.checks, self.schedule, self.device = copy.deepcopy(network).eval(), checks, schedule, device
        self.averaged = [parameter.detach() for parameter in self.network.parameters()]
        self.current = [parameter.detach() for parameter in network.parameters()]
        self.best_weights: dict[str, torch.Tensor] | None = None
        self.best_loss, self.best_step = math.inf, 0

    def update(self, step: int) -> None:
        updates_averaged = min(self.schedule.averaged_steps, MAX_AVERAGED_SHARE * step) / AVERAGE_EVERY
        move = partial(torch._foreach_lerp_, self.averaged, self.current, 1 / max(1, updates_averaged))
        # On a worker: this thread's own OpenMP team would go on spinning, and take the workers' cores.
        list(side_by_side([move], self.device))

    def check(self, step: int) -> None:
        loss = validation_loss(self.network, self.checks, self.device)
        logger.debug("step %d of %d: validation loss %.4f", step, self.schedule.steps, loss)
        if loss < self.best_loss:
            self.best_weights, self.best_loss, self.best_step = copy.deepcopy(self.network.state_dict()), loss, step
