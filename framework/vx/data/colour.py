"""Colour operations on a batch [N, 3, H, W] of values from 0 to 1, with an amount [N, 1, 1, 1] an image."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

Operation = Callable[[Tensor, Tensor], Tensor]


def grey(images: Tensor) -> Tensor:
    red, green, blue = images.split(1, dim=1)
    return torch.mul(red, 0.2989).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def _blend(base: Tensor, images: Tensor, factor: Tensor) -> Tensor:
    return (images * factor).add_(base * (1 - factor)).clamp_(0, 1)


def brightness(images: Tensor, factor: Tensor) -> Tensor:
    return (images * factor).clamp_(0, 1)


def contrast(images: Tensor, factor: Tensor) -> Tensor:
    return _blend(grey(images).mean((2, 3), keepdim=True), images, factor)


def saturation(images: Tensor, factor: Tensor) -> Tensor:
    return _blend(grey(images), images, factor)


def hue(images: Tensor, turn: Tensor) -> Tensor:
    """Turn the hue of HSV, which leaves each pixel's largest and smallest channel as they are."""
    red, green, blue = images.split(1, dim=1)
    high = torch.maximum(torch.maximum(red, green), blue)
    chroma = high - torch.minimum(torch.minimum(red, green), blue)
    # The position on the colour hexagon, from -3 to 3 with red at 0, scaled by chroma.
    away = torch.where(red == high, (green - blue).abs(), 2 * chroma + torch.minimum(green, blue) - red)
    sixths = away.copysign_(green - blue).div_(chroma.clamp_min(1e-12)).add_(6 * turn)
    offset = sixths - torch.arange(0, 6, 2, device=images.device).view(1, 3, 1, 1)
    distance = offset.sub_((offset / 6).round_(), alpha=6).abs_()
    return high - distance.sub_(1).clamp_(0, 1).mul_(chroma)


def sharpness(images: Tensor, factor: Tensor) -> Tensor:
    blurred = images.clone()
    inner = blurred[..., 1:-1, 1:-1]
    inner.copy_((F.avg_pool2d(images, 3, 1) * 9 + inner * 4) / 13)
    return _blend(blurred, images, factor)


def solarize(images: Tensor, threshold: Tensor) -> Tensor:
    return torch.where(images >= threshold, 1 - images, images)


def posterize(images: Tensor, bits: Tensor) -> Tensor:
    levels = 2 ** bits.floor()
    return torch.minimum((images * levels).floor_(), levels - 1) / levels


def autocontrast(images: Tensor, _: Tensor) -> Tensor:
    low, high = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
    return torch.where(high > low, (images - low) / (high - low), images)


def equalize(images: Tensor, _: Tensor) -> Tensor:
    from torchvision.transforms.v2.functional import equalize

    equalized: Tensor = equalize(images)
    return equalized


# RandAugment's colour operations, each with the range of its amount.
DISTORTIONS: list[tuple[Operation, float, float]] = [
    (autocontrast, 0, 0),
    (equalize, 0, 0),
    (brightness, 0.05, 0.95),
    (saturation, 0.05, 0.95),
    (contrast, 0.05, 0.95),
    (sharpness, 0.05, 0.95),
    (posterize, 4, 9),
    (solarize, 0, 1),
]
