"""Where the network runs, in what precision and in batches of what size."""

from functools import cache

import numpy as np
import torch

from ...errors import TtitaError

MAX_BATCH_SCALE = 64
MPS_BATCH_SCALE = 4  # a guess, as no Apple GPU has been measured
# CUDA has an exception class for this. MPS raises a plain RuntimeError with one of these messages.
OUT_OF_MEMORY_MESSAGES = ("out of memory", "Invalid buffer size")


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return _default_device()
    device = torch.device(name)
    if not _is_present(device):
        raise TtitaError(f"PyTorch finds no device {name!r} here. Use device := 'auto' or 'cpu'.")
    if failure := _why_unusable(device):
        raise TtitaError(
            f"PyTorch cannot compute on the device {name!r}: {failure}. "
            "Install a build of PyTorch that supports it, or use device := 'cpu'."
        )
    return device


@cache
def _default_device() -> torch.device:
    """CUDA if it works, and else the CPU. MPS must be asked for, because it has not been tested on real hardware."""
    cuda = torch.device("cuda")
    return cuda if _is_present(cuda) and not _why_unusable(cuda) else torch.device("cpu")


def _is_present(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_available() and (device.index or 0) < torch.cuda.device_count()
    return device.type == "cpu" or torch.backends.mps.is_available()


def _why_unusable(device: torch.device) -> str | None:
    """A card that is too old for the installed build counts as available, and only fails when it runs a kernel."""
    try:
        square = torch.ones(8, 8, device=device)
        (square @ square).sum().item()
    except RuntimeError as error:
        return str(error).partition("\n")[0].rstrip(".")
    return None


def to_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


def is_out_of_memory(error: RuntimeError) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or any(message in str(error) for message in OUT_OF_MEMORY_MESSAGES)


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
        gigabytes = int(torch.cuda.get_device_properties(device).total_memory) // 2**30
        return max(1, min(MAX_BATCH_SCALE, gigabytes))
    return 1 if device.type == "cpu" else MPS_BATCH_SCALE
