"""A backbone in 8-bit integers. Its ranges are fixed by calibration, so no answer depends on the batch."""

import logging
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from vx.data.dataset import Pixels
from vx.inference.exported import as_input
from vx.inference.folding import folded
from vx.inference.graph import backbone_graph
from vx.inference.model import Model, evaluating

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto

MIGRATION = 0.5  # How much of a channel's excess moves from the activations into the weights.
# This share of a transformer's products, from its start, computes in float. Rounding there spoils most.
DELICATE = 1 / 12
PRODUCTS = ("MatMul", "Gemm")
BETWEEN_CONVOLUTIONS = ("Conv", "Add", "Relu", "Clip", "MaxPool")


def quantised_backbone(model: Model, pixels: Pixels) -> ModelProto:
    """`pixels` [N, size, size, 3] calibrate it. The model's linear layers are rescaled in place."""
    import onnx
    from onnxruntime import quantization

    smooth_outliers(model, pixels)
    graph = folded(backbone_graph(model, pixels.shape[1]))
    delicate, robust = _split_steps(graph)
    _store_as_bytes(graph, delicate)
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
            nodes_to_quantize=[node.name for node in robust],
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


def _split_steps(graph: ModelProto) -> tuple[list[NodeProto], list[NodeProto]]:
    """Those that are too delicate for integers, and those that gain by them.

    The latter are products with weights, and convolutions with what joins them, but not attention or pooling.
    """
    weights = {tensor.name for tensor in graph.graph.initializer}
    steps, in_integers = [], set[str]()
    for node in graph.graph.node:
        if node.op_type in PRODUCTS and node.input[1] in weights:
            steps.append(node)
        elif node.op_type == "Conv" or (
            node.op_type in BETWEEN_CONVOLUTIONS and in_integers >= set(node.input) - weights - {""}
        ):
            steps.append(node)
            in_integers.update(node.output)
    products = [place for place, node in enumerate(steps) if node.op_type in PRODUCTS]
    first = products[: int(DELICATE * len(products))]
    end = first[-1] + 1 if first else 0
    return steps[:end], steps[end:]


def _store_as_bytes(graph: ModelProto, steps: list[NodeProto]) -> None:
    """Their weights become int8 in the file, and floats again as it is loaded."""
    from onnx import TensorProto, helper, numpy_helper

    names = {node.input[1] for node in steps if node.op_type in (*PRODUCTS, "Conv")}
    for tensor in [each for each in graph.graph.initializer if each.name in names]:
        name, weight = tensor.name, numpy_helper.to_array(tensor)
        inputs = 0 if weight.ndim == 2 else tuple(range(1, weight.ndim))
        scale = np.abs(weight).max(inputs, keepdims=True).clip(1e-12) / 127
        tensor.CopyFrom(numpy_helper.from_array((weight / scale).round().astype(np.int8), f"{name}.bytes"))
        graph.graph.initializer.append(numpy_helper.from_array(scale, f"{name}.scale"))
        graph.graph.node.insert(0, helper.make_node("Mul", [f"{name}.steps", f"{name}.scale"], [name]))
        graph.graph.node.insert(
            0, helper.make_node("Cast", [f"{name}.bytes"], [f"{name}.steps"], to=TensorProto.FLOAT)
        )
