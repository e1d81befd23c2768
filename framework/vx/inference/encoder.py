"""The one way from images to features."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, tee
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from vx.console import note, progress
from vx.data.dataset import Pixels
from vx.data.decode import Decoded, Decoder, Source
from vx.data.depth import PixelRange, is_ill_suited
from vx.data.hashes import digest
from vx.data.images import Images
from vx.data.store import Store
from vx.data.transfer import to_float
from vx.data.workers import in_parallel
from vx.errors import Unreadable
from vx.inference import processes
from vx.inference.hardware import Hardware, keep_freed_memory
from vx.inference.model import Layer, Model, evaluating
from vx.inference.runtime import runtime_for
from vx.inference.weights import fingerprint

T = TypeVar("T")
Batches = Iterable[tuple[list[T], Tensor]]  # What each image is known by, and uint8 [N, size, size, 3].


class Encoder:
    """A model at one size, on one runtime. A frozen model's features are cached by the images' contents."""

    def __init__(self, model: Model, size: int, pixel_range: PixelRange, hardware: Hardware) -> None:
        self.model, self.size, self.pixel_range, self.hardware = model, size, pixel_range, hardware
        self._runtime = runtime_for(model, hardware)
        self._step = self._runtime.batch_size(size)
        self._has_warned = False
        keep_freed_memory()

    @classmethod
    def for_images(cls, model: Model, images: Images, hardware: Hardware) -> "Encoder":
        return cls(model, images.size, images.pixel_range, hardware)

    def features(self, images: Images) -> Tensor:
        """[N, width] on the CPU, without augmentation."""
        if self.model.frozen:
            with processes.first_goes_first():
                store = self._open_cache(images.keys)
                missing = images[list({k: i for i, k in enumerate(images.keys) if k not in store}.values())]
                batches = (([missing.keys[i] for i in rows], pixels) for rows, pixels in self._read(missing))
                self._fill(store, batches, len(missing))
            return torch.from_numpy(store.read(images.keys, "features"))
        features = torch.zeros(len(images), self.model.width)
        with self._runtime.session():
            for rows, pixels in self._read(images, processes.rank(), processes.count()):
                features[rows] = self._runtime(pixels)
        return processes.add_up(features.to(self.hardware.device)).cpu()

    def features_of_files(self, files: dict[str, Path]) -> dict[str, Tensor | Unreadable]:
        """By content hash. Only files that the cache lacks are opened, and their pixels aren't kept."""
        store, failures = self._open_cache(files), dict[str, Tensor | Unreadable]()
        missing = [key for key in files if key not in store]

        def batches() -> Iterator[tuple[list[str], Tensor]]:
            for batch in self._decode((key, files[key], key) for key in missing):
                failures.update((key, why) for key, why in batch if isinstance(why, Unreadable))
                if good := {key: pixels for key, pixels in batch if isinstance(pixels, np.ndarray)}:
                    yield list(good), torch.from_numpy(np.stack(list(good.values())))

        self._fill(store, batches(), len(missing))
        read = [key for key in files if key in store]
        return failures | dict(zip(read, torch.from_numpy(store.read(read, "features")), strict=True))

    def stream(
        self, sources: Iterable[Source]
    ) -> Iterator[tuple[list[tuple[Source, Unreadable | None]], Tensor]]:
        """Batches of images, each with its fault if it has one, and the features of those that have none."""
        for batch in self._decode((source, _loaded(source), None) for source in sources):
            good = [pixels for _, pixels in batch if isinstance(pixels, np.ndarray)]
            features = (
                self._runtime(torch.from_numpy(np.stack(good))) if good else torch.zeros(0, self.model.width)
            )
            yield [(source, why if isinstance(why, Unreadable) else None) for source, why in batch], features

    def layers(self, images: Images, names: Sequence[str]) -> Iterator[list[Layer]]:
        """These layers' outputs on the device, a batch at a time, since patches are too large to keep."""
        for _, pixels in self._read(images):
            with evaluating(self.model), self.hardware.autocast(), self.hardware.repeatable():
                layers = self.model.layers(to_float(pixels, self.hardware.device), names)
            yield [Layer(layer.summary.float(), layer.patches.float()) for layer in layers]

    def _read(self, images: Images, share: int = 0, shares: int = 1) -> Batches[int]:
        starts = range(share * self._step, len(images), shares * self._step)
        chunks = [list(range(start, min(start + self._step, len(images)))) for start in starts]
        return zip(chunks, images.read_each("clean", chunks), strict=True)

    def _decode(
        self, items: Iterable[tuple[T, Source, str | None]]
    ) -> Iterator[list[tuple[T, Pixels | Unreadable]]]:
        """On threads, ahead of the network. Each item is a name, an image and the hash that it must have."""
        decode = Decoder(self.size, self.pixel_range)
        mine, theirs = tee(items)
        images = in_parallel(lambda item: decode(item[1], key=item[2]), theirs, 2 * self._step)
        squares = (image if isinstance(image, Unreadable) else self._square(image) for image in images)
        decoded = zip((name for name, _, _ in mine), squares, strict=True)
        while batch := list(islice(decoded, self._step)):
            yield batch

    def _square(self, image: Decoded) -> Pixels:
        if image.bounds and not self._has_warned and is_ill_suited(image.bounds, self.pixel_range):
            self._has_warned = True
            found, known = ("{:g} to {:g}".format(*bounds) for bounds in (image.bounds, self.pixel_range))
            note(
                f"An image has values from {found}, and the model's range is {known}. Is it in other units?",
                "yellow",
            )
        return image.squares[0]

    def _open_cache(self, keys: Iterable[str]) -> Store:
        weights = {
            key: value for key, value in self.model.state_dict().items() if not key.startswith("head.")
        }
        # The same weights can be wired in two ways, so the answer to a fixed picture is in the name too.
        ramp = (torch.arange(self.size**2 * 3) * 7 % 251).to(torch.uint8).view(1, self.size, self.size, 3)
        weights["answer"] = runtime_for(self.model, self.hardware.exact)(ramp)
        name = digest(fingerprint(weights), self.size, self.pixel_range, self._runtime.name)
        return Store("embeddings", name, np.dtype([("features", np.float32, (self.model.width,))]), keys)

    def _fill(self, store: Store, batches: Batches[str], total: int) -> None:
        def rows() -> Iterator[tuple[str, tuple[Tensor]]]:
            for keys, pixels in batches:
                # Always a full batch: an image's features mustn't depend on what else was missing.
                features = self._runtime(F.pad(pixels, (0, 0) * 3 + (0, self._step - len(pixels))))
                advance(len(keys))
                yield from ((key, (row,)) for key, row in zip(keys, features.numpy(), strict=False))

        with self._runtime.session(), progress("Embedding", total) as advance:
            store.add(rows(), per_shard=1024)


def _loaded(source: Source) -> Source:
    """Pillow reads lazily, and the same image may be in a list twice; two threads mustn't read it at once."""
    if isinstance(source, Image.Image):
        with suppress(OSError):  # Decoding meets the same error and reports it.
            source.load()
    return source
