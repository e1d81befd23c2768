"""Turning a torch backbone into an OpenVINO network that gives the same features."""

import io
import warnings
from collections.abc import Mapping
from contextlib import redirect_stderr
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vx.inference.model import Model, evaluating
from vx.inference.runtime import import_openvino
from vx.inference.torch_runtime import TorchRuntime

TOLERANCES = {"float32": 1e-3, "bfloat16": 0.06}  # Of the features' length.


class CantCompile(Exception):
    pass


class _FromPixels(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> Tensor:
        return self.model.features(pixels.float().permute(0, 3, 1, 2) / 255)


def compile_backbone(plain: TorchRuntime, settings: Mapping[str, Any]) -> Any:
    """For one image: uint8 [1, size, size, 3] -> [1, width]."""
    openvino = import_openvino()
    pixels = (255 * smooth_patches(1, plain.size)).byte().permute(0, 2, 3, 1).contiguous()
    try:
        # Where export fails, it prints the graph so far.
        with (
            evaluating(plain.model),
            warnings.catch_warnings(action="ignore"),
            redirect_stderr(io.StringIO()),
        ):
            program = torch.export.export(_FromPixels(plain.model), (pixels,))
            graph = openvino.convert_model(program, input=list(pixels.shape))
        network = openvino.Core().compile_model(graph, "CPU", dict(settings))
        theirs = torch.from_numpy(network(pixels.numpy())[0])
    except Exception as error:  # Tracing and converting share no kind of error.
        raise CantCompile(" ".join(str(error).split())[:200]) from error
    ours = TorchRuntime(plain.model, plain.size, plain.hardware.exact)(pixels)
    tolerance = TOLERANCES[plain.hardware.precision]
    if theirs.shape != ours.shape or not (theirs - ours).norm() <= tolerance * ours.norm():
        raise CantCompile("its features differ from torch's.")
    return network


def smooth_patches(count: int, size: int) -> Tensor:
    """Test images from 0 to 1, which are closer to photographs than noise is."""
    patches = torch.rand(count, 3, 7, 7, generator=torch.Generator().manual_seed(count))
    return F.interpolate(patches, size, mode="bilinear")
