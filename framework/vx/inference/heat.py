"""Where in an image a model found its answer."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from vx.arrays import Floats
from vx.data.dataset import Pixels
from vx.data.transfer import to_float
from vx.inference.decision import Decision
from vx.inference.hardware import Hardware
from vx.inference.model import Model, evaluating
from vx.inference.pooling import layers_to_read

SIDE = 64
BLUR = 0.04  # A Gaussian's deviation, as a share of the side.


def heat_map(model: Model, decision: Decision, pixels: Pixels, answer: int, hardware: Hardware) -> Floats:
    """[SIDE, SIDE] from 0 to 1, for a square image [size, size, 3] and the number of a class.

    A place is hot if the answer would lose much were it like the image's average place. That is its
    gradient times its difference from the average, summed over several depths. With one depth and no average,
    it would be HiResCAM (Draelos and Carin, 2020).
    """
    read = layers_to_read(model.layer_names) if model.layer_names else []
    # The last layer is too coarse in a CNN, and in a ViT its patches have lost their places.
    names = [name for name in model.layer_names[:-1] if name in read]
    images, outputs = to_float(torch.from_numpy(pixels.copy())[None], hardware.device), list[Tensor]()

    def keep(_: nn.Module, __: object, output: Tensor) -> Tensor:
        outputs.append(output.requires_grad_())
        return output.clone()  # The next layer may change it in place.

    with ExitStack() as stack:
        for context in (evaluating(model), torch.enable_grad(), hardware.autocast(), _Linearised()):
            stack.enter_context(context)
        for name in names:
            stack.enter_context(model.backbone.get_submodule(name).register_forward_hook(keep))
        if not names:
            outputs.append(images.requires_grad_())
        logits = _logits(decision.head, model.features(images))
        gradients = torch.autograd.grad(_lead(logits, answer, decision.target.is_exclusive), outputs)
    total = torch.zeros(1, 1, SIDE, SIDE)
    for output, gradient in zip(outputs, gradients, strict=True):
        patches, slopes = (model.as_layer(each.detach().float().cpu()).patches for each in (output, gradient))
        gain = (slopes * (patches - patches.mean((1, 2), keepdim=True))).sum(3)[None]
        own = F.interpolate(gain.relu(), SIDE, mode="bilinear", antialias=True)
        total += own / own.max().clamp_min(1e-30)
    heat = _blurred(total[0, 0].numpy())
    scaled: Floats = heat / heat.max().clip(1e-30)
    return scaled


class _Linearised(TorchFunctionMode):
    """Holds attention and LayerNorm's scale constant for the gradient (Ali et al., 2022).

    Otherwise a token that decides everything, and so saturates both, would seem not to matter.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.scaled_dot_product_attention:
            args = args[0].detach(), args[1].detach(), *args[2:]
        output = func(*args, **(kwargs or {}))
        if func in (F.softmax, Tensor.softmax):
            return output.detach()
        if func is F.layer_norm and len(args[1]) == 1:
            centred = args[0] - args[0].mean(-1, keepdim=True)
            linear = centred / (centred.detach().square().mean(-1, keepdim=True) + 1e-6).sqrt()
            linear = linear if kwargs["weight"] is None else linear * kwargs["weight"]
            return output.detach() + (linear - linear.detach()).to(output.dtype)
        return output


def _logits(head: Callable[[Tensor], Tensor], features: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return head(features.float().cpu())[0]


def _lead(logits: Tensor, answer: int, has_rivals: bool) -> Tensor:
    rivals = torch.cat([logits[:answer], logits[answer + 1 :]])
    return logits[answer] - rivals.logsumexp(0) if has_rivals else logits[answer]


def _blurred(values: Floats) -> Floats:
    places = np.arange(SIDE, dtype=np.float32) / SIDE
    weights = np.exp(-((places[:, None] - places) ** 2) / (2 * BLUR**2))
    weights /= weights.sum(1, keepdims=True)
    smooth: Floats = weights @ values @ weights.T
    return smooth
