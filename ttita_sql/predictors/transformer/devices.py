"""Where the network runs, in what precision and in batches of what size."""

import torch

from ...errors import TtitaError


def choose_device(name: str) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    device = torch.device(next(kind for kind in available if available[kind]) if name == "auto" else name)
    if not available[device.type] or (device.index or 0) >= max(1, torch.cuda.device_count()):
        raise TtitaError(f"PyTorch finds no device {name!r} here. Use device := 'auto' or 'cpu'.")
    return device


def training_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware computes in it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def decoding_precision(device: torch.device) -> torch.autocast:
    """Not bfloat16: its rounding is coarse enough that a row's text would depend on its batch."""
    return torch.autocast(device.type, torch.float16, enabled=device.type == "cuda")


def batch_scale(device: torch.device) -> int:
    """How many times larger than a CPU's a batch should be when filling. A CPU's is sized to its cache."""
    if device.type == "cuda":
        return max(1, min(64, int(torch.cuda.get_device_properties(device).total_memory) // 2**30))
    return 1 if device.type == "cpu" else 4
