"""`vx export`."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from vx.arguments import checked
from vx.console import note
from vx.data.depth import DEPTH_RULE
from vx.data.workers import own_cores
from vx.errors import UserError
from vx.inference.converting import smooth_patches
from vx.inference.decision import Decision
from vx.inference.exported import open_session
from vx.inference.graph import backbone_graph, require_onnx, verdicts, with_decision
from vx.inference.hardware import Hardware, choose_hardware
from vx.inference.model import Model, place
from vx.inference.quantising import quantised_backbone
from vx.inference.weights import copy_weights, dump_weights
from vx.outputs import Output
from vx.runs.card import Card, model_path
from vx.runs.folder import open_run
from vx.runs.model_file import read_model, rebuild
from vx.runs.tensors import decision_of
from vx.tools.int8 import Int8Check, describe_cost
from vx.tools.predict import Classifier

if TYPE_CHECKING:
    from onnx import ModelProto

TOLERANCE = 1e-3  # Of the outputs' largest value.
MAX_ONNX_BYTES = 2_000_000_000  # A protobuf message holds 2 GiB.


@checked
def export(
    run: str | os.PathLike[str], out: str | Path = "model.onnx", *, int8: bool = False, device: str = "auto"
) -> Path:
    """Write the model as .onnx, or its backbone's weights as .safetensors, .pt or .pth.

    An ONNX file is checked against the model's answers on `device`. With `int8` it is about a quarter of the
    size, calibrated on the run's own images, and refused if it loses too much accuracy.
    """
    source, target = model_path(run), Path(out)
    kind = target.suffix.lower()
    if kind not in (".onnx", ".safetensors", ".pt", ".pth"):
        raise UserError(
            f"Name the file .onnx for the model, or .safetensors or .pth for its backbone, not {out}."
        )
    if int8 and kind != ".onnx":
        raise UserError("--int8 writes an ONNX file. Name it .onnx.")
    output, hardware = Output(target, "export").check(), choose_hardware(device, "float32")
    card, weights = read_model(source)
    if kind == ".onnx" and (size := sum(tensor.nbytes for tensor in weights.values())) > MAX_ONNX_BYTES:
        raise UserError(
            f"The weights of {source} take {size / 1e9:.1f} GB, and {MAX_ONNX_BYTES / 1e9:g} GB is the "
            "limit for one ONNX file. Export the backbone as .safetensors instead."
        )
    model = rebuild(card, weights, source)
    if kind != ".onnx":
        return output.write(dump_weights(copy_weights(model.backbone), card.provenance.of_backbone, kind))
    require_onnx()
    decision = decision_of(card, weights) if card.has_head else None
    if int8:
        home = open_run(source)
        trial = Int8Check.of(home, Classifier(source, device))
        backbone = quantised_backbone(model, trial.calibration)
        content = _complete(backbone, trial.approve(backbone, decision), card, model.width)
        note(describe_cost(content, trial.judged[0], home))
    else:
        content = _complete(backbone_graph(model, card.image_size), decision, card, model.width)
        _verify(content, place(model, hardware.device), decision, card.image_size, hardware)
    return output.write(content)


def _complete(backbone: ModelProto, decision: Decision | None, card: Card, width: int) -> bytes:
    import onnx

    graph = with_decision(backbone, decision, width) if decision else backbone
    metadata = {
        "classes": json.dumps(card.classes if card.has_head else [], ensure_ascii=False),
        "image_size": str(card.image_size),
        "resize": card.resize,
        "input": "float32 [batch, 3, image_size, image_size], RGB from 0 to 1. The graph normalises it.",
    }
    if card.target != "one_class":
        metadata |= {"target": card.target, "thresholds": json.dumps(card.thresholds)}
    if card.operating_point:
        metadata["operating_point"] = json.dumps(vars(card.operating_point), ensure_ascii=False)
    if card.pixel_range != "image":
        metadata["pixel_range"] = json.dumps(card.pixel_range)
    if isinstance(card.pixel_range, tuple):
        metadata["deep_images"] = DEPTH_RULE
    onnx.helper.set_model_props(graph, metadata)
    content: bytes = graph.SerializeToString()
    return content


def _verify(content: bytes, model: Model, decision: Decision | None, size: int, hardware: Hardware) -> None:
    session = open_session(content, own_cores())
    gaps = []
    for count in (1, 5):  # Neither is the batch size that was traced.
        images = smooth_patches(count, size)
        with torch.no_grad(), hardware.repeatable():
            expected = {"features": model.features(images.to(hardware.device)).cpu()}
        if decision:  # Only these: a verdict on the very threshold may go either way.
            expected["probabilities"] = verdicts(decision, expected["features"])[0]
        outputs = session.run(list(expected), {"images": images.numpy()})
        for theirs, ours in zip(outputs, expected.values(), strict=True):
            gaps.append((torch.from_numpy(theirs) - ours).abs().max() / ours.abs().max().clamp_min(1))
    worst = torch.stack(gaps).max().item()
    if not worst <= TOLERANCE:
        raise RuntimeError(
            f"ONNX Runtime's answers differ from the model's by {worst:.2g}. Nothing was written."
        )
    note(f"Checked with ONNX Runtime: the largest difference is {worst:.1g}.")
