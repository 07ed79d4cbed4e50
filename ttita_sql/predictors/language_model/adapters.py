"""Low-rank adaptation (Hu et al. 2021): each weight matrix is changed by the product of two thin ones."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.pytorch_utils import Conv1D

RANK = 16
# A CPU's bfloat16 products always take this many rows: of prompts, and of single tokens. The kernel, and so a row's
# rounding, is then the same in any batch.
PROMPT_TILE, TOKEN_TILE = 256, 64


def linear_layers(model: nn.Module) -> Iterator[tuple[str, Tensor, Tensor | None]]:
    """The name, weight [outputs, inputs] and bias of each."""
    for name, layer in model.named_modules():
        if isinstance(layer, nn.Linear | Conv1D):
            yield name, layer.weight.T if isinstance(layer, Conv1D) else layer.weight, layer.bias


def new_adapter(weight: Tensor, random: np.random.Generator) -> np.ndarray:
    """[RANK, inputs + outputs]: the two thin matrices side by side. The second is zero, so it changes nothing yet."""
    outputs, inputs = weight.shape
    return np.pad(random.standard_normal((RANK, inputs), np.float32), ((0, 0), (0, outputs)))


class Projection(nn.Module):
    """Stands in for a linear layer. Only its product is in low precision, and the rest of the model stays float32."""

    def __init__(self, weight: Tensor, bias: Tensor | None, precision: torch.dtype) -> None:
        super().__init__()
        self.matrix, self.bias = weight.to(precision).contiguous(), bias
        self.weight = None  # T5 would otherwise cast the inputs to its type
        self.adapter: Tensor | None = None  # while it is being tuned
        self.unit = unit_of(weight)

    def forward(self, inputs: Tensor) -> Tensor:
        """`inputs` are [sequences, tokens, width]."""
        rows = inputs.flatten(0, -2).to(self.matrix.dtype)
        if self.adapter is not None:
            down, up = self.adapter.to(rows.dtype).split([self.matrix.shape[1], len(self.matrix)], 1)
            outputs = torch.addmm(rows @ down.T @ (up * self.unit), rows, self.matrix.T)
        elif rows.is_cpu and rows.dtype == torch.bfloat16:
            tile_rows = TOKEN_TILE if inputs.shape[1] == 1 else PROMPT_TILE
            tiles = F.pad(rows, (0, 0, 0, -len(rows) % tile_rows)).split(tile_rows)
            outputs = torch.cat([F.linear(tile, self.matrix) for tile in tiles])[: len(rows)]
        else:
            outputs = F.linear(rows, self.matrix)
        outputs = outputs.float().unflatten(0, inputs.shape[:-1])
        return outputs if self.bias is None else outputs + self.bias


def merged(weight: Tensor, adapter: np.ndarray) -> Tensor:
    """The weight with its adapter added in, which then costs nothing to apply."""
    down, up = torch.tensor(adapter, dtype=torch.float32, device=weight.device).split([weight.shape[1], len(weight)], 1)
    return weight + up.T @ down * unit_of(weight)


def unit_of(weight: Tensor) -> float:
    """Pretrained matrices differ a hundredfold in size, so an adapter counts in units of its matrix's entries."""
    return float(weight.square().mean().sqrt()) / RANK**0.5
