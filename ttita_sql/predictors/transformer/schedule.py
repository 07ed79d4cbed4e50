"""How many steps to train, and in batches of what size, from the shape of the data."""

import math
from typing import NamedTuple

import numpy as np

from .cells import Cells
from .devices import batch_scale
from .recipe import Recipe
from .text.codec import TextCodec
from .workers import shard_count

CHECKS = 20
STEP_SECONDS = 0.0095  # what a step of width 64 costs whatever its batch
LAST_PACE = 0.02
HANDOVER_PACE = 0.4
FINISHING_STEPS = 0.25  # their share of a training that has them


class Schedule(NamedTuple):
    batch_size: int
    shards: int  # parts of a batch that are computed side by side
    steps: int
    check_every: int
    check_rows: int
    averaged_steps: float  # how far back the average of the weights reaches
    top_pace: float = 1  # a pace is a share of the recipe's learning rate
    last_pace: float = LAST_PACE

    def pace(self, step: int, done: float) -> float:
        """A short warm-up, a plateau and a linear decay."""
        decayed = self.last_pace + (1.5 * self.top_pace - self.last_pace) * (1 - done)
        return min(self.top_pace * min(step / 20, 1), decayed)

    def halved(self) -> "Schedule":
        """The same examples in batches of half the size."""
        return self._replace(batch_size=self.batch_size // 2, steps=2 * self.steps, check_every=2 * self.check_every)

    def before_finishing(self) -> "Schedule":
        return self._replace(steps=math.ceil(self.steps * (1 - FINISHING_STEPS)), last_pace=HANDOVER_PACE)

    def finishing(self, steps_before: int) -> "Schedule":
        """The rest of the decay. No row is held out by then, so there is nothing to check on the way."""
        steps = math.ceil(steps_before * FINISHING_STEPS / (1 - FINISHING_STEPS))
        return self._replace(steps=steps, check_every=steps, top_pace=HANDOVER_PACE, last_pace=LAST_PACE)


def written_tokens(cells: Cells) -> float:
    """About how many an example asks for. Several text targets are not all hidden at once."""
    lengths = [c.codec.mean_tokens for c in cells.layout.columns if c.target and isinstance(c.codec, TextCodec)]
    return sum(lengths) / max(1, len(lengths)) ** 0.5


def seconds_per_row(cells: Cells, recipe: Recipe) -> float:
    """An estimate for two CPU cores. It comes from sizes, not a clock, so that training stays repeatable."""
    layout, sizes = cells.layout, recipe.architecture
    rows = np.arange(min(len(cells), 2_000))
    texts = layout.targets("text")
    visible = cells.known[rows].copy()
    visible[:, texts[:1]] = False
    read = cells.read_lengths(rows, visible).sum(1).mean()
    written = written_tokens(cells)
    vocabulary = layout.tokenizer.size if layout.tokenizer else 0
    columns, waves = len(layout.columns), layout.panel.waves if layout.panel else 0
    classes = sum(len(shape.shares) for shape in layout.shapes if shape.head)
    per_cell = sizes.encoder_layers * (0.65 + columns * sizes.heads / 500 + waves / 80) + 0.4
    per_written = sizes.decoder_layers * (2.2 + read / 100 + written / 100) + vocabulary / 450
    work = (
        columns * per_cell
        + waves * (1.5 + columns / 30)
        + 0.75 * read
        + bool(texts) * (written + 1) * per_written
        + classes / 400
    )
    return float(work * 1e-6 * sizes.width / 64)


def plan_schedule(cells: Cells, recipe: Recipe, rows: int) -> Schedule:
    size = min(recipe.batch_size, max(16, rows // 32 * 8))
    examples, cost = recipe.epochs * rows, seconds_per_row(cells, recipe)
    if recipe.work is not None:
        examples *= (rows / 5_000) ** 0.3  # a larger table bears more passes before it overfits
        overhead = STEP_SECONDS * recipe.architecture.width / 64
        work = recipe.work * np.clip(written_tokens(cells) / 12.5, 1, 3.5)  # long texts have more to learn
        # Costly rows and small tables go in smaller batches, since too few steps hurt more than noisy ones.
        size = min(size, max(16, round(min(work / cost / 2_000, max(64, examples / 520)) / 16) * 16))
        scale = batch_scale(cells.device)
        examples = min(examples, work / (cost + overhead / size) * min(scale, 2))
        size *= int(np.clip(examples / size / 800, 1, scale))  # a GPU's step costs the same for a larger batch
    steps = recipe.steps or max(recipe.min_steps, math.ceil(examples / size), 1)
    check_every = math.ceil(steps / CHECKS) if recipe.modern_optimizer else math.ceil(rows / size)
    # Halves of a small batch would only wait for each other, at the interpreter's lock.
    shards = shard_count(cells.device) if cost * size > STEP_SECONDS / 2 else 1
    return Schedule(size, shards, steps, check_every, int(np.clip(steps * size / CHECKS / 6, 256, 4_096)), steps / 15)
