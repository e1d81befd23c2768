"""Images that were decoded once, as strategies and tools see them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from vx import cache
from vx.console import note, progress
from vx.data.dataset import Sample
from vx.data.decode import decode
from vx.data.hashes import hash_images
from vx.data.store import Store
from vx.data.streaming import decode_again
from vx.data.workers import in_parallel, map_ahead, worker_processes
from vx.errors import Unreadable

THUMBNAIL = 16
NO_LABEL = -1


def _row(sides: dict[str, int]) -> np.dtype[Any]:
    return np.dtype([*((name, np.uint8, (n, n, 3)) for name, n in sides.items()), ("aspect", np.float32)])


class PixelCache:
    """For each readable image: the square that is scored, one to cut crops from, and a thumbnail.

    If the squares don't fit the cache's budget, it `reads_files`: they are decoded at each use.
    """

    def __init__(self, samples: Sequence[Sample], size: int) -> None:
        self.size = size
        hashes = dict(zip(samples, hash_images(samples), strict=True))
        self._sources = {key: sample.source for sample, key in hashes.items() if isinstance(key, str)}
        # Small crops of a small square would be blurred, so they get a larger one if the images are larger.
        sources = self._sources.values()
        native = max((max(s.shape[:2]) if isinstance(s, np.ndarray) else 128 for s in sources), default=0)
        self._sides = {"clean": size, "thumbnail": THUMBNAIL}
        self.crop_size = max(size, min(2 * size, 128, native))
        if self.crop_size > size:
            self._sides["crop"] = self.crop_size
        self.reads_files = len(sources) * _row(self._sides).itemsize > cache.budget()
        if self.reads_files:
            note(f"At {size} px, the images exceed the cache's budget (VX_CACHE_GB), so they are streamed.")
        kept = {"thumbnail": THUMBNAIL} if self.reads_files else self._sides
        name = f"{size}-thumbnails" if self.reads_files else "-".join(map(str, kept.values()))
        self._store = Store("pixels", name, _row(kept), self._sources)
        failures = self._fill(kept)
        outcomes = {s: failures.get(key, key) if isinstance(key, str) else key for s, key in hashes.items()}
        self.keys = {sample: key for sample, key in outcomes.items() if isinstance(key, str)}
        self.unreadable = {sample: str(why) for sample, why in outcomes.items() if not isinstance(why, str)}

    def _fill(self, kept: dict[str, int]) -> dict[str, Unreadable]:
        missing = [key for key in self._sources if key not in self._store]
        failures: dict[str, Unreadable] = {}

        def decoded() -> Iterator[tuple[str, tuple[Any, ...]]]:
            results = in_parallel(lambda key: decode(self._sources[key], self.size, kept.values()), missing)
            with progress("Reading images", len(missing)) as advance:
                for key, result in zip(missing, results, strict=True):
                    advance(1)
                    if isinstance(result, Unreadable):
                        failures[key] = result
                    else:
                        yield key, (*result[0], result[1])

        self._store.add(decoded())
        return failures

    def read(self, keys: Sequence[str], field: str) -> Tensor:
        field = "clean" if field == "crop" and field not in self._sides else field
        if not self.reads_files or field not in ("clean", "crop"):
            return torch.from_numpy(self._store.read(keys, field))
        work = partial(decode_again, size=self.size, side=self._sides[field])
        squares = worker_processes().map(work, [self._sources[key] for key in keys], keys, chunksize=4)
        return torch.from_numpy(np.stack(list(squares)))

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

    @property
    def crop_size(self) -> int:
        return self._cache.crop_size

    def read(self, field: str = "clean", positions: Sequence[int] | None = None) -> Tensor:
        """`clean`, `crop` or `thumbnail` as uint8 [N, side, side, 3], or `aspect` as [N]."""
        return self._cache.read(self.keys if positions is None else [self.keys[i] for i in positions], field)

    def read_each(self, field: str, batches: Iterable[Sequence[int]]) -> Iterator[Tensor]:
        """`read` for one batch after another. Files are decoded ahead of their turn."""
        read = partial(self.read, field)
        return map_ahead(read, batches, ahead=2, threads=2) if self._cache.reads_files else map(read, batches)
