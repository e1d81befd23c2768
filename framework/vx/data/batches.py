"""The batches of an epoch. All their randomness follows from (seed, epoch, position)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from vx.data.augment import DRAWS, Floats, augment
from vx.data.images import Images, to_float
from vx.recipe.schema import Augment


@dataclass(frozen=True)
class Stream:
    """Images to train on, with one augmentation for each view. `ratio` multiplies the batch size."""

    images: Images
    views: Sequence[Augment]
    ratio: float = 1


@dataclass(frozen=True)
class Batch:
    views: list[Tensor]  # Each [B, 3, size, size], from 0 to 1.
    labels: Tensor  # [B], -1 for none.
    positions: Tensor  # [B], each image's position in its stream.

    @property
    def images(self) -> Tensor:
        """All views in one tensor [views * B, 3, size, size], for one pass through the network."""
        return torch.cat(self.views) if len(self.views) > 1 else self.views[0]


@dataclass(frozen=True)
class Sampler:
    """Draws for the whole batch and keeps this process's share, so the device count changes no view."""

    batch_size: int
    device: torch.device
    rank: int = 0
    processes: int = 1

    def steps(self, stream: Stream) -> int:
        return math.ceil(len(stream.images) / self._size(stream))

    def batches(self, stream: Stream, seed: Sequence[int]) -> Iterator[Batch]:
        """Full batches without end. The last one of a pass is filled up from the first."""
        random, size = np.random.default_rng(seed), self._size(stream)
        mine = slice(self.rank * size // self.processes, (self.rank + 1) * size // self.processes)
        while True:
            for positions in np.resize(random.permutation(len(stream.images)), (self.steps(stream), size)):
                draws = random.random((len(stream.views), size, DRAWS))[:, mine]
                chosen = torch.from_numpy(positions[mine])
                views = self._views(stream, chosen.tolist(), draws)
                yield Batch(views, stream.images.labels[chosen].to(self.device), chosen.to(self.device))

    def _size(self, stream: Stream) -> int:
        wanted = min(round(self.batch_size * stream.ratio), len(stream.images))
        return self.processes * max(2, math.ceil(wanted / self.processes))  # BatchNorm needs two.

    def _views(self, stream: Stream, positions: list[int], draws: Floats) -> list[Tensor]:
        images = stream.images
        squares = to_float(images.read("crop", positions), self.device)
        aspects = images.read("aspect", positions).double().numpy()
        return [
            to_float(images.read("clean", positions), self.device)
            if view == Augment()
            else augment(squares, aspects, images.size, view, row)
            for view, row in zip(stream.views, draws, strict=True)
        ]
