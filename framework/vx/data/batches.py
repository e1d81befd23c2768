"""The batches of an epoch. All their randomness follows from (seed, epoch, position)."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import tee

import numpy as np
import torch
from torch import Tensor

from vx.components.registry import augmentations
from vx.data.augment import DRAWS, Floats, augment
from vx.data.augmentation import Augmentation, Mixing
from vx.data.images import Images
from vx.data.resident import Resident
from vx.data.transfer import memory_format, send, to_float
from vx.recipe.schema import Augment


@dataclass(frozen=True)
class Stream:
    """Images to train on, with one augmentation for each view. `ratio` multiplies the batch size."""

    images: Images
    views: Sequence[Augment]
    ratio: float = 1


@dataclass(frozen=True)
class Batch:
    views: list[Tensor]  # Each [B, 3, its size, its size], from 0 to 1.
    labels: Tensor  # [B], -1 for none.
    positions: Tensor  # [B], each image's position in its stream.
    mixes: tuple[
        Tensor, ...
    ] = ()  # For each augmentation that mixed the views, the share of the image before.

    def mixed(self, loss: Callable[[Batch], Tensor]) -> Tensor:
        """A loss on the labels and positions of all the images that are in each view, by their shares."""
        if not self.mixes:
            return loss(self)
        own = replace(self, mixes=self.mixes[1:])
        other = replace(own, labels=self.labels.roll(1, 0), positions=self.positions.roll(1, 0))
        return own.mixed(loss).lerp(other.mixed(loss), self.mixes[0])

    @property
    def images(self) -> Tensor:
        """All views in one tensor [views * B, 3, size, size], if they have one size."""
        return torch.cat(self.views) if len(self.views) > 1 else self.views[0]


@dataclass
class Sampler:
    """Draws for the whole batch and keeps this process's share, so the device count changes no view."""

    batch_size: int
    device: torch.device
    view_size: int | None = None
    rank: int = 0
    processes: int = 1

    def __post_init__(self) -> None:
        self._resident = Resident(self.device)
        self._plugins: dict[str, Augmentation] = {}

    def batches_a_pass(self, stream: Stream) -> int:
        return math.ceil(len(stream.images) / self._size(stream))

    def batches(self, stream: Stream, seed: Sequence[int]) -> Iterator[Batch]:
        """Full batches without end. The last one of a pass is filled up from the first."""
        plans, ahead = tee(self._plans(stream, seed))
        squares = self._resident.read_each(stream.images, (positions for positions, _ in ahead))
        for (positions, draws), pixels in zip(plans, squares, strict=True):
            mixes: list[Tensor] = []
            views = self._views(stream, positions, to_float(pixels, self.device), draws, mixes)
            labels = send(stream.images.labels[positions], self.device)
            yield Batch(views, labels, send(positions, self.device), tuple(mixes))

    def _views(
        self, stream: Stream, positions: list[int], squares: Tensor, draws: Floats, mixes: list[Tensor]
    ) -> list[Tensor]:
        images, views = stream.images, []
        aspects = images.read("aspect", positions).double().numpy()
        for settings, own in zip(stream.views, draws, strict=True):
            size = settings.size or self.view_size or images.size
            if settings == Augment() and size == images.size:
                views.append(to_float(images.read("clean", positions), self.device))
            else:
                views.append(
                    self._add_extras(augment(squares, aspects, size, settings, own), settings, own, mixes)
                )
        return views

    def _add_extras(self, view: Tensor, settings: Augment, draws: Floats, mixes: list[Tensor]) -> Tensor:
        """Any share that a plugin mixes in is added to `mixes`."""
        for position, choice in enumerate(settings.extra):
            if (key := repr(choice)) not in self._plugins:
                self._plugins[key] = augmentations.build(choice).to(self.device)
            plugin = self._plugins[key]
            # Seeded by each image's own draws, so that adding a plugin changes no other number.
            seeds = (draws[:, -1] * 2**53).astype(np.int64).tolist()
            numbers = np.stack(
                [np.random.default_rng([seed, position]).random(plugin.draws) for seed in seeds]
            )
            own = send(numbers, self.device, torch.float32)
            if isinstance(plugin, Mixing):
                view, share = plugin.mixed(view, own)
                mixes.append(share)
            else:
                view = plugin(view, own)
        return view.contiguous(memory_format=memory_format(self.device))

    def _plans(self, stream: Stream, seed: Sequence[int]) -> Iterator[tuple[list[int], Floats]]:
        """Each batch's positions, and the draws [views, B, DRAWS] that augment it."""
        random, size = np.random.default_rng(seed), self._size(stream)
        mine = slice(self.rank * size // self.processes, (self.rank + 1) * size // self.processes)
        while True:
            order = random.permutation(len(stream.images))
            for positions in np.resize(order, (self.batches_a_pass(stream), size)):
                yield positions[mine].tolist(), random.random((len(stream.views), size, DRAWS))[:, mine]

    def _size(self, stream: Stream) -> int:
        wanted = min(round(self.batch_size * stream.ratio), len(stream.images))
        return self.processes * max(2, math.ceil(wanted / self.processes))  # BatchNorm needs two.
