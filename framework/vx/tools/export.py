"""`vx export`."""

import io
import json
import logging
import os
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn import functional as F

from vx.console import note
from vx.errors import UserError
from vx.files import atomic
from vx.runs.model_file import Card, model_path, read_model, rebuild
from vx.training.model import Model
from vx.training.weights import copy_weights

TOLERANCE = 1e-3  # Of the outputs' largest value.
OPSET = 18


def export(run: str | os.PathLike[str], out: str | Path = "model.onnx") -> Path:
    """Write the model as .onnx, or its backbone's weights as .safetensors, .pt or .pth."""
    source, target = model_path(run), Path(out)
    kind = target.suffix.lower()
    if kind not in (".onnx", ".safetensors", ".pt", ".pth"):
        raise UserError(
            f"Name the file .onnx for the model, or .safetensors or .pth for its backbone, not {out}."
        )
    if target.is_file() and _is_model_file(target):
        raise UserError(f"{target} is a trained vx model. Export to another name.")
    card, weights = read_model(source)
    model = rebuild(card, weights, source)
    if kind == ".onnx":
        content = _to_onnx(model, card)
    elif kind == ".safetensors":
        content = save(copy_weights(model.backbone))
    else:
        torch.save(copy_weights(model.backbone), buffer := io.BytesIO())
        content = buffer.getvalue()
    with atomic(target) as file:
        file.write(content)
    return target


def _is_model_file(path: Path) -> bool:
    with path.open("rb") as file:
        return b'{"__metadata__":{"vx"' in file.read(64)


class Deployed(nn.Module):
    """Images from 0 to 1 -> calibrated probabilities, if there is a head, and features."""

    def __init__(self, model: Model, card: Card) -> None:
        super().__init__()
        self.model, self.card = model, card
        self.outputs = ["probabilities", "features"] if card.has_head else ["features"]

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        features = self.model.features(images)
        if not self.card.has_head:
            return (features,)
        return (self.model.head(features) / self.card.temperature).softmax(1), features


def _to_onnx(model: Model, card: Card) -> bytes:
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise UserError("ONNX needs vx's onnx extra: pip install onnx onnxruntime onnxscript")
    import onnx

    deployed = Deployed(model, card).eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            deployed,
            (_test_images(2, card.image_size),),
            input_names=["images"],
            output_names=deployed.outputs,
            dynamic_shapes=({0: "batch"},),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program
    graph = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # Stack traces, with paths of this computer.
    metadata = {
        "classes": json.dumps(card.classes if card.has_head else [], ensure_ascii=False),
        "image_size": str(card.image_size),
        "resize": card.resize,
        "input": "float32 [batch, 3, image_size, image_size], RGB from 0 to 1. The graph normalises it.",
    }
    onnx.helper.set_model_props(graph, metadata)
    content: bytes = graph.SerializeToString()
    _verify(content, deployed)
    return content


def _verify(content: bytes, deployed: Deployed) -> None:
    import onnxruntime

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    gaps = []
    for count in (1, 5):  # Neither is the batch size that was traced.
        images = _test_images(count, deployed.card.image_size)
        for theirs, ours in zip(session.run(None, {"images": images.numpy()}), deployed(images), strict=True):
            gaps.append(
                (torch.from_numpy(theirs) - ours.detach()).abs().max()
                / ours.detach().abs().max().clamp_min(1)
            )
    worst = torch.stack(gaps).max().item()
    if not worst <= TOLERANCE:
        raise RuntimeError(
            f"ONNX Runtime's answers differ from the model's by {worst:.2g}. Nothing was written."
        )
    note(f"Checked with ONNX Runtime: the largest difference is {worst:.1g}.")


def _test_images(count: int, size: int) -> Tensor:
    """Smooth patches of colour, which are closer to photographs than noise is."""
    patches = torch.rand(count, 3, 7, 7, generator=torch.Generator().manual_seed(count))
    return F.interpolate(patches, size, mode="bilinear")
