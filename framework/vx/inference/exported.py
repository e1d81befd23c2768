"""Answering from an exported ONNX file alone, in ONNX Runtime."""

import json
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from vx.data.dataset import Pixels
from vx.data.decode import Decoder, Source
from vx.data.depth import PixelRange
from vx.data.workers import map_ahead, own_cores
from vx.errors import UserError
from vx.inference.decision import Answers
from vx.inference.feeding import Faults, Feeder
from vx.inference.runtime import import_onnxruntime
from vx.limits import MAX_IMAGE_SIZE
from vx.targets.target import target_named

Outputs = dict[str, Any]  # The graph's, by name.


def open_session(model: Path | bytes, threads: int) -> Any:
    if not find_spec("onnxruntime"):
        raise UserError("An ONNX file needs ONNX Runtime: pip install onnxruntime")
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def as_input(pixels: Pixels) -> dict[str, Any]:
    return {"images": pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C") / 255}


class Exported:
    """Each core takes one image at a time."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise UserError(f"{path} doesn't exist.")
        try:
            self._session = open_session(path, threads=1)
            metadata = self._session.get_modelmeta().custom_metadata_map
            self.classes: list[str] = [str(name) for name in json.loads(metadata["classes"])]
            self.target = target_named(metadata.get("target", "one_class"), self.classes)
            size = int(metadata["image_size"])
            pixel_range = TypeAdapter[PixelRange](PixelRange).validate_json(
                metadata.get("pixel_range", '"image"')
            )
            if not 0 < size <= MAX_IMAGE_SIZE:
                raise ValueError(f"an image_size of {size}")
        except UserError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no base class.
            cause = f"{type(error).__name__}: {error}".partition("\n")[0][:200]
            raise UserError(f"{path} is damaged, or wasn't written by `vx export` ({cause}).") from error
        self._names = [output.name for output in self._session.get_outputs()]
        self._feeder = Feeder(Decoder(size, pixel_range), batch_size=1)

    def stream(self, sources: Iterable[Source]) -> Iterator[tuple[Faults, Outputs | None]]:
        return self._feeder.feed(self._run, ((source, None) for source in sources))

    def answers(self, outputs: Outputs) -> Answers:
        """A file of format 1 gives only probabilities."""
        probabilities = outputs["probabilities"]
        guesses = outputs.get("answer", probabilities.argmax(1))
        confidence, labels = (
            self.target.confidence(probabilities, guesses).tolist(),
            self.target.decode(guesses),
        )
        return Answers(probabilities, guesses, labels, confidence, outputs.get("unknown"))

    def _run(self, batches: Iterable[Pixels]) -> Iterator[Outputs]:
        def infer(pixels: Pixels) -> Outputs:
            return dict(zip(self._names, self._session.run(None, as_input(pixels)), strict=True))

        return map_ahead(infer, batches, ahead=4 * own_cores(), threads=own_cores())
