"""Choosing the device and precision, and getting the most from them."""

import ctypes
import os
import platform
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import torch

from vx.console import note
from vx.data.precision import true_float32
from vx.data.workers import usable_cores
from vx.errors import UserError
from vx.inference.devices import PRECISIONS, check_precision, cpu_precision, device_name, origin_of

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
DTYPES = {name: getattr(torch, name) for name in PRECISIONS}


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype = torch.float32

    def autocast(self) -> torch.autocast:
        is_mixed = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if is_mixed else None, is_mixed)

    @contextmanager
    def repeatable(self) -> Iterator[None]:
        """For scores and embeddings. cuDNN would round float32 to TF32, and pick kernels by a race."""
        cudnn = torch.backends.cudnn
        before = cudnn.benchmark, cudnn.deterministic
        cudnn.benchmark, cudnn.deterministic = False, True
        try:
            with true_float32():
                yield
        finally:
            cudnn.benchmark, cudnn.deterministic = before

    @property
    def exact(self) -> Hardware:
        """The same device in float32."""
        return Hardware(self.device)

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    @property
    def name(self) -> str:
        if self.device.type == "cuda":
            return torch.cuda.get_device_name(self.device)
        processor = f"{platform.machine()}, {torch.backends.cpu.get_cpu_capability()}"
        return f"{self.device.type.upper()} ({processor}, threads: {torch.get_num_threads()})"


def choose_hardware(device: str = "auto", precision: str = "auto") -> Hardware:
    """`auto` is VX_DEVICE if that is set, and else the fastest device that works."""
    check_precision(precision)
    if torch.get_num_threads() > usable_cores() and "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(usable_cores())  # torch doesn't know of a container's limit.
    chosen = _find_device(str(device))
    if chosen.type == "cuda":
        torch.cuda.set_device(chosen)
        torch.backends.cudnn.benchmark = True
    return Hardware(chosen, DTYPES.get(precision) or _fastest_dtype(chosen))


def _find_device(asked: str) -> torch.device:
    name, origin = device_name(asked), origin_of(asked)
    kind, _, number = name.partition(":")
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if kind == "auto":
        kind = next(each for each, is_there in available.items() if is_there)
    if not available[kind]:
        raise UserError(
            f"{origin} is '{name}', but PyTorch finds no {kind} device here. Use 'auto' or 'cpu'."
        )
    if kind != "cuda":
        return torch.device(kind)
    index, count = int(number or 0) + int(os.environ.get("LOCAL_RANK", 0)), torch.cuda.device_count()
    if index >= count:
        raise UserError(
            f"There is no cuda:{index}: PyTorch finds {count} GPUs here. Check --device and --devices."
        )
    if reason := _lacks_kernels(index):
        if name != "auto":
            raise UserError(reason)
        _say_once(f"Using the CPU. {reason}")
        return torch.device("cpu")
    return torch.device(kind, index)


def _lacks_kernels(index: int) -> str:
    """Why this build of PyTorch can't run on a GPU that it sees, or nothing if it can."""
    with warnings.catch_warnings(action="ignore"):  # PyTorch says the same at length.
        major, minor = torch.cuda.get_device_capability(index)
    built = [match for arch in torch.cuda.get_arch_list() if (match := re.match(r"(sm|compute)_(\d+)", arch))]
    for kind, number in (match.groups() for match in built):
        # Machine code runs within its generation, and PTX on anything later.
        if int(number) <= 10 * major + minor and (kind == "compute" or int(number) // 10 == major):
            return ""
    if not built:  # ROCm.
        return ""
    return (
        f"This build of PyTorch has no kernels for the {torch.cuda.get_device_name(index)} (compute "
        f"capability {major}.{minor}). https://pytorch.org/get-started lists builds for other CUDA versions."
    )


@cache
def _say_once(text: str) -> None:
    note(text, "yellow")


def _fastest_dtype(device: torch.device) -> torch.dtype:
    """Half precision is slower than float32 where it is emulated."""
    if device.type != "cuda":
        dtype: torch.dtype = DTYPES[cpu_precision() if device.type == "cpu" else "float32"]
        return dtype
    if torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    # GTX 16xx cards are of a generation with tensor cores, but have none.
    generation, _ = torch.cuda.get_device_capability(device)
    has_tensor_cores = generation >= 7 and "GTX" not in torch.cuda.get_device_name(device)
    return torch.float16 if has_tensor_cores else torch.float32


def is_out_of_memory(error: RuntimeError) -> bool:
    """CUDA, cuDNN and MPS have no exception class in common."""
    return isinstance(error, torch.OutOfMemoryError) or bool(
        re.search("out of memory|ALLOC_FAILED", str(error))
    )


def keep_freed_memory() -> None:
    """Stop glibc from handing activations back to the kernel at each step, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
