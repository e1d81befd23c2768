"""What can be told of the device and its precision without importing torch."""

import os
import platform
import shutil
from importlib import import_module
from pathlib import Path

from vx.errors import UserError
from vx.limits import DEVICE_HINT, DEVICE_NAME

PRECISIONS = ("float32", "bfloat16", "float16")
GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")  # NVIDIA's, AMD's, and any under WSL.


def device_name(asked: str) -> str:
    """`auto` is VX_DEVICE if that is set."""
    name = (os.environ.get("VX_DEVICE") or "auto" if asked == "auto" else str(asked)).strip().lower()
    if not DEVICE_NAME.fullmatch(name):
        raise UserError(f"{origin_of(asked)} should be {DEVICE_HINT}, not '{name}'.")
    return name


def origin_of(asked: str) -> str:
    return "VX_DEVICE" if asked == "auto" else "The device"


def check_precision(precision: str) -> None:
    if precision != "auto" and precision not in PRECISIONS:
        raise UserError(f"The precision should be auto, {', '.join(PRECISIONS)}, not '{precision}'.")


def is_surely_cpu(asked: str) -> bool:
    """If not, only torch can tell."""
    if (name := device_name(asked)) != "auto":
        return name == "cpu"
    if platform.system() == "Windows":
        return not shutil.which("nvidia-smi")
    return platform.system() == "Linux" and not any(Path(driver).exists() for driver in GPU_DRIVERS)


def cpu_features() -> list[str]:
    """The processor's instruction sets, and any limit on those that torch and OpenVINO use."""
    features = import_module("numpy._core._multiarray_umath").__cpu_features__
    return [*(name for name, is_there in features.items() if is_there), _instruction_limit()]


def cpu_precision() -> str:
    """The fastest. bfloat16 is slower than float32 where it is emulated."""
    limit = _instruction_limit()
    is_allowed = limit in ("", "ALL", "DEFAULT") or any(
        part in limit for part in ("BF16", "FP16", "AMX", "AVX10")
    )
    return "bfloat16" if is_allowed and "AVX512BF16" in cpu_features() else "float32"


def _instruction_limit() -> str:
    return (os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA", "")).upper()
