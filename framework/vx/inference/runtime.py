"""What runs a backbone. Another runtime is a class beside `TorchRuntime`, chosen in `runtime_for`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Protocol
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from vx.data.transfer import to_float
from vx.errors import UserError
from vx.inference.hardware import Hardware, is_out_of_memory
from vx.inference.model import Model, evaluating

_room: WeakKeyDictionary[Model, int] = WeakKeyDictionary()  # The most images that a device took at once.


class Runtime(Protocol):
    @property
    def name(self) -> str:
        """Cached features are kept apart by this."""

    def batch_size(self, size: int) -> int: ...

    def session(self) -> AbstractContextManager[None]:
        """Held around a series of calls, to share their setting up. A call also works without it."""

    def __call__(self, pixels: Tensor) -> Tensor:
        """uint8 [N, size, size, 3] -> float32 features [N, width] on the CPU."""


def runtime_for(model: Model, hardware: Hardware) -> Runtime:
    return TorchRuntime(model, hardware)


@dataclass(frozen=True)
class TorchRuntime:
    model: Model
    hardware: Hardware

    @property
    def name(self) -> str:
        return f"torch {self.hardware.precision} {self.hardware.device.type}"

    def batch_size(self, size: int) -> int:
        if self.hardware.device.type == "cpu":  # As many as keep the activations in its cache.
            return max(1, min(8 * 224**2 // size**2, 128))
        return max(1, min(128 * 224**2 // size**2, 1024))

    @contextmanager
    def session(self) -> Iterator[None]:
        with evaluating(self.model), self.hardware.autocast():  # Within one autocast, weights are cast once.
            yield

    def __call__(self, pixels: Tensor) -> Tensor:
        """A batch that the device has no room for goes in smaller pieces from then on."""
        while True:
            most = min(len(pixels), _room.get(self.model, len(pixels)))
            try:
                with self.session(), self.hardware.repeatable():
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
