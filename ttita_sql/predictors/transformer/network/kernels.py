"""The network's basic operations, each in the form that PyTorch 2.13 runs fastest on the device at hand."""

import torch
from torch import Tensor
from torch.nn import functional as F

from .shapes import round_up

# PyTorch gives float32 products to MKL, which leaves AVX-512 unused on AMD processors. oneDNN uses it on any.
WIDE_VECTORS = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
CACHED_VALUES = 2**19  # about as many as a CPU's cache holds
FEW_KEYS, FEW_QUERIES = 32, 8
CACHED_SCORES = 2**11  # up to this many for a head, two plain products beat a CPU's fused attention


def compute_dtype(x: Tensor) -> torch.dtype:
    device = x.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else x.dtype


def rows_at_a_time(matrix: Tensor) -> int:
    """How many rows a chain of operations should take at once, for a CPU to keep what they pass on in its cache."""
    return round_up(CACHED_VALUES // matrix.shape[1] + 1, 32) if matrix.is_cpu else len(matrix)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    rows = x.numel() // x.shape[-1]
    if not (WIDE_VECTORS and x.is_cpu and rows >= 32 and torch.is_inference_mode_enabled()):
        return F.linear(x, weight, bias)
    flat, padding = x.reshape(rows, -1), round_up(rows, 32) - rows
    if padding:
        flat = torch.cat([flat, flat[:padding]])
    out = torch.ops.mkldnn._linear_pointwise(flat, weight, bias, "none", [], "")
    return out[:rows].view(*x.shape[:-1], -1)


def norm(x: Tensor) -> Tensor:
    """RMSNorm of [N, D]. It has no fused kernel on a CPU, but weight norm's does the same sum."""
    if x.is_cpu:
        return torch._weight_norm(x + 1e-12, x.new_full((len(x), 1), x.shape[1] ** 0.5))
    return F.rms_norm(x, x.shape[-1:], eps=1e-6)


def lookup(table: Tensor, ids: Tensor) -> Tensor:
    """An embedding. On a CPU the gradient of `index_select` is several times faster than `F.embedding`'s.

    On CUDA it is the other way round. There the gradient is summed in no fixed order, so training does not repeat.
    """
    if table.is_cpu:
        return table.index_select(0, ids.flatten()).view(*ids.shape, table.shape[-1])
    return F.embedding(ids, table)


def dot_products(query: Tensor, key: Tensor) -> Tensor:
    """[..., T, S] of queries [..., T, d] and keys [..., S, d]. A CPU is quicker with the longer side on the left."""
    is_turned = query.is_cpu and (query.shape[-2] <= FEW_QUERIES or key.shape[-2] < FEW_KEYS)
    return (key @ query.mT).mT if is_turned else query @ key.mT


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
    """[B, H, T, d] queries over [B, H, S, d] keys."""
    if _fused_attention_pays(query, key):
        return F.scaled_dot_product_attention(query, key, value, None if bias is None else bias.to(query.dtype))
    scores = dot_products(query * query.shape[-1] ** -0.5, key)
    if bias is not None:
        scores = scores + bias.to(scores.dtype)
    if (
        query.is_cpu and key.shape[2] < FEW_KEYS
    ):  # too few to fill a vector register, so the softmax runs across the queries
        return scores.permute(3, 0, 1, 2).softmax(0).permute(1, 2, 0, 3).contiguous().mT @ value
    return scores.softmax(-1) @ value


def _fused_attention_pays(query: Tensor, key: Tensor) -> bool:
    """Only on a CPU, and not in training, which is what uses bfloat16: the fused kernel's gradient is slow.

    On recent CUDA cards the fused call goes to cuDNN. That builds a plan for each new shape, which decoding has at
    every step, and it fails above 65,535 sequences.
    """
    queries, keys = query.shape[2], key.shape[2]
    return query.is_cpu and query.dtype != torch.bfloat16 and (queries == 1 or queries * keys > CACHED_SCORES)
