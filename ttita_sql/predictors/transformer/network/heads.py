"""Heads for numbers and categories. Both predict a softmax: over bins, or over labels."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from .kernels import lookup
from .layers import BLOCKED
from .shapes import Asked, Batch, ColumnShape

# Squared error sharpens the mean, which is the fill. Cross-entropy shapes the intervals and draws.
BIN_LOSS_WEIGHT = 0.3
SMOOTH_SHAPES = 8
OFFSET_GAIN = 0.1  # the learned offset only corrects the bins' mean
LOGIT_SCALE = 2  # lets a short training rule out impossible values


class CellHead(nn.Module):
    """Several columns in one batched product, each padded to the group's largest number of classes."""

    columns: Tensor
    values: Tensor
    is_number: Tensor
    centers: Tensor
    prior: Tensor
    shapes: Tensor

    def __init__(
        self, shapes: dict[int, ColumnShape], value_features: list[int], width: int, distributions: bool
    ) -> None:
        super().__init__()
        self.distributions = distributions
        self.column_list = list(shapes)
        self.class_counts = [len(shape.shares) for shape in shapes.values()]
        self.has_numbers = any(shape.centers for shape in shapes.values())
        prior = pad_sequence([torch.tensor(s.shares).log() for s in shapes.values()], True, BLOCKED)
        centers = [F.pad(torch.tensor(s.centers), (0, prior.shape[1] - len(s.centers))) for s in shapes.values()]
        buffers = {
            "columns": torch.tensor(self.column_list),
            "values": torch.tensor([value_features[i] if shapes[i].centers else 0 for i in shapes]),
            "is_number": torch.tensor([bool(shape.centers) for shape in shapes.values()]),
            "centers": torch.stack(centers),
            "prior": prior,
        }
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor, persistent=False)
        # At zero an untrained head gives the column's mean or mode.
        self.weight = nn.Parameter(torch.zeros(len(shapes), width, prior.shape[1] + 1))
        self.bias = nn.Parameter(torch.zeros(len(shapes), 1, prior.shape[1] + 1))
        self.register_buffer("shapes", self.smooth_shapes(), persistent=False)
        self.smooth = nn.Parameter(torch.zeros(len(shapes), width, SMOOTH_SHAPES))

    def smooth_shapes(self) -> Tensor:
        """Slow waves over a number's bins, [columns, SMOOTH_SHAPES, classes + 1], and zeros for a category.

        They let neighbouring bins learn together, which small tables need.
        """
        share = self.prior.exp()
        rank = share.cumsum(-1) - share / 2
        waves = (torch.pi * torch.arange(1, SMOOTH_SHAPES - 1)[:, None] * rank[:, None]).cos()
        centers = self.centers.clamp(-4, 4)[:, None]
        return F.pad(torch.cat([waves, centers, -0.5 * centers**2], 1) * self.is_number[:, None, None], (0, 1))

    def forward(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Probabilities [columns, B, classes] and standardized means [columns, B], from [columns, B, D]."""
        with torch.autocast(vectors.device.type, enabled=False):
            weight = self.weight + self.smooth @ self.shapes if self.distributions and self.has_numbers else self.weight
            out = torch.baddbmm(self.bias, vectors.float(), weight)
            logits, offset = out.split([out.shape[-1] - 1, 1], -1)
            # Not the exponent of a log-softmax: on a CPU `exp` is many times slower where it underflows.
            probabilities = self.prior[:, None].add(logits, alpha=LOGIT_SCALE).softmax(-1)
            if self.distributions and self.has_numbers:
                offset = torch.baddbmm(offset, probabilities, self.centers[..., None], beta=OFFSET_GAIN)
            return probabilities, offset[..., 0]

    def own_vectors(self, vectors: Tensor, rows: Tensor) -> Tensor:
        """[columns, B', D] of each column's `rows` [columns, B'], from `Encoding.vectors`."""
        per_row = vectors.shape[1]
        return lookup(vectors.flatten(0, 1), rows * per_row + self.columns[:, None] % per_row)

    def loss(self, vectors: Tensor, batch: Batch, asked: Asked) -> Tensor:
        """The summed loss of the asked cells, from the vectors [B, C, D]."""
        rows, real = asked.rows[self.columns], asked.real[self.columns]
        probabilities, mean = self(self.own_vectors(vectors, rows))
        codes = batch.codes[rows, self.columns[:, None]].clamp(min=0)
        loss = -(probabilities.gather(-1, codes[..., None])[..., 0] + 1e-30).log()
        if self.has_numbers:
            bin_weight = BIN_LOSS_WEIGHT if self.distributions else 0
            error = mean - batch.features[rows, self.values[:, None]]
            loss = torch.where(self.is_number[:, None], error**2 + bin_weight * loss, loss)
        return (loss * real).sum()
