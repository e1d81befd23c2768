"""Trying a model on one blank image before it trains."""

import math

import torch
from torch import nn

from vx.errors import UserError
from vx.training.inference import evaluating
from vx.training.model import Model


def try_once(
    model: Model, name: str, size: int, setting: str = "an image_size"
) -> list[tuple[nn.Conv2d, int]]:
    """Check that the model takes this size. Returns each convolution with the shorter side of its input."""
    inputs: list[tuple[nn.Conv2d, int]] = []
    hooks = [
        layer.register_forward_pre_hook(lambda layer, given: inputs.append((layer, min(given[0].shape[2:]))))
        for layer in model.modules()
        if isinstance(layer, nn.Conv2d)
    ]
    try:
        with evaluating(model):
            shape = list(model.features(torch.zeros(1, 3, size, size)).shape)
    except (AssertionError, RuntimeError, ValueError) as error:
        raise UserError(f"The model '{name}' fails on {setting} of {size}: {error}") from error
    finally:
        for hook in hooks:
            hook.remove()
    if shape != [1, model.width]:
        raise UserError(f"The backbone of '{name}' gives {shape} for one image, not [1, {model.width}].")
    return inputs


def breaks_bfloat16(layer: nn.Conv2d, side: int) -> bool:
    """On a CPU, oneDNN's bfloat16 weight gradient is garbage when the input is no wider than the padding.

    A ResNet at 16 px is one case. The plain 3x3 convolution is spared.
    """
    kernel = max(layer.kernel_size)
    return side <= kernel // 2 and (kernel, max(layer.stride)) != (3, 1)


def size_for_patches(model: Model, size: int) -> int:
    """The size rounded up to whole patches, if the first layer cuts patches and would drop the rest."""
    first = next((layer for layer in model.modules() if isinstance(layer, nn.Conv2d)), None)
    if first is None or first.kernel_size != first.stride or first.padding != (0, 0):
        return size
    return size + -size % math.lcm(*first.stride)
