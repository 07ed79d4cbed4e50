"""The encoders of the two papers, for `preset := 'paper'`."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .encoder import LabelIds, feature_starts
from .kernels import lookup, norm
from .layers import Block, Linear, Packing, mask_bias, random_table
from .shapes import Architecture, Batch, ColumnShape, Encoding


class ContextEncoder(nn.Module):
    """TTITA (Wei et al. 2024): every input column joined into one context vector."""

    def __init__(self, columns: list[ColumnShape], architecture: Architecture, reads_words: bool, panel: bool) -> None:
        super().__init__()
        self.columns, self.starts = columns, feature_starts(columns)
        self.ids = LabelIds(columns)
        self.labels = random_table(self.ids.size, architecture.category_size, scale=1)
        self.layers = nn.ModuleDict()
        self.width = 0
        for i, column in enumerate(columns):
            if column.head:
                continue
            if column.knots:
                self.layers[str(i)] = Linear(1, architecture.number_size)
                self.width += architecture.number_size
            elif column.features:
                self.layers[str(i)] = nn.Identity()
                self.width += column.features
            else:
                self.layers[str(i)] = Linear(architecture.category_size, architecture.category_size)
                self.width += architecture.category_size

    def forward(self, batch: Batch, embedding: Tensor) -> Encoding:
        labels = lookup(self.labels, self.ids(batch.visible, batch.codes))
        parts = []
        for key, layer in self.layers.items():
            i = int(key)
            column, start = self.columns[i], self.starts[i]
            # Zero is a missing number's mean, and a missing text's empty string.
            features = (
                batch.features[:, start : start + (1 if column.knots else column.features)] * batch.visible[:, i, None]
            )
            parts.append(layer(features if column.features else labels[:, i]).float())
        context = torch.cat(parts, -1)[:, None]  # [B, 1, D]
        return Encoding(context, torch.ones_like(batch.visible[:, :1]), context.expand(-1, len(self.columns), -1))


class SurveyEncoder(nn.Module):
    """The survey transformer (Cui and Fen): self-attention over one entity's targets and their positions."""

    def __init__(self, columns: list[ColumnShape], architecture: Architecture, reads_words: bool, panel: bool) -> None:
        super().__init__()
        self.width = architecture.width
        self.targets = [i for i, column in enumerate(columns) if column.head]
        self.numbers = [i for i in self.targets if columns[i].knots]
        self.values = [feature_starts(columns)[i] for i in self.numbers]
        self.ids = LabelIds(columns)
        self.labels = random_table(self.ids.size, self.width, scale=0.5)
        self.slopes = random_table(len(self.numbers), self.width, scale=0.5)
        self.blocks = nn.ModuleList(
            Block(self.width, architecture.heads, architecture.feed_forward, architecture.dropout, cross=False)
            for _ in range(architecture.encoder_layers)
        )

    def forward(self, batch: Batch, embedding: Tensor) -> Encoding:
        waves = batch.waves
        assert waves is not None
        visible, codes, features = (
            torch.cat([own[:, None], others], 1)  # [B, 1 + K, ...]
            for own, others in (
                (batch.visible, waves.visible),
                (batch.codes, waves.codes),
                (batch.features, waves.features),
            )
        )
        half = self.width // 2
        angles = waves.steps[..., None] * 10_000 ** -(torch.arange(half, device=codes.device) / half)
        x = lookup(self.labels, self.ids(visible, codes)[..., self.targets]).sum(-2)
        x = x + (features[..., self.values] * visible[..., self.numbers]) @ self.slopes
        x = (x + torch.cat([angles.sin(), angles.cos()], -1)).flatten(0, 1)
        mask = F.pad(waves.present, (1, 0), value=True)
        for block in self.blocks:
            x = block(x, Packing(*mask.shape), bias=mask_bias(mask))
        memory = norm(x).unflatten(0, mask.shape)
        return Encoding(memory, mask, memory[:, :1].expand(-1, batch.visible.shape[1], -1))
