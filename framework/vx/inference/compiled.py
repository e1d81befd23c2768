"""Running a frozen backbone in OpenVINO. Once it is compiled and cached, that needs no torch."""

import io
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from vx.arrays import Floats
from vx.cache import read_blob, write_blob
from vx.console import note
from vx.data.dataset import Pixels
from vx.data.hashes import digest
from vx.data.workers import map_ahead, own_cores
from vx.inference.devices import cpu_features
from vx.inference.runtime import import_openvino

if TYPE_CHECKING:
    from vx.inference.torch_runtime import TorchRuntime

VERSION = 1  # Part of the cache's keys. Raise it when a change here or in converting.py changes features.


@dataclass(frozen=True)
class CompiledRuntime:
    """Each core takes one image at a time, so none waits for another, and there is no batch to depend on."""

    identity: str
    size: int
    parts: Mapping[str, int]
    precision: str
    in_torch: Callable[[], TorchRuntime]  # To compile, or to run if that can't be done.
    batch_size = 1

    @property
    def name(self) -> str:
        return digest(self.identity, "openvino", VERSION, self.precision)

    def run(self, batches: Iterable[Pixels]) -> Iterator[Floats]:
        rest = iter(batches)
        if not (first := list(islice(rest, 1))):  # There is no need to open the network.
            return iter(())
        if self._network is None:
            return map(self.in_torch().unpadded, chain(first, rest))
        network, own = self._network, threading.local()

        def infer(pixels: Pixels) -> Floats:
            if not hasattr(own, "request"):
                own.request = network.create_infer_request()
            return np.concatenate([own.request.infer(image[None])[0] for image in pixels])

        return map_ahead(infer, chain(first, rest), ahead=4 * own_cores(), threads=own_cores())

    @cached_property
    def _network(self) -> Any:
        """None if OpenVINO can't take it. The cache remembers that as an empty file."""
        openvino = import_openvino()
        settings = {
            "INFERENCE_PRECISION_HINT": {"float32": "f32", "bfloat16": "bf16"}[self.precision],
            "NUM_STREAMS": own_cores(),
            "INFERENCE_NUM_THREADS": own_cores(),
            "ENABLE_HYPER_THREADING": True,
            "ENABLE_CPU_PINNING": False,  # Two runs would pin themselves to the same cores.
        }
        key = digest(self.name, openvino.__version__, cpu_features())
        blob = read_blob("networks", key)
        if blob:
            stored = openvino.Tensor(np.asarray(blob), shared_memory=True)
            network = openvino.Core().import_model(stored, "CPU", settings)
            network.stored = stored  # It reads its weights from there for as long as it lives.
            return network
        if blob is not None:
            return None
        from vx.inference.converting import CantCompile, compile_backbone

        note("Compiling the network for this processor. That is done once.")
        try:
            network = compile_backbone(self.in_torch(), settings)
        except CantCompile as reason:
            note(
                f"This model runs in torch, which is slower, since OpenVINO can't take it: {reason}", "yellow"
            )
            write_blob("networks", key, b"")
            return None
        network.export_model(stream := io.BytesIO())
        write_blob("networks", key, stream.getbuffer())
        return network
