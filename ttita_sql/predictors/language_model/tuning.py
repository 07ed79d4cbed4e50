"""Tunes adapters for a pretrained model's decoder on one column's known texts.

An encoder stays as it is. Tuning it too more than doubled the time on product titles, for the same held-out loss.
"""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...steps import Progress, Steps
from ..transformer.devices import training_precision
from ..transformer.workers import shard_count, side_by_side
from .adapters import new_adapter
from .budget import BATCH_SIZE
from .network import Network, Parts

SORTED_BATCHES = 8  # examples are sorted by length within this many batches, which saves most of the padding
WARM_UP_SHARE = 0.06
MAX_GRADIENT_NORM = 1.0
REMEMBERED_PROMPTS = 4_000  # a small model's encoder states of these take up to 1 GB


class Example(NamedTuple):
    prompt: list[int]
    text: list[int]  # with the token that ends it, unless it was cut off


class Schedule(NamedTuple):
    epochs: float
    learning_rate: float
    seed: int
    deadline: float  # on the clock of `time.monotonic`


def product_precision(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware computes in it."""
    with training_precision(device):
        return torch.bfloat16 if torch.is_autocast_enabled(device.type) else torch.float32


def tune(
    parts: Parts,
    examples: Sequence[Example],
    vocabulary: np.ndarray,
    schedule: Schedule,
    device: torch.device,
    start: Mapping[str, np.ndarray] | None = None,
) -> Steps[dict[str, np.ndarray]]:
    """Returns the adapters by layer. `vocabulary` has every token of the texts, in rising order."""
    random, network = np.random.default_rng(schedule.seed % 2**64), Network(parts, device, product_precision(device))
    adapters = {}
    for name, projection in network.projections.items():
        if name.startswith("decoder."):
            values = new_adapter(projection.matrix, random) if start is None else start[name].astype(np.float32)
            adapters[name] = projection.adapter = network.tensor(values).requires_grad_()
    tuned, loss = list(adapters.values()), Loss(network, examples, vocabulary)
    optimizer = torch.optim.Adam(tuned, betas=(0.9, 0.98), foreach=True)
    steps, began = math.ceil(schedule.epochs * len(examples) / BATCH_SIZE), time.monotonic()
    for step, batch in zip(range(steps), _batches(examples, random), strict=False):
        done = max((step + 0.5) / steps, (time.monotonic() - began) / max(schedule.deadline - began, 1e-9))
        if done >= 1:
            break
        size = math.ceil(len(batch) / shard_count(device))
        shards = [batch[first : first + size] for first in range(0, len(batch), size)]
        gradients = side_by_side([partial(loss.gradients, shard, tuned) for shard in shards], device)
        tokens = sum(len(examples[index].text) for index in batch)
        for adapter, *shares in zip(tuned, *gradients, strict=True):
            adapter.grad = sum(shares[1:], shares[0]) / tokens
        torch.nn.utils.clip_grad_norm_(tuned, MAX_GRADIENT_NORM)
        optimizer.param_groups[0]["lr"] = schedule.learning_rate * min(done / WARM_UP_SHARE, 1 - done)
        optimizer.step()
        yield Progress("Training", done)
    return {name: adapter.detach().cpu().numpy().astype(np.float16) for name, adapter in adapters.items()}


def _batches(examples: Sequence[Example], random: np.random.Generator) -> Iterator[list[int]]:
    """Without end, and each sorted by length."""
    lengths = np.array([len(example.prompt) + 8 * len(example.text) for example in examples])
    while True:
        order = random.permutation(len(examples))
        for group in np.array_split(order, math.ceil(len(order) / (SORTED_BATCHES * BATCH_SIZE))):
            batches = np.array_split(
                group[np.argsort(lengths[group], kind="stable")], math.ceil(len(group) / BATCH_SIZE)
            )
            for place in random.permutation(len(batches)):
                yield batches[place].tolist()


class Loss:
    """The cross-entropy among the tokens that a batch's rows could use: the column's, and those of their prompts."""

    def __init__(self, network: Network, examples: Sequence[Example], vocabulary: np.ndarray) -> None:
        self.network, self.examples, self.vocabulary = network, examples, vocabulary
        self._encoded: dict[int, Tensor] = {}  # by example

    def summed(self, batch: list[int]) -> Tensor:
        network, (prompts, texts) = self.network, zip(*(self.examples[index] for index in batch), strict=True)
        states = network.read_texts(prompts, texts, None if network.parts.encoder is None else self._encode(batch))
        tokens = np.union1d(self.vocabulary, np.concatenate(prompts))
        truth = network.tensor(np.searchsorted(tokens, np.concatenate(texts)))
        return F.cross_entropy(states @ network.head(tokens).T, truth, reduction="sum")

    def gradients(self, batch: list[int], tuned: list[Tensor]) -> tuple[Tensor, ...]:
        return torch.autograd.grad(self.summed(batch), tuned, materialize_grads=True)

    def _encode(self, batch: list[int]) -> list[Tensor]:
        """The encoder is not tuned, so it need read a prompt only once."""
        found = {index: self._encoded[index] for index in batch if index in self._encoded}
        if new := [index for index in batch if index not in found]:
            encoded = self.network.encode([self.examples[index].prompt for index in new])
            found |= {index: states.to(self.network.precision) for index, states in zip(new, encoded, strict=True)}
            self._encoded |= {index: found[index] for index in new if index < REMEMBERED_PROMPTS}
        return [found[index] for index in batch]
