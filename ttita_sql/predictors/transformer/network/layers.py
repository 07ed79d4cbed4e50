"""The transformer block that the encoders and the decoder share."""

from contextvars import ContextVar
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .kernels import attend, linear, norm

BLOCKED = -3e4  # an attention bias that rules a key out and is still finite in float16
EMBEDDING_GAIN = 3  # so that the optimizer's steps, which suit the other weights, move an embedding far enough
dropout_generator: ContextVar[torch.Generator] = ContextVar("dropout_generator")  # each thread sets its own


def random_table(*shape: int, scale: float) -> nn.Parameter:
    return nn.Parameter(torch.randn(*shape) * scale)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def mask_bias(mask: Tensor) -> Tensor:
    return (~mask)[:, None, None, :] * BLOCKED  # [B, 1, 1, S]


class Packing(NamedTuple):
    """Where N packed tokens sit in a [rows, length] grid. Only attention needs the grid.

    In training a row of the grid holds one text's positions. In decoding it holds one row's unfinished branches.
    """

    rows: int
    length: int
    places: Tensor | None = None  # [N] flat indexes into the grid, or None when the grid is full

    def unpack(self, packed: Tensor) -> Tensor:
        if self.places is not None:
            grid = packed.new_zeros(self.rows * self.length, *packed.shape[1:])
            packed = grid.index_copy_(0, self.places, packed)
        return packed.unflatten(0, (self.rows, self.length))

    def pack(self, grid: Tensor) -> Tensor:
        flat = grid.flatten(0, 1)
        return flat if self.places is None else flat.index_select(0, self.places)


class Keys(NamedTuple):
    """A memory, projected for cross-attention."""

    key: Tensor  # [B, H or 1, S, d]
    value: Tensor
    bias: Tensor  # [B, 1, 1, S]


class KeyProjection(nn.Module):
    """When `shared`, all heads read the same keys and values, which is most of the saving on long memories."""

    def __init__(self, width: int, heads: int, shared: bool) -> None:
        super().__init__()
        self.heads = 1 if shared else heads
        self.key, self.value = (Linear(width, width // heads * self.heads, bias=False) for _ in range(2))

    def forward(self, memory: Tensor, mask: Tensor) -> Keys:
        key, value = (layer(memory).unflatten(-1, (self.heads, -1)).transpose(1, 2) for layer in (self.key, self.value))
        return Keys(key, value, mask_bias(mask))


class Rotation(NamedTuple):
    """Rotary positions. An odd head size leaves its last channel unrotated."""

    cos: Tensor  # [N, 1, 1, d // 2]
    sin: Tensor

    @classmethod
    def at(cls, positions: Tensor, head_size: int) -> "Rotation":
        half = head_size // 2
        angles = positions[:, None, None, None] * 10_000 ** -(torch.arange(half, device=positions.device) / half)
        return cls(angles.cos(), angles.sin())

    def apply(self, x: Tensor) -> Tensor:
        half = self.cos.shape[-1]
        cos, sin = self.cos.to(x.dtype), self.sin.to(x.dtype)
        first, second, rest = x.split([half, half, x.shape[-1] - 2 * half], -1)
        return torch.cat([first * cos - second * sin, first * sin + second * cos, rest], -1)


class Dropout(nn.Module):
    """Dropout from the training's own generator, which leaves the caller's random state alone.

    One 64-bit draw decides eight elements, which on a CPU is ten times faster than `nn.Dropout`.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.threshold = round(256 * rate)  # an element is dropped if its random byte is below this

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.threshold):
            return x
        keep_rate = 1 - self.threshold / 256
        if not x.is_cpu:  # MPS cannot draw from the full range of 64 bits
            return x * torch.empty_like(x).bernoulli_(keep_rate, generator=dropout_generator.get()) / keep_rate
        draws = x.new_empty(x.numel() // 8 + 1, dtype=torch.int64)
        draws.random_(-(2**63), None, generator=dropout_generator.get())
        random_bytes = draws.view(torch.uint8)[: x.numel()].view(x.shape)
        # 1 where the byte reaches the threshold, and else 0. A comparison and a cast would be slower.
        kept = random_bytes.clamp_(self.threshold - 1, self.threshold).sub_(self.threshold - 1)
        return x * kept.to(x.dtype).div_(keep_rate)


class FeedForward(nn.Sequential):
    def __init__(self, width: int, hidden: int, out: int | None = None) -> None:
        super().__init__(Linear(width, hidden), nn.SiLU(), Linear(hidden, out or width, bias=False))


class Block(nn.Module):
    """Self-attention, optional cross-attention and a feed-forward, each after an RMSNorm."""

    def __init__(self, width: int, heads: int, feed_forward: int, dropout: float, cross: bool) -> None:
        super().__init__()
        self.heads = heads
        self.query_key_value = Linear(width, 3 * width, bias=False)
        self.self_out = Linear(width, width, bias=False)
        if cross:
            self.cross_query = Linear(width, width, bias=False)
            self.cross_out = Linear(width, width, bias=False)
        self.feed_forward = FeedForward(width, feed_forward)
        self.dropout = Dropout(dropout)

    def forward(
        self,
        x: Tensor,  # [N, D]
        packing: Packing,
        memory: Keys | None = None,
        bias: Tensor | None = None,
        rotation: Rotation | None = None,
        cache: Tensor | None = None,  # [2, N, H, T, d] whose last position is this step's to write
        needed: Tensor | None = None,  # of a full grid, the only places to return
    ) -> Tensor:
        projected = self.query_key_value(norm(x)).unflatten(-1, (3, self.heads, -1))  # [N, 3, H, d]
        if rotation is not None:
            query_key, value = projected.split([2, 1], 1)
            projected = torch.cat([rotation.apply(query_key), value], 1)
        if cache is None:
            query, key, value = packing.unpack(projected).permute(2, 0, 3, 1, 4).contiguous()
            if needed is not None:
                packing, x = packing._replace(places=needed), x.index_select(0, needed)
            mixed = packing.pack(attend(query, key, value, bias).transpose(1, 2))
        else:
            cache[:, :, :, -1] = projected[:, 1:].transpose(0, 1)
            mixed = attend(projected[:, 0, :, None], cache[0], cache[1], None)
        x = x + self.dropout(self.self_out(mixed.flatten(1)))
        if memory is not None:
            query = packing.unpack(self.cross_query(norm(x)))  # [B, T, D]
            # Heads that share their keys are just more queries.
            heads = query.view(packing.rows, -1, *memory.key.shape[1::2]).transpose(1, 2)
            mixed = attend(heads, *memory).transpose(1, 2).reshape(query.shape)
            x = x + self.dropout(self.cross_out(packing.pack(mixed)))
        return x + self.dropout(self.feed_forward(norm(x)))
