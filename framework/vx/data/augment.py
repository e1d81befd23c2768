"""Augmenting a whole batch on its device, with separate random draws for each image.

The result is a pure function of `draws`: uniform numbers [N, DRAWS], a row for each image.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from vx.data import colour
from vx.data.transfer import memory_format, send
from vx.recipe.schema import Augment

Floats = NDArray[np.float64]

CROP_TRIES = 10
_WIDTHS = (2 * CROP_TRIES + 8, 9, 16, 1, 3)  # Geometry, jitter, distortions, grayscale, cutout.
DRAWS = sum(_WIDTHS)


def augment(images: Tensor, aspects: Floats, size: int, settings: Augment, draws: Floats) -> Tensor:
    """Views [N, 3, size, size] of squares whose originals had the widths over heights `aspects`."""
    geometry, jitter, distortions, grayscale, cutout = np.split(draws, np.cumsum(_WIDTHS)[:-1], axis=1)
    views = resample(images, sample_affine(settings, aspects, geometry), size, settings)
    if any(settings.jitter):
        _jitter(views, settings, jitter)
    operations, low, high = zip(*colour.DISTORTIONS, strict=True)
    for turn in range(settings.distort):
        which = (distortions[:, 2 * turn] * len(operations)).astype(int)
        amounts = np.array(low) + distortions[:, 2 * turn + 1, None] * (np.array(high) - np.array(low))
        _apply(views, operations, which, amounts)
    is_grey = grayscale[:, 0] < settings.grayscale
    _apply(views, [lambda x, _: colour.grey(x).expand_as(x)], np.where(is_grey, 0, -1), grayscale)
    if settings.cutout:
        views.masked_fill_(send(_squares(size, settings.cutout, cutout), views.device), 0.5)
    return views.contiguous(memory_format=memory_format(views.device))


def sample_affine(settings: Augment, aspects: Floats, draws: Floats) -> Floats:
    """Matrices [N, 2, 3] from a view's coordinates to its image's, both from -1 to 1."""
    width, height = _crop_sides(settings, aspects, draws[:, : 2 * CROP_TRIES])
    left, top, flip, turn, shear_x, shear_y, shift_x, shift_y = (2 * draws[:, 2 * CROP_TRIES :] - 1).T
    angle, shear = turn * math.radians(settings.rotate), math.tan(math.radians(settings.shear))
    one = np.ones_like(angle)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]).transpose(2, 0, 1)
    shearing = np.array([[one, shear * shear_x], [shear * shear_y, one]]).transpose(2, 0, 1)
    mirror = np.where(flip < 2 * settings.flip - 1, -1, 1)
    # Turn in the original's proportions, where a circle is round, and then go back to the square's.
    sides = np.stack([width * aspects * mirror, height], 1)[:, None, :]
    linear = rotation @ shearing * sides / np.stack([aspects, one], 1)[:, :, None]
    centre_x = left * (1 - width) + 2 * settings.shift * shift_x * width
    centre_y = top * (1 - height) + 2 * settings.shift * shift_y * height
    return np.concatenate([linear, np.stack([centre_x, centre_y], 1)[:, :, None]], 2)


def _crop_sides(settings: Augment, aspects: Floats, draws: Floats) -> tuple[Floats, Floats]:
    """Shares of the width and the height: the first try that fits, or else the whole image's shape."""
    low, high = settings.crop
    area = low + (high - low) * draws[:, :CROP_TRIES]
    narrowest, widest = settings.ratio
    ratio = narrowest * (widest / narrowest) ** draws[:, CROP_TRIES:] / aspects[:, None]
    width, height = np.sqrt(area * ratio), np.sqrt(area / ratio)
    fits = (width <= 1) & (height <= 1)
    first, any_fits = (np.arange(len(fits)), fits.argmax(1)), fits.any(1)
    fallback = np.sqrt(area[:, 0])
    return np.where(any_fits, width[first], fallback), np.where(any_fits, height[first], fallback)


def resample(images: Tensor, affine: Floats, size: int, settings: Augment) -> Tensor:
    matrix = send(affine, images.device, torch.float32)
    steps = torch.linspace(1 / size - 1, 1 - 1 / size, size, device=images.device)
    across = matrix[:, None, :, 0] * steps[:, None]
    down = matrix[:, None, :, 1] * steps[:, None] + matrix[:, None, :, 2]
    grid = across[:, None] + down[:, :, None]
    if not (settings.rotate or settings.shear or settings.shift):
        edge = 1 - 1 / images.shape[-1]
        grid.clamp_(-edge, edge)  # A crop that touches the edge mustn't blend with the black beyond it.
    return F.grid_sample(images, grid, align_corners=False)


def _jitter(views: Tensor, settings: Augment, draws: Floats) -> None:
    """Brightness, contrast, saturation and hue, in a random order for each image."""
    strength = np.array(settings.jitter)
    centre = np.array([1, 1, 1, 0])
    low = np.maximum(centre - strength, [0, 0, 0, -0.5])
    amounts = low + draws[:, :4] * (centre + strength - low)
    order = draws[:, 4:8].argsort(1)
    order[(draws[:, 8:] >= settings.jitter_chance) | (strength[order] == 0)] = -1
    for which in order.T:
        _apply(views, (colour.brightness, colour.contrast, colour.saturation, colour.hue), which, amounts)


def _apply(
    views: Tensor, operations: Sequence[colour.Operation], which: NDArray[np.int_], amounts: Floats
) -> None:
    """In place, give image i the operation which[i], or none for -1, by amounts[i, which[i]]."""
    for number, operation in enumerate(operations):
        chosen = np.flatnonzero(which == number)
        if len(chosen):
            rows = send(chosen, views.device)
            amount = send(amounts[chosen, number], views.device, torch.float32).view(-1, 1, 1, 1)
            views.index_copy_(0, rows, operation(views.index_select(0, rows), amount))


def _squares(size: int, largest: float, draws: Floats) -> Tensor:
    centres = (np.arange(size) + 0.5) / size
    inside_x, inside_y = (
        np.abs(centres - draws[:, axis, None]) < largest * draws[:, 2:] / 2 for axis in (0, 1)
    )
    return torch.from_numpy(inside_y[:, None, :, None] & inside_x[:, None, None, :])
