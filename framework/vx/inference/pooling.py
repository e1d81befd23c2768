"""Pooling the patches of several layers. The last layer knows objects; earlier ones know textures."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

CENTRE_SPREAD = 0.4  # Of a Gaussian, where the image's edge is at 1.
LOOK_ALIKES = 1 / 14  # A patch is odd if fewer than this share of its image's patches resemble it.
ODD_POWER = 9
MAX_SIDE = 32  # Patches are compared in pairs, so a finer grid is averaged down to this.


def mean(patches: Tensor) -> Tensor:
    """Each pool turns [B, side, side, channels] into [B, channels]."""
    return patches.mean((1, 2))


def spread(patches: Tensor) -> Tensor:
    deviations = patches - patches.mean((1, 2), keepdim=True)
    return (deviations.square().mean((1, 2)) + 1e-8).sqrt()


def centre(patches: Tensor) -> Tensor:
    """People aim the camera at what matters."""
    side = patches.shape[1]
    # In NumPy, so that a compiled graph gets one constant. OpenVINO got the same steps in torch wrong.
    places = (np.arange(side) + 0.5) * 2 / side - 1
    bell = np.exp(-(places[:, None] ** 2 + places**2) / (2 * CENTRE_SPREAD**2)).ravel()
    weights = torch.tensor((bell / bell.sum()).tolist(), device=patches.device)
    return (weights[:, None] * patches.flatten(1, 2)).sum(1)


def odd(patches: Tensor) -> Tensor:
    """The patches that are unlike the rest of their image. A mean would drown a small defect."""
    if (step := math.ceil(patches.shape[1] / MAX_SIDE)) > 1:
        patches = _standardised(F.avg_pool2d(patches.movedim(3, 1), step).movedim(1, 3))
    tokens = patches.flatten(1, 2)
    similarity = tokens @ tokens.transpose(1, 2) / tokens.shape[2]
    distance = 1 - similarity.topk(max(1, int(tokens.shape[1] * LOOK_ALIKES))).values[..., -1:]
    return ((ODD_POWER * distance.clamp_min(1e-3).log()).softmax(1) * tokens).sum(1)


# Each part of the features, with the share of the depth at which it is read.
PARTS: dict[str, tuple[float, Callable[[Tensor], Tensor]]] = {
    "late centre": (1.0, centre),
    "deep centre": (0.75, centre),
    "deep odd": (0.75, odd),
    "middle centre": (0.5, centre),
    "middle spread": (0.5, spread),
    "early mean": (0.25, mean),
}


def layers_to_read(names: Sequence[str]) -> list[str]:
    """For each of PARTS."""
    return [names[math.ceil(depth * len(names)) - 1] for depth, _ in PARTS.values()]


def pool(patches: Sequence[Tensor]) -> list[Tensor]:
    """Each of PARTS from its layer's patches. Half precision would blur which patches are odd."""
    device = patches[0].device.type
    with torch.autocast("cpu" if device == "meta" else device, enabled=False):
        return [
            reduce(_standardised(layer.float()))
            for (_, reduce), layer in zip(PARTS.values(), patches, strict=True)
        ]


def _standardised(patches: Tensor) -> Tensor:
    return F.layer_norm(patches, patches.shape[-1:], eps=1e-6)
