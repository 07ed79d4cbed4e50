"""The autoencoder's encoder: one vector for the whole row, which costs a fraction of a token for each cell."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .encoder import NUMBER_FEATURES, PHASE_GAIN, LabelIds, feature_starts
from .kernels import compute_dtype, lookup, norm
from .layers import Dropout, Linear, random_table
from .shapes import Architecture, Batch, ColumnShape, Encoding

# Stored weights depend on these.
MAX_DEVIATIONS = 5
RAMP_GAIN = 0.7
OUTPUT_GAIN = 0.2  # with more, a step of the optimizer would move the heads' logits too far
SMOOTH_TERMS = 8  # of a number, before its ramps: the value, a 1 for being known, and a sine and cosine for each phase
RELATED_TERMS = 2  # of a number in a related group: its expected level and its surprise
ALIGNMENT = 16  # the optimizer orthogonalizes only matrices whose sizes are multiples of this


class GatedLayer(nn.Module):
    def __init__(self, width: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.up, self.down = Linear(width, 2 * hidden), Linear(hidden, width, bias=False)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        gate, value = self.up(x).chunk(2, -1)
        return x + self.down(self.dropout(F.silu(gate) * value))


class DenseEncoder(nn.Module):
    numbers: Tensor
    number_features: Tensor
    ramps_per_knot: Tensor
    ramps: Tensor
    labelled: Tensor

    def __init__(self, columns: list[ColumnShape], architecture: Architecture, reads_words: bool, panel: bool) -> None:
        super().__init__()
        self.width, ramps = architecture.width, architecture.number_size
        self.ids = LabelIds(columns)
        self.labels = random_table(self.ids.size, architecture.category_size, scale=0.3)
        numbers = [i for i, column in enumerate(columns) if column.knots]
        buffers = {
            "numbers": torch.tensor(numbers, dtype=torch.long),
            "number_features": torch.tensor(feature_starts(columns))[numbers, None] + torch.arange(NUMBER_FEATURES),
            "ramps_per_knot": torch.tensor([ramps / max(1, columns[i].knots - 1) for i in numbers])[:, None],
            "ramps": torch.arange(ramps, dtype=torch.float),
            "labelled": torch.tensor([i for i in range(len(columns)) if i not in numbers], dtype=torch.long),
        }
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor, persistent=False)
        inputs = len(numbers) * (SMOOTH_TERMS + ramps) + len(self.labelled) * architecture.category_size
        inputs += RELATED_TERMS * sum(column.is_related for column in columns)
        self.padding = -inputs % ALIGNMENT
        self.read = Linear(inputs + self.padding, self.width)
        self.layers = nn.Sequential(
            *(
                GatedLayer(self.width, architecture.feed_forward, architecture.dropout)
                for _ in range(architecture.encoder_layers)
            )
        )

    def expand_numbers(self, batch: Batch) -> Tensor:
        """[B, numbers * (SMOOTH_TERMS + ramps)]. Each ramp rises over an equal share of the column's quantiles."""
        value, position, phases = batch.features[:, self.number_features].split([1, 1, 3], -1)
        ramps = (position * self.ramps_per_knot - self.ramps).clamp_(0, 1).sub_(0.5).mul_(RAMP_GAIN)
        value = value.clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS)
        terms = [value, torch.ones_like(value), PHASE_GAIN * phases.sin(), PHASE_GAIN * phases.cos(), ramps]
        return torch.cat(terms, -1).mul_(batch.visible[:, self.numbers, None]).flatten(1)

    def forward(self, batch: Batch, embedding: Tensor) -> Encoding:
        labels = lookup(self.labels, self.ids(batch.visible, batch.codes)[:, self.labelled]).flatten(1)
        parts = [self.expand_numbers(batch), labels, labels.new_zeros(len(labels), self.padding)]
        if batch.related is not None:
            parts.append(batch.related.clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS))
        row = self.layers(self.read(torch.cat(parts, 1).to(compute_dtype(labels))))
        vector = OUTPUT_GAIN * norm(row.float())[:, None]  # [B, 1, D] serves every column
        return Encoding(vector, batch.visible[:, :1], vector)
