import math

import torch
from torch import Tensor
from torch.nn import functional as F

import vx


class Blur(vx.Augmentation):
    """Gaussian blur, as SimCLR uses on large images.

    chance: That an image is blurred.
    sigma: The least and the largest standard deviation, in pixels.
    """

    draws = 2

    def __init__(
        self, *, chance: vx.Fraction = 0.5, sigma: tuple[vx.Positive, vx.Positive] = (0.1, 2.0)
    ) -> None:
        super().__init__()
        self.chance, self.sigma = chance, sigma

    def forward(self, images: Tensor, draws: Tensor) -> Tensor:
        count, channels, height, width = images.shape
        low, high = self.sigma
        radius = min(math.ceil(3 * max(low, high)), min(height, width) - 1)
        offsets = torch.arange(-radius, radius + 1, device=images.device)
        kernels = (-0.5 * (offsets / (low + (high - low) * draws[:, 1:])).square()).softmax(1)
        kernels = kernels.repeat_interleave(channels, 0)[:, None, None]  # One for each channel of each image.
        planes = F.pad(images, (radius,) * 4, "reflect").flatten(0, 1)[None]
        for kernel in (kernels, kernels.mT):
            planes = F.conv2d(planes, kernel, groups=count * channels)
        return planes.view_as(images).clamp(0, 1).where(draws[:, :1, None, None] < self.chance, images)
