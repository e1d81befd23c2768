"""Choosing the device and precision, and getting the most from them."""

import ctypes
import os
import platform
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import torch

from vx.errors import UserError

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bfloat16: bool = False

    def autocast(self, cache: bool = True) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16, cache_enabled=cache)

    def repeatable(self) -> AbstractContextManager[object]:
        """For scores and embeddings. cuDNN would round float32 to TF32, and pick kernels by a race."""
        if self.device.type != "cuda":
            return nullcontext()
        return torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False)

    @property
    def exact(self) -> "Hardware":
        """The same device in float32, which every reported score uses."""
        return Hardware(self.device)

    @property
    def precision(self) -> str:
        return "bfloat16" if self.bfloat16 else "float32"

    @property
    def name(self) -> str:
        if self.device.type == "cuda":
            return torch.cuda.get_device_name(self.device)
        processor = f"{platform.machine()}, {torch.backends.cpu.get_cpu_capability()}"
        return f"{self.device.type.upper()} ({processor}, threads: {torch.get_num_threads()})"


def choose_hardware(device: str = "auto", precision: str = "auto") -> Hardware:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if device == "auto":
        device = next(name for name, there in available.items() if there)
    if not available[device]:
        raise UserError(f"PyTorch finds no {device} device here. Leave the device at 'auto'.")
    chosen = torch.device(device)
    if device == "cuda":
        chosen = torch.device(device, int(os.environ.get("LOCAL_RANK", 0)))
        if chosen.index >= torch.cuda.device_count():
            raise UserError(f"There are only {torch.cuda.device_count()} GPUs here. Lower --devices.")
        torch.cuda.set_device(chosen)
        torch.backends.cudnn.benchmark = True
    return Hardware(chosen, _has_bfloat16(device) if precision == "auto" else precision == "bfloat16")


def _has_bfloat16(device: str) -> bool:
    """Emulated bfloat16 is slower than float32."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def keep_freed_memory() -> None:
    """Stop glibc from handing activations back to the kernel at each step, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
