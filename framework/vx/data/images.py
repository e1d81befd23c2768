"""Images that were decoded once, as strategies see them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from vx.arrays import Array
from vx.data.dataset import Sample
from vx.data.depth import PixelRange
from vx.data.pixels import PixelCache


@dataclass(frozen=True, eq=False)
class Images:
    """A list of images with class numbers, -1 for none. Index it with a tensor; join two with `+`."""

    pixels: PixelCache
    keys: list[str]
    labels: Tensor

    @classmethod
    def of(cls, pixels: PixelCache, samples: Sequence[Sample], labels: Array | None = None) -> Self:
        """`labels` are encoded by a Target."""
        encoded = torch.full((len(samples),), -1) if labels is None else torch.as_tensor(labels)
        return cls(pixels, [pixels.keys[sample] for sample in samples], encoded)

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, chosen: Array | slice | list[int]) -> Self:
        positions = torch.arange(len(self))[chosen.cpu() if isinstance(chosen, Tensor) else chosen]
        return replace(self, keys=[self.keys[i] for i in positions.tolist()], labels=self.labels[positions])

    def __add__(self, other: Self) -> Self:
        return replace(self, keys=self.keys + other.keys, labels=torch.cat([self.labels, other.labels]))

    def with_labels(self, labels: Array) -> Self:
        return replace(self, labels=torch.as_tensor(labels).cpu())

    def resized(self, size: int) -> Self:
        """The same images, for a network of another size."""
        return replace(self, pixels=self.pixels.resized(size))

    @property
    def size(self) -> int:
        return self.pixels.size

    @property
    def crop_size(self) -> int:
        return self.pixels.crop_size

    @property
    def pixel_range(self) -> PixelRange:
        return self.pixels.pixel_range

    def read(self, field: str = "clean", positions: Sequence[int] | None = None) -> Tensor:
        """`clean` or `crop` as uint8 [N, side, side, 3], or a field of SUMMARY."""
        keys = self.keys if positions is None else [self.keys[i] for i in positions]
        return torch.from_numpy(self.pixels.read(keys, field))

    def read_each(self, field: str, batches: Iterable[Sequence[int]]) -> Iterator[Tensor]:
        """`read` for one batch after another. Files are decoded ahead of their turn."""
        keys = ([self.keys[i] for i in positions] for positions in batches)
        return map(torch.from_numpy, self.pixels.read_each(keys, field))
