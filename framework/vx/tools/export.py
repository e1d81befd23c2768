"""`vx export`."""

import json
import logging
import os
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from vx.console import note
from vx.data.depth import DEPTH_RULE
from vx.data.workers import own_cores
from vx.errors import UserError
from vx.inference.converting import smooth_patches
from vx.inference.decision import Decision
from vx.inference.exported import open_session
from vx.inference.hardware import Hardware, choose_hardware
from vx.inference.model import Model, place
from vx.inference.runtime import import_onnxruntime
from vx.inference.weights import copy_weights, dump_weights
from vx.outputs import Output
from vx.runs.card import Card, model_path
from vx.runs.model_file import read_model, rebuild
from vx.runs.tensors import decision_of

TOLERANCE = 1e-3  # Of the outputs' largest value.
OPSET = 18
MAX_ONNX_BYTES = 2_000_000_000  # A protobuf message holds 2 GiB.


def export(run: str | os.PathLike[str], out: str | Path = "model.onnx", *, device: str = "auto") -> Path:
    """Write the model as .onnx, or its backbone's weights as .safetensors, .pt or .pth.

    An ONNX file is checked against the model's answers on `device`.
    """
    source, target = model_path(run), Path(out)
    kind = target.suffix.lower()
    if kind not in (".onnx", ".safetensors", ".pt", ".pth"):
        raise UserError(
            f"Name the file .onnx for the model, or .safetensors or .pth for its backbone, not {out}."
        )
    output, hardware = Output(target, "export").check(), choose_hardware(device, "float32")
    card, weights = read_model(source)
    if kind == ".onnx" and (size := sum(tensor.nbytes for tensor in weights.values())) > MAX_ONNX_BYTES:
        raise UserError(
            f"The weights of {source} take {size / 1e9:.1f} GB, and {MAX_ONNX_BYTES / 1e9:g} GB is the "
            "limit for one ONNX file. Export the backbone as .safetensors instead."
        )
    model = rebuild(card, weights, source)
    if kind == ".onnx":
        return output.write(_to_onnx(Deployed(model, card, decision_of(card, weights)).eval(), hardware))
    return output.write(dump_weights(copy_weights(model.backbone), card.provenance.of_backbone, kind))


class Deployed(nn.Module):
    """Images from 0 to 1 -> features and, if there is a head, calibrated probabilities and the verdict."""

    def __init__(self, model: Model, card: Card, decision: Decision) -> None:
        super().__init__()
        self.model, self.card, self.decision = model, card, decision
        self.outputs = ["probabilities", "features", "answer", "unknown"] if card.has_head else ["features"]

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        features, decision = self.model.features(images).cpu(), self.decision
        if not self.card.has_head:
            return (features,)
        probabilities = decision.probabilities(decision.head(features))
        novelty = decision.novelty(features) if decision.novelty else torch.zeros_like(features[:, 0])
        return probabilities, features, decision.decide(probabilities)[0], novelty > 1


def _to_onnx(deployed: Deployed, hardware: Hardware) -> bytes:
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise UserError("ONNX needs vx's onnx extra: pip install onnx onnxruntime onnxscript")
    import_onnxruntime()  # First, in case the exporter imports it.
    import onnx

    card = deployed.card
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            deployed,
            (smooth_patches(2, card.image_size),),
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
    if card.operating_point:
        metadata["operating_point"] = json.dumps(vars(card.operating_point), ensure_ascii=False)
    if card.pixel_range != "image":
        metadata["pixel_range"] = json.dumps(card.pixel_range)
    if isinstance(card.pixel_range, tuple):
        metadata["deep_images"] = DEPTH_RULE
    onnx.helper.set_model_props(graph, metadata)
    content: bytes = graph.SerializeToString()
    _verify(content, place(deployed, hardware.device), hardware)
    return content


def _verify(content: bytes, deployed: Deployed, hardware: Hardware) -> None:
    session = open_session(content, own_cores())
    gaps = []
    for count in (1, 5):  # Neither is the batch size that was traced.
        images = smooth_patches(count, deployed.card.image_size)
        with torch.no_grad(), hardware.repeatable():
            answers = [output.cpu() for output in deployed(images.to(hardware.device))]
        for theirs, ours in zip(session.run(None, {"images": images.numpy()}), answers, strict=True):
            if ours.is_floating_point():  # A verdict on the very threshold may go either way.
                gaps.append((torch.from_numpy(theirs) - ours).abs().max() / ours.abs().max().clamp_min(1))
    worst = torch.stack(gaps).max().item()
    if not worst <= TOLERANCE:
        raise RuntimeError(
            f"ONNX Runtime's answers differ from the model's by {worst:.2g}. Nothing was written."
        )
    note(f"Checked with ONNX Runtime: the largest difference is {worst:.1g}.")
