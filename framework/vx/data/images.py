"""Images that were decoded once, as strategies and tools see them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from vx.console import progress
from vx.data.dataset import Sample
from vx.data.decode import Unreadable, decode, in_parallel
from vx.data.hashes import hash_images
from vx.data.store import Store

THUMBNAIL = 16
NO_LABEL = -1


class PixelCache:
    """For each readable image: the square that is scored, one to cut crops from, and a thumbnail."""

    def __init__(self, samples: Sequence[Sample], size: int) -> None:
        self.size = size
        hashes = dict(zip(samples, hash_images(samples), strict=True))
        sources = {key: sample.source for sample, key in hashes.items() if isinstance(key, str)}
        # Small crops of a small square would be blurred, so they get a larger one if the images are larger.
        native = max(
            (max(s.shape[:2]) if isinstance(s, np.ndarray) else 128 for s in sources.values()), default=0
        )
        sides = {"clean": size, "thumbnail": THUMBNAIL}
        if (larger := min(2 * size, 128, native)) > size:
            sides["large"] = larger
        self.crop_field = "large" if "large" in sides else "clean"
        row = np.dtype([*((name, np.uint8, (n, n, 3)) for name, n in sides.items()), ("aspect", np.float32)])
        self.store = Store("pixels", "-".join(map(str, sides.values())), row, sources)

        missing = [key for key in sources if key not in self.store]
        failures: dict[str, Unreadable] = {}

        def decoded() -> Iterator[tuple[str, tuple[Any, ...]]]:
            results = in_parallel(lambda key: decode(sources[key], *sides.values()), missing)
            with progress("Reading images", len(missing)) as advance:
                for key, result in zip(missing, results, strict=True):
                    advance(1)
                    if isinstance(result, Unreadable):
                        failures[key] = result
                    else:
                        yield key, (*result[0], result[1])

        self.store.add(decoded())
        outcomes = {s: failures.get(key, key) if isinstance(key, str) else key for s, key in hashes.items()}
        self.keys = {sample: key for sample, key in outcomes.items() if isinstance(key, str)}
        self.unreadable = {sample: str(why) for sample, why in outcomes.items() if not isinstance(why, str)}

    def images(self, samples: Sequence[Sample], classes: Sequence[str] = ()) -> "Images":
        """Without `classes`, the images come without their labels."""
        numbers: dict[str | None, int] = {name: number for number, name in enumerate(classes)}
        labels = torch.tensor([numbers.get(sample.label, NO_LABEL) for sample in samples], dtype=torch.long)
        return Images(self, [self.keys[sample] for sample in samples], labels)


@dataclass(frozen=True, eq=False)
class Images:
    """A list of images with class numbers, -1 for none. Index it with a tensor; join two with `+`."""

    _cache: PixelCache
    keys: list[str]
    labels: Tensor

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, chosen: Tensor | slice | list[int]) -> Self:
        positions = torch.arange(len(self))[chosen.cpu() if isinstance(chosen, Tensor) else chosen]
        return replace(self, keys=[self.keys[i] for i in positions.tolist()], labels=self.labels[positions])

    def __add__(self, other: Self) -> Self:
        return replace(self, keys=self.keys + other.keys, labels=torch.cat([self.labels, other.labels]))

    def with_labels(self, labels: Tensor) -> Self:
        return replace(self, labels=labels.cpu())

    @property
    def size(self) -> int:
        return self._cache.size

    def read(self, field: str = "clean", positions: Sequence[int] | None = None) -> Tensor:
        """`clean`, `crop` or `thumbnail` as uint8 [N, side, side, 3], or `aspect` as [N]."""
        keys = self.keys if positions is None else [self.keys[position] for position in positions]
        return torch.from_numpy(
            self._cache.store.read(keys, self._cache.crop_field if field == "crop" else field)
        )


def to_float(pixels: Tensor, device: torch.device) -> Tensor:
    """uint8 [N, side, side, 3] as channels-last floats [N, 3, side, side] from 0 to 1."""
    if device.type == "cuda":
        pixels = pixels.pin_memory().to(device, non_blocking=True)
    return pixels.to(device).permute(0, 3, 1, 2).float().div_(255)
