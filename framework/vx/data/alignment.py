"""Laying one thumbnail over another, and measuring how well their fine detail then agrees.

A pose is a matrix [3, 3] from one image's coordinates to another's, both from -1 to 1.
"""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

STRIDE = 1.3  # Noise in the gradients shortens each step, so it is lengthened again.
LEAST_OVERLAP = 0.3


@cache
def coordinates(side: int) -> Tensor:
    """[3, side * side]: x, y and 1 for the centre of each pixel."""
    steps = (2 * torch.arange(side) + 1) / side - 1
    y, x = torch.meshgrid(steps, steps, indexing="ij")
    return torch.stack([x.flatten(), y.flatten(), torch.ones(side * side)])


@cache
def _gaussian(before: int, after: int, sigma: float) -> Tensor:
    scale = before / after
    centres = (torch.arange(after) + 0.5) * scale - 0.5
    distance = (centres[:, None] - torch.arange(before)) / (sigma * scale)
    weights = (-0.5 * distance.square()).exp() * (distance.abs() < 5)  # Denormal numbers are slow.
    return weights / weights.sum(1, keepdim=True)


def blur(images: Tensor, side: int, sigma: float) -> Tensor:
    """Grey images [N, n, n] -> [N, side, side]. `sigma` is in pixels of the result."""
    matrix = _gaussian(images.shape[-1], side, sigma)
    return matrix.expand(len(images), -1, -1).bmm(images @ matrix.T)


def detail(
    images: Tensor, side: int, fine: float = 0.7, coarse: float = 2.2, where: Tensor | None = None
) -> Tensor:
    """What lies between two blurs, with the same contrast everywhere. Lighting hardly changes it."""
    band = blur(images, side, fine).sub_(blur(images, side, coarse))
    if where is not None:
        band *= where.view_as(band)
    energy = blur(band.square(), side, side / 8)
    return band.mul_(energy.add_(0.05 * energy.mean((1, 2), keepdim=True) + 0.01).rsqrt_())


def look_through(images: Tensor, poses: Tensor, side: int, margin: float) -> tuple[Tensor, Tensor]:
    """The images' values [N, side * side] at the posed pixels, and 1 where those are `margin` inside."""
    own = coordinates(side)
    grid = poses[:, :2] @ own
    values = F.grid_sample(images[:, None], grid.mT[:, None], padding_mode="border", align_corners=False)
    edge = 1 - 2 * margin / side
    farthest = grid.abs_()[:, 0].clamp_min(grid[:, 1]).clamp_min_(own[:2].abs().amax(0))
    return values[:, 0, 0], farthest.lt_(edge)


def align(fixed: Tensor, moving: Tensor, poses: Tensor, steps: int) -> Tensor:
    """Better poses, by inverse compositional Lucas-Kanade steps (Baker and Matthews, 2004)."""
    side = fixed.shape[-1]
    across = F.pad(fixed[:, :, 2:] - fixed[:, :, :-2], (1, 1))
    down = F.pad(fixed[:, 2:] - fixed[:, :-2], (0, 0, 1, 1))
    gradients = torch.stack([across, down], 1).flatten(2)
    jacobian = (gradients[:, :, None] * (coordinates(side) * side / 4)).flatten(1, 2)  # [N, 6, pixels]
    hessian = jacobian @ jacobian.mT
    diagonal = hessian.diagonal(dim1=1, dim2=2)
    diagonal += 1e-3 * diagonal.mean(1, keepdim=True) + 1e-6
    inverse = STRIDE * torch.linalg.inv_ex(hessian).inverse
    for _ in range(steps):
        values, inside = look_through(moving, poses, side, margin=1)
        error = values.sub_(fixed.flatten(1)).mul_(inside)
        change = (inverse @ (error[:, None] @ jacobian.mT).mT).view(-1, 2, 3)
        poses = poses - poses[:, :, :2] @ change
    return poses


def mismatch(fixed: Tensor, moving: Tensor, poses: Tensor) -> Tensor:
    """1 less the correlation of two images' `detail`: 0 for the same picture, about 1 for unrelated ones."""
    values, inside = look_through(moving, poses, fixed.shape[-1], margin=1.5)
    return _disagreement(fixed.flatten(1), values, inside, poses)


def fine_mismatch(fixed: Tensor, moving: Tensor, poses: Tensor) -> Tensor:
    """The same for whole thumbnails. Their detail is taken after posing, so that it has one scale."""
    side = fixed.shape[-1]
    values, inside = look_through(moving, poses, side, margin=3)
    first, second = (
        detail(image.view_as(fixed), side, 0.65, 1.6, inside).flatten(1) for image in (fixed, values)
    )
    return _disagreement(first, second, inside, poses)


def intricacy(images: Tensor) -> Tensor:
    """Each image's mismatch with itself two pixels along: near 0 for blobs and lines, 1 for photographs."""
    fine = detail(images, images.shape[-1], 0.65, 1.6)
    across = F.cosine_similarity(fine[:, :, 2:].flatten(1), fine[:, :, :-2].flatten(1))
    down = F.cosine_similarity(fine[:, 2:].flatten(1), fine[:, :-2].flatten(1))
    return (1 - across.maximum(down)).clamp_max(1)


def is_mostly_blank(images: Tensor) -> Tensor:
    """Whether most of each image has no detail at all, as in a drawing or a shape on a plain ground."""
    side = images.shape[-1]
    band = (blur(images, side, 0.65) - blur(images, side, 1.6)).abs().flatten(1)
    return band.median(1).values < 0.1 * band.square().mean(1).sqrt()


def _disagreement(first: Tensor, second: Tensor, inside: Tensor, poses: Tensor) -> Tensor:
    first, second = first * inside, second * inside
    correlation = torch.linalg.vecdot(first, second) / (first.norm(dim=1) * second.norm(dim=1) + 1e-3)
    area = torch.linalg.det(poses[:, :2, :2]).abs()
    is_sound = (inside.mean(1) > LEAST_OVERLAP) & (area > LEAST_OVERLAP)
    result: Tensor = (1 - correlation).where(is_sound, 1)
    return result
