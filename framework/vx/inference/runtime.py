"""What runs a backbone. `runtime_for` in torch_runtime.py chooses one."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from typing import Any, Protocol

from vx.arrays import Floats
from vx.data.dataset import Pixels


class Runtime(Protocol):
    @property
    def size(self) -> int: ...

    @property
    def parts(self) -> Mapping[str, int]:
        """The name and width of each part of the features."""

    @property
    def batch_size(self) -> int: ...

    @property
    def name(self) -> str | None:
        """It stands for all that decides the features, and names their cache. None while the model learns."""

    def run(self, batches: Iterable[Pixels]) -> Iterator[Floats]:
        """uint8 [N, size, size, 3] -> features [N, width], for each batch. It may read ahead."""


def import_openvino() -> Any:
    """Its converter reports each use to its makers, unless the module for that can't be imported."""
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    return import_module("openvino")


def import_onnxruntime() -> Any:
    """It too reports by default, from the moment that it is imported."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    onnxruntime = import_module("onnxruntime")
    onnxruntime.disable_telemetry_events()
    return onnxruntime
