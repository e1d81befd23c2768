"""What an augmentation plugin subclasses."""

from collections.abc import Callable
from typing import ClassVar

from torch import Tensor, nn


class Augmentation(nn.Module):
    """A change to a batch of views, after the built-in ones.

    `forward(images, draws)` gets views [B, 3, size, size] from 0 to 1 and uniform numbers [B, draws] on their
    device, and returns new views. With no other randomness, runs resume exactly on any number of devices.
    """

    draws: ClassVar[int] = 1
    forward: Callable[[Tensor, Tensor], Tensor]
