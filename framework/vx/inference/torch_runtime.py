"""Running a backbone in torch, and choosing when to compile it instead."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn import functional as F

from vx.arrays import Floats
from vx.data.dataset import Pixels
from vx.data.hashes import digest
from vx.data.transfer import to_float
from vx.errors import UserError
from vx.inference.compiled import CompiledRuntime
from vx.inference.hardware import Hardware, is_out_of_memory, keep_freed_memory
from vx.inference.model import Model, evaluating
from vx.inference.runtime import Runtime
from vx.inference.weights import fingerprint

# Below either, a network is too quick to repay compiling, or to be worth half precision's rounding.
LARGE_SIZE, LARGE_PARAMETERS = 96, 1_000_000

_room: WeakKeyDictionary[Model, int] = WeakKeyDictionary()  # The most images that a device took at once.


def runtime_for(model: Model, size: int, hardware: Hardware) -> Runtime:
    """The model must be on the hardware's device."""
    keep_freed_memory()
    plain = TorchRuntime(model, size, hardware)
    is_supported = hardware.device.type == "cpu" and hardware.precision != "float16" and find_spec("openvino")
    if model.frozen and is_large(model, size) and is_supported:
        return CompiledRuntime(plain.identity, size, model.parts, hardware.precision, lambda: plain)
    return plain


def is_large(model: Model, size: int) -> bool:
    return size >= LARGE_SIZE and sum(p.numel() for p in model.backbone.parameters()) >= LARGE_PARAMETERS


def for_scoring(model: Model, size: int, hardware: Hardware) -> Hardware:
    return hardware if is_large(model, size) else hardware.exact


@dataclass(frozen=True)
class TorchRuntime:
    model: Model
    size: int
    hardware: Hardware

    @property
    def parts(self) -> Mapping[str, int]:
        return self.model.parts

    @property
    def batch_size(self) -> int:
        if self.hardware.device.type == "cpu":  # As many as keep the activations in its cache.
            return max(1, min(8 * 224**2 // self.size**2, 128))
        return max(1, min(256 * 224**2 // self.size**2, 1024))

    @property
    def name(self) -> str | None:
        if not self.model.frozen:
            return None
        return digest(self.identity, "torch", self.hardware.precision, self.hardware.device.type)

    @cached_property
    def identity(self) -> str:
        """The same weights can be wired in two ways, so the answer to a fixed picture is in it too."""
        weights = {k: v for k, v in self.model.state_dict().items() if not k.startswith("head.")}
        ramp = (torch.arange(self.size**2 * 3) * 7 % 251).to(torch.uint8).view(1, self.size, self.size, 3)
        weights["answer"] = TorchRuntime(self.model, self.size, self.hardware.exact)(ramp)
        return digest(fingerprint(weights), self.size)

    def run(self, batches: Iterable[Pixels]) -> Iterator[Floats]:
        for pixels in batches:
            # Kernels round differently at each batch size, and an answer mustn't depend on its company.
            lacking = max(0, self.batch_size - len(pixels)) if self.model.frozen else 0
            yield self(F.pad(torch.from_numpy(pixels), (0, 0) * 3 + (0, lacking)))[: len(pixels)].numpy()

    def unpadded(self, pixels: Pixels) -> Floats:
        return self(torch.from_numpy(pixels)).numpy()

    def __call__(self, pixels: Tensor) -> Tensor:
        """A batch that the device has no room for goes in smaller pieces from then on."""
        while True:
            most = min(len(pixels), _room.get(self.model, len(pixels)))
            try:
                with evaluating(self.model), self.hardware.autocast(), self.hardware.repeatable():
                    pieces = (to_float(piece, self.hardware.device) for piece in pixels.split(most))
                    return torch.cat([self.model.features(piece).float() for piece in pieces]).cpu()
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if most == 1:
                    raise UserError(
                        f"The GPU has no room for even one image of {pixels.shape[1]} px. Close other "
                        "programs that use it, or add --device cpu."
                    ) from error
                _room[self.model] = most // 2
