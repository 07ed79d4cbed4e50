"""How many steps to train, in batches of what size and at what rate, from the shape of the data."""

import math
from typing import NamedTuple

import numpy as np

from .cells import Cells
from .costs import seconds_per_row, seconds_per_step, written_tokens
from .devices import batch_scale
from .recipe import Optimization, Recipe
from .workers import shard_count

# The constants below were tuned on the tables of benchmarks/tables.toml.
PLATEAU = 1 / 3  # about this share of the steps passes before the rate starts to decay
HANDOVER_RATE = 0.4  # the share of the learning rate with which the held-out rows join in
# A recipe's epochs are for a table of this many rows. A larger one bears more before it overfits, by this power.
USUAL_ROWS, EPOCHS_GROWTH = 5_000, 0.3
# A recipe's work is for texts of this many tokens. Longer ones have more to learn, and get up to this many times more.
USUAL_TOKENS, MAX_WORK_FACTOR = 14, 2.8
# Too few steps hurt more than noisy ones. So batches shrink until the work pays for this many steps,
STEPS_FOR_WORK = 2_000
# and, though not below SMALL_BATCH, until the epochs take this many.
STEPS_FOR_EPOCHS, SMALL_BATCH = 520, 64
MIN_BATCH = 16
MIN_GPU_STEPS = 800  # a GPU's step costs the same for a larger batch, so its batches grow while this many are left
MAX_GPU_WORK_FACTOR = 2
CHECKED_SHARE = 1 / 120  # each check reads this share of the examples that training does
CHECKED_ROWS_RANGE = (256, 4_096)


class Schedule(NamedTuple):
    optimization: Optimization
    batch_size: int
    shards: int  # parts of a batch that are computed side by side
    steps: int
    check_every: int
    check_rows: int
    averaged_steps: float  # how far back the average of the weights reaches
    # Shares of the recipe's learning rate.
    peak_rate: float
    final_rate: float

    def rate(self, step: int, done: float) -> float:
        """A short warm-up, a plateau and a linear decay, as a share of the recipe's learning rate."""
        decayed = self.final_rate + (self.peak_rate / (1 - PLATEAU) - self.final_rate) * (1 - done)
        return min(self.peak_rate * min(step / self.optimization.warm_up_steps, 1), decayed)

    def halved(self) -> "Schedule":
        """The same examples in batches of half the size."""
        return self._replace(batch_size=self.batch_size // 2, steps=2 * self.steps, check_every=2 * self.check_every)

    def before_finishing(self) -> "Schedule":
        steps = math.ceil(self.steps * (1 - self.optimization.finishing_share))
        return self._replace(steps=steps, final_rate=HANDOVER_RATE)

    def finishing(self, steps_before: int) -> "Schedule":
        """The rest of the decay. No row is held out by then, so there is nothing to check on the way."""
        share = self.optimization.finishing_share
        steps = math.ceil(steps_before * share / (1 - share))
        return self._replace(steps=steps, check_every=steps, peak_rate=HANDOVER_RATE)


def plan_schedule(cells: Cells, recipe: Recipe, rows: int) -> Schedule:
    optimization, row_seconds = recipe.optimization, seconds_per_row(cells, recipe.architecture)
    size = min(recipe.batch_size, max(MIN_BATCH, rows // 32 * 8))  # at most a quarter of the rows, in eights
    examples = recipe.epochs * rows
    if recipe.work is not None:
        examples *= (rows / USUAL_ROWS) ** EPOCHS_GROWTH
        work = recipe.work * np.clip(written_tokens(cells) / USUAL_TOKENS, 1, MAX_WORK_FACTOR)
        affordable = min(work / row_seconds / STEPS_FOR_WORK, max(SMALL_BATCH, examples / STEPS_FOR_EPOCHS))
        size = min(size, max(1, round(affordable / MIN_BATCH)) * MIN_BATCH)
        example_seconds = row_seconds + seconds_per_step(recipe.architecture.width) / size
        scale = batch_scale(cells.device)
        examples = min(examples, work / example_seconds * min(scale, MAX_GPU_WORK_FACTOR))
        size *= int(np.clip(examples / size / MIN_GPU_STEPS, 1, scale))
    steps = recipe.steps or max(recipe.min_steps, math.ceil(min(examples / size, recipe.max_steps)), 1)
    return Schedule(
        optimization,
        size,
        # Halves of a small batch would only wait for each other, at the interpreter's lock.
        shards=shard_count(cells.device) if row_seconds * size > seconds_per_step() / 2 else 1,
        steps=steps,
        check_every=math.ceil(steps / optimization.checks if optimization.checks else rows / size),
        check_rows=int(np.clip(steps * size * CHECKED_SHARE, *CHECKED_ROWS_RANGE)),
        averaged_steps=steps * optimization.averaged_share,
        peak_rate=1,
        final_rate=optimization.final_rate,
    )
