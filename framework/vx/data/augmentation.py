"""What an augmentation plugin subclasses."""

from collections.abc import Callable
from typing import ClassVar

import torch
from torch import Tensor, nn


class Augmentation(nn.Module):
    """A change to a batch of views, after the built-in ones.

    `forward(images, draws)` gets views [B, 3, size, size] from 0 to 1 and uniform numbers [B, draws] on their
    device, and returns new views. With no other randomness, runs resume exactly on any number of devices.
    """

    draws: ClassVar[int] = 1
    forward: Callable[[Tensor, Tensor], Tensor]


class Mixing(Augmentation):
    """Mixes each view with the one before it in the batch. One share serves the batch, drawn from a Beta."""

    draws = 4
    shares: Tensor

    def __init__(self, alpha: float, chance: float) -> None:
        from scipy.special import betaincinv

        super().__init__()
        self.chance = chance
        # A table, so that a device can draw from it without waiting for the CPU.
        quantiles = betaincinv(alpha, alpha, torch.linspace(0, 1, 2001)[1::2].numpy())
        self.register_buffer("shares", torch.from_numpy(quantiles).float())

    def mix(self, images: Tensor, others: Tensor, share: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        """The mixed views, and the share of `others` that is really in them. `draws` has two more numbers."""
        raise NotImplementedError

    def mixed(self, images: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        own = draws[0]
        share = self.shares.take((own[1] * (len(self.shares) - 1)).round().long()) * (own[0] < self.chance)
        return self.mix(images, images.roll(1, 0), share, own[2:])

    def forward(self, images: Tensor, draws: Tensor) -> Tensor:
        return self.mixed(images, draws)[0]
