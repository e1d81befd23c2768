"""Trying a model on one blank image before it trains."""

import math
from contextlib import ExitStack

import torch
from torch import nn

from vx.errors import UserError
from vx.inference.model import Model, evaluating


def check_size(model: Model, size: int, setting: str = "an image_size") -> None:
    try:
        with evaluating(model):
            shape = list(model.features(torch.zeros(1, 3, size, size, device=model.mean.device)).shape)
    except (AssertionError, RuntimeError, ValueError) as error:
        raise UserError(f"The model fails on {setting} of {size}: {error}") from error
    if shape != [1, model.width]:
        raise UserError(f"The model's backbone gives {shape} for one image, not [1, {model.width}].")


def breaks_bfloat16(model: Model, size: int) -> bool:
    """On a CPU, oneDNN's bfloat16 weight gradient is garbage when an input is no wider than its padding.

    A ResNet at 16 px is one case. The plain 3x3 convolution is spared.
    """
    faults = []

    def look(layer: nn.Conv2d, given: tuple[torch.Tensor, ...]) -> None:
        kernel = max(layer.kernel_size)
        faults.append(min(given[0].shape[2:]) <= kernel // 2 and (kernel, max(layer.stride)) != (3, 1))

    with ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, nn.Conv2d):
                hooks.enter_context(layer.register_forward_pre_hook(look))
        check_size(model, size, "a view_size")
    return any(faults)


def size_for_patches(model: Model, size: int) -> int:
    """The size rounded up to whole patches, if the first layer cuts patches and would drop the rest."""
    first = next((layer for layer in model.modules() if isinstance(layer, nn.Conv2d)), None)
    if first is None or first.kernel_size != first.stride or first.padding != (0, 0):
        return size
    return size + -size % math.lcm(*first.stride)
