"""Opening a saved model. One that this machine has compiled before opens without torch or its plugin."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vx.cache import read_record, write_record
from vx.components.registry import BUILT_IN, models
from vx.data.hashes import digest
from vx.errors import UserError
from vx.inference.compiled import CompiledRuntime
from vx.inference.decision import Decision
from vx.inference.devices import check_precision, cpu_precision, is_surely_cpu
from vx.inference.encoder import Encoder
from vx.inference.runtime import Runtime
from vx.runs.card import Card, read_card
from vx.runs.tensors import check_tensors, decision_of, read_decision

if TYPE_CHECKING:
    from torch import Tensor

    from vx.inference.hardware import Hardware
    from vx.inference.model import Model
    from vx.inference.torch_runtime import TorchRuntime

# With a built-in plugin's own file, these decide how its network is wired.
WIRING = ("torch", "torchvision", "timm", "openvino", "vx.inference.model", "vx.inference.pooling")


@dataclass(frozen=True)
class Network:
    """A frozen model that is built only if it has to be."""

    description: Mapping[str, Any]  # Its plugin's `name`, and all else that it is built from.
    size: int
    build: Callable[[], Model]

    def runtime(self, device: str = "auto", precision: str = "auto") -> Runtime:
        check_precision(precision)
        known = read_record("networks", key) if (key := self._key()) else None
        if known and is_surely_cpu(device) and precision != "float16":
            chosen = cpu_precision() if precision == "auto" else precision
            parts = dict(known["parts"])
            return CompiledRuntime(
                known["identity"], self.size, parts, chosen, lambda: self._in_torch(chosen)
            )
        from vx.inference.hardware import choose_hardware

        return self.runtime_on(choose_hardware(device, precision))

    def runtime_on(self, hardware: Hardware) -> Runtime:
        from vx.inference.model import place
        from vx.inference.torch_runtime import runtime_for

        runtime = runtime_for(place(self.build(), hardware.device), self.size, hardware)
        if isinstance(runtime, CompiledRuntime) and (key := self._key()):
            write_record(
                "networks", key, {"identity": runtime.identity, "parts": list(runtime.parts.items())}
            )
        return runtime

    def _in_torch(self, precision: str) -> TorchRuntime:
        from vx.inference.hardware import choose_hardware
        from vx.inference.model import place
        from vx.inference.torch_runtime import TorchRuntime

        hardware = choose_hardware("cpu", precision)
        return TorchRuntime(place(self.build(), hardware.device), self.size, hardware)

    def _key(self) -> str | None:
        """None for another package's plugin, since there is no telling which code that runs."""
        try:
            entry = models.find(str(self.description.get("name")))
        except UserError:  # Building it says what is missing.
            return None
        if entry.package != BUILT_IN:
            return None
        specs = [find_spec(module) for module in (entry.module, *WIRING)]
        stamps = [Path(spec.origin).stat().st_mtime_ns if spec and spec.origin else None for spec in specs]
        return digest(self.description, self.size, stamps)


@dataclass(frozen=True)
class Opened:
    card: Card
    network: Network
    encoder: Encoder
    decision: Decision


def open_model(path: Path, device: str = "auto", precision: str = "auto") -> Opened:
    """`auto` is half precision if the model was scored so and this device is made for it."""
    card = read_card(path)
    check_tensors(path, card)

    @cache
    def build() -> Model:
        from vx.runs.model_file import read_model, rebuild

        now, weights = read_model(path)
        if now.sha256 != card.sha256:
            raise UserError(f"{path} has been replaced since it was loaded. Load it again.")
        return rebuild(card, weights, path)

    return _opened(card, build, read_decision(path, card), device, precision)


def open_saved(card: Card, weights: Mapping[str, Tensor], device: str = "auto") -> Opened:
    """The same for a model file that has been read."""
    from vx.runs.model_file import rebuild

    build = cache(lambda: rebuild(card, weights, "The model"))
    return _opened(card, build, decision_of(card, weights), device, "auto")


def _opened(
    card: Card, build: Callable[[], Model], decision: Decision, device: str, precision: str
) -> Opened:
    network = _network_of(card, build)
    runtime = network.runtime(
        device, "float32" if (precision, card.precision) == ("auto", "float32") else precision
    )
    return Opened(card, network, Encoder(runtime, card.pixel_range), decision)


def prepare_model(path: Path, model: Model, hardware: Hardware) -> None:
    """Let a file that was just written from this model open quickly even the first time."""
    _network_of(read_card(path), lambda: model).runtime_on(hardware)


def _network_of(card: Card, build: Callable[[], Model]) -> Network:
    rest = {
        "package": card.package,
        "pooled": card.pooled,
        "classes": len(card.classes),
        "weights": card.sha256,
    }
    return Network({"name": card.model.get("name"), "options": card.model, **rest}, card.image_size, build)
