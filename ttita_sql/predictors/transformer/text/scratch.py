"""The large tensors of decoding, which each CPU worker keeps from batch to batch.

The allocator would hand them back to the system, and faulting their pages in again takes longer than filling them.
"""

import math
import threading
from collections.abc import Hashable, Sequence

import torch
from torch import Tensor

SPARE_ROOM = 1.5  # for a later batch that is larger. It takes no memory until it is touched.


class _Buffers(threading.local):
    def __init__(self) -> None:
        self.by_purpose: dict[Hashable, Tensor] = {}


_buffers = _Buffers()


def scratch(purpose: Hashable, shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """An uninitialized tensor, valid until this thread asks for another with the same purpose."""
    if device.type != "cpu":  # PyTorch keeps a GPU's memory itself
        return torch.empty(shape, dtype=dtype, device=device)
    size, buffer = math.prod(shape), _buffers.by_purpose.get((purpose, dtype))
    if buffer is None or len(buffer) < size:
        buffer = _buffers.by_purpose[purpose, dtype] = torch.empty(round(SPARE_ROOM * size), dtype=dtype)
    return buffer[:size].view(shape)
