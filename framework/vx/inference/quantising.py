"""A backbone in 8-bit integers. Its ranges are fixed by calibration, so no answer depends on the batch."""

import logging
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from vx.data.dataset import Pixels
from vx.inference.exported import as_input
from vx.inference.folding import folded
from vx.inference.graph import backbone_graph
from vx.inference.model import Model, evaluating

if TYPE_CHECKING:
    from onnx import ModelProto

MIGRATION = 0.5  # How much of a channel's excess moves from the activations into the weights.
PRODUCTS = ("MatMul", "Gemm")
BETWEEN_CONVOLUTIONS = ("Conv", "Add", "Relu", "Clip", "MaxPool")


def quantised_backbone(model: Model, pixels: Pixels) -> ModelProto:
    """`pixels` [N, size, size, 3] calibrate it. The model's linear layers are rescaled in place."""
    import onnx
    from onnxruntime import quantization

    smooth_outliers(model, pixels)
    graph = folded(backbone_graph(model, pixels.shape[1]))
    inputs = (as_input(image[None]) for image in pixels)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as quiet:
        logging.disable(logging.WARNING)  # It advises on steps that the exporter has already taken.
        quiet.callback(logging.disable, logging.NOTSET)
        onnx.save(graph, source := Path(folder, "float.onnx"))
        quantization.quantize_static(
            source,
            target := Path(folder, "int8.onnx"),
            SimpleNamespace(get_next=lambda: next(inputs, None)),
            op_types_to_quantize=[*PRODUCTS, *BETWEEN_CONVOLUTIONS],
            nodes_to_quantize=_worth_quantising(graph),
            per_channel=True,
            reduce_range=True,  # With all 8 bits, sums overflow on processors without VNNI.
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"OpTypesToExcludeOutputQuantization": list(PRODUCTS)},
        )
        return onnx.load(target)


def smooth_outliers(model: Model, pixels: Pixels) -> None:
    """SmoothQuant (Xiao et al., 2023): a few channels of a transformer would use up the whole range."""
    peaks: dict[nn.Module, Tensor] = {}

    def watch(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        peak = inputs[0].abs().flatten(0, -2).amax(0)
        peaks[layer] = peak.maximum(peaks.get(layer, peak))

    layers = [layer for layer in model.backbone.modules() if isinstance(layer, nn.Linear)]
    with evaluating(model), ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(watch))
        for image in pixels if layers else ():
            model.features(torch.from_numpy(as_input(image[None])["images"]))
    for layer in (layer for layer in layers if layer in peaks):
        widest = layer.weight.data.abs().amax(0).clamp_min(1e-5)
        layer.register_buffer("shrink", widest ** (1 - MIGRATION) / peaks[layer].clamp_min(1e-5) ** MIGRATION)
        layer.weight.data /= layer.get_buffer("shrink")
        layer.register_forward_pre_hook(lambda layer, inputs: inputs[0] * layer.shrink)


def _worth_quantising(graph: ModelProto) -> list[str]:
    """Products with weights, and convolutions with what joins them. Attention and pooling stay in float."""
    weights = {tensor.name for tensor in graph.graph.initializer}
    chosen, in_integers = [], set[str]()
    for node in graph.graph.node:
        if node.op_type in PRODUCTS and node.input[1] in weights:
            chosen.append(node.name)
        elif node.op_type == "Conv" or (
            node.op_type in BETWEEN_CONVOLUTIONS and in_integers >= set(node.input) - weights - {""}
        ):
            chosen.append(node.name)
            in_integers.update(node.output)
    return chosen
