"""The cache of decoded images."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vx import cache
from vx.console import note, progress
from vx.data.dataset import Sample
from vx.data.decode import THUMBNAIL, Decoder
from vx.data.depth import PixelRange, common_range, is_ill_suited
from vx.data.hashes import digest, hash_images
from vx.data.store import Store
from vx.data.streaming import decode_again
from vx.data.workers import in_parallel, map_ahead, worker_processes
from vx.errors import Unreadable, UserError

SUMMARY = [
    ("thumbnail", np.uint8, (THUMBNAIL, THUMBNAIL)),
    ("pixel_hash", np.int64, ()),
    ("aspect", np.float32, ()),
    ("bounds", np.float64, (2,)),  # NaN unless the image is deep.
]


def _row(sides: dict[str, int]) -> np.dtype[Any]:
    return np.dtype([*((name, np.uint8, (n, n, 3)) for name, n in sides.items()), *SUMMARY])


class PixelCache:
    """For each readable image: the square that is scored, one to cut crops from, and its SUMMARY.

    If the squares don't fit the cache's budget, it `reads_files`: they are decoded at each use.
    """

    def __init__(self, samples: Sequence[Sample], size: int, pixel_range: PixelRange = "image") -> None:
        self.size, self.pixel_range = size, pixel_range
        self._sizes = {size: self}
        hashes = dict(zip(samples, hash_images(samples), strict=True))
        self._sources = {key: sample.source for sample, key in hashes.items() if isinstance(key, str)}
        # Small crops of a small square would be blurred, so they get a larger one if the images are larger.
        sources = self._sources.values()
        native = max((max(s.shape[:2]) if isinstance(s, np.ndarray) else 128 for s in sources), default=0)
        self._sides = {"clean": size}
        self.crop_size = max(size, min(2 * size, 128, native))
        if self.crop_size > size:
            self._sides["crop"] = self.crop_size
        self.reads_files = len(sources) * _row(self._sides).itemsize > cache.budget()
        if self.reads_files:
            note(f"At {size} px, the images exceed the cache's budget (VX_CACHE_GB), so they are streamed.")
        kept = {} if self.reads_files else self._sides
        self._store = Store("pixels", digest(size, kept, pixel_range), _row(kept))
        failures = self._fill(list(kept.values()))
        outcomes = {s: failures.get(key, key) if isinstance(key, str) else key for s, key in hashes.items()}
        self.keys = {sample: key for sample, key in outcomes.items() if isinstance(key, str)}
        self.unreadable = {sample: str(why) for sample, why in outcomes.items() if not isinstance(why, str)}

    def _fill(self, sides: list[int]) -> dict[str, Unreadable]:
        missing = [key for key in self._sources if key not in self._store]
        failures: dict[str, Unreadable] = {}
        decode = Decoder(self.size, self.pixel_range, with_thumbnail=True)

        def decoded() -> Iterator[tuple[str, tuple[Any, ...]]]:
            results = in_parallel(lambda key: decode(self._sources[key], sides, key), missing)
            with progress("Reading images", len(missing)) as advance:
                for key, image in zip(missing, results, strict=True):
                    advance(1)
                    if isinstance(image, Unreadable):
                        failures[key] = image
                    else:
                        summary = image.thumbnail, image.pixel_hash, image.aspect, image.bounds or np.nan
                        yield key, (*image.squares, *summary)

        self._store.add(decoded())
        return failures

    def marks(self) -> dict[Sample, tuple[str, str]]:
        """What a model's provenance knows each image by: its file, and its pixels in any file."""
        pixel_hashes = self._store.read(list(self.keys.values()), "pixel_hash").tolist()
        return {
            s: (key[:16], f"{pixels:016x}")
            for (s, key), pixels in zip(self.keys.items(), pixel_hashes, strict=True)
        }

    def range_of(self, samples: Iterable[Sample]) -> PixelRange:
        """One range for the deep images among these, if there are any."""
        deep = self._deep_bounds(samples)
        return common_range(deep) if len(deep) else "image"

    def in_range(self, pixel_range: PixelRange) -> PixelCache:
        """The same images, with the deep ones read again on this range."""
        if pixel_range == self.pixel_range or self.range_of(self.keys) == "image":
            return self
        return self._again(self.size, pixel_range)

    def resized(self, size: int) -> PixelCache:
        if size not in self._sizes:
            self._sizes[size] = self._again(size, self.pixel_range)
        return self._sizes[size]

    def _again(self, size: int, pixel_range: PixelRange) -> PixelCache:
        """The readable images once more. None may have changed in between."""
        later = PixelCache(list(self.keys), size, pixel_range)
        if changed := [sample.name for sample, key in self.keys.items() if later.keys.get(sample) != key]:
            raise UserError(f"{changed[0]} changed while vx was reading it. Try again.")
        later.unreadable = self.unreadable
        return later

    def describe_range(self, pixel_range: PixelRange) -> list[str]:
        """What a user should know of the deep images on this range."""
        bounds = self._deep_bounds(self.keys)
        if isinstance(pixel_range, str) or not len(bounds):
            return []
        black, white = pixel_range
        text = f"{len(bounds)} images have over 8 bits. {black:g} is read as black and {white:g} as white."
        if odd := sum(is_ill_suited(tuple(own), pixel_range) for own in bounds.tolist()):
            text += f" {odd} of them lie far outside that range or use little of it: are they in other units?"
        return [text]

    def _deep_bounds(self, samples: Iterable[Sample]) -> NDArray[np.float64]:
        bounds = self._store.read([self.keys[sample] for sample in samples], "bounds")
        deep: NDArray[np.float64] = bounds[~np.isnan(bounds[:, 0])]
        return deep

    def read(self, keys: Sequence[str], field: str) -> NDArray[Any]:
        field = "clean" if field == "crop" and field not in self._sides else field
        if not self.reads_files or field not in self._sides:
            return self._store.read(keys, field)
        work = partial(decode_again, Decoder(self.size, self.pixel_range), self._sides[field])
        squares = worker_processes().map(work, [self._sources[key] for key in keys], keys, chunksize=4)
        return np.stack(list(squares))

    def read_each(self, batches: Iterable[Sequence[str]], field: str) -> Iterator[NDArray[Any]]:
        """`read` for one batch of keys after another. Files are decoded ahead of their turn."""
        read = partial(self.read, field=field)
        return map_ahead(read, batches, ahead=2, threads=2) if self.reads_files else map(read, batches)
