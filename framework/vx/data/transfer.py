"""Moving data to the training device without waiting for it."""

import torch
from numpy.typing import ArrayLike
from torch import Tensor


def send(values: Tensor | ArrayLike, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """A copy from ordinary memory would wait for a GPU's queued work. One from pinned memory doesn't."""
    tensor = torch.as_tensor(values, dtype=dtype)
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def memory_format(device: torch.device) -> torch.memory_format:
    """Convolutions are fastest channels-last, but on MPS that has given crashes and wrong values."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def to_float(pixels: Tensor, device: torch.device) -> Tensor:
    """uint8 [N, side, side, 3] as floats [N, 3, side, side] from 0 to 1."""
    images = send(pixels, device).permute(0, 3, 1, 2).contiguous(memory_format=memory_format(device))
    return images.float().div_(255)
