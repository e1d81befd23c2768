"""The one way from images to features."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import batched, chain, islice, tee
from pathlib import Path

import numpy as np

from vx.arrays import Floats
from vx.console import progress
from vx.data.dataset import Pixels
from vx.data.decode import MAX_BYTES, Decoder, Source
from vx.data.depth import PixelRange
from vx.data.hashes import digest, hash_file
from vx.data.pixels import PixelCache
from vx.data.store import Store
from vx.errors import Unreadable
from vx.inference.feeding import Faults, Feeder, one_by_one
from vx.inference.runtime import Runtime

READ_TOGETHER = 32  # A streamed dataset's files are decoded side by side only within one reading.
WINDOW = 256  # The most batches that are read ahead, in search of images that the cache lacks.


class Encoder:
    """A runtime, with the cache before it. A frozen model's features are cached by the images' contents."""

    def __init__(self, runtime: Runtime, pixel_range: PixelRange = "image") -> None:
        self.runtime, self.pixel_range = runtime, pixel_range
        self.size, self.parts, self.width = runtime.size, runtime.parts, sum(runtime.parts.values())
        self._feeder = Feeder(Decoder(self.size, pixel_range), runtime.batch_size)

    def features(self, pixels: PixelCache, keys: Sequence[str]) -> Floats:
        """[N, width], without augmentation."""
        if self.runtime.name is None:
            none = np.zeros((0, self.width), np.float32)
            return np.concatenate([none, *self.runtime.run(self.batches(pixels, keys))])
        store = self._open_cache(pixels.pixel_range)
        missing = [key for key in dict.fromkeys(keys) if key not in store]
        rows = chain.from_iterable(self.runtime.run(self.batches(pixels, missing)))
        _fill(store, zip(missing, rows, strict=True), len(missing))
        return store.read(keys, "features")

    def features_of_files(self, files: dict[str, Path]) -> dict[str, Floats | Unreadable]:
        """By content hash. Only files that the cache lacks are opened, and their pixels aren't kept."""
        store, failures = self._open_cache(self.pixel_range), dict[str, Floats | Unreadable]()
        missing = [key for key in files if key not in store]

        def rows() -> Iterator[tuple[str, Floats]]:
            outcomes = one_by_one(self._feeder.feed(self.runtime.run, ((files[key], key) for key in missing)))
            for key, (_, outcome) in zip(missing, outcomes, strict=True):
                if isinstance(outcome, Unreadable):
                    failures[key] = outcome
                else:
                    yield key, outcome

        _fill(store, rows(), len(missing))
        read = [key for key in files if key in store]
        return failures | dict(zip(read, store.read(read, "features"), strict=True))

    def stream(self, sources: Iterable[Source]) -> Iterator[tuple[Faults, Floats | None]]:
        """Batches of images, and the features of those that are readable. It adds nothing to the cache."""
        if self.runtime.name is None or (store := self._open_cache(self.pixel_range)).is_empty:
            yield from self._feeder.feed(self.runtime.run, ((source, None) for source in sources))
            return
        rest, window = iter(sources), WINDOW * self.runtime.batch_size
        for first in rest:
            yield from self._stream_beside(store, chain([first], islice(rest, window - 1)))

    def _stream_beside(
        self, store: Store, sources: Iterable[Source]
    ) -> Iterator[tuple[Faults, Floats | None]]:
        every, lacking = tee((source, _cached(source, store)) for source in sources)
        fed = self._feeder.feed(self.runtime.run, ((source, None) for source, key in lacking if key is None))
        fresh = one_by_one(fed)
        outcomes = (
            next(fresh) if key is None else (source, store.read([key], "features")[0])
            for source, key in every
        )
        for batch in batched(outcomes, self.runtime.batch_size, strict=False):
            rows = [row for _, row in batch if not isinstance(row, Unreadable)]
            faults = [(source, why if isinstance(why, Unreadable) else None) for source, why in batch]
            yield faults, np.stack(rows) if rows else None

    def batches(self, pixels: PixelCache, keys: Sequence[str]) -> Iterator[Pixels]:
        step = self.runtime.batch_size
        count = step * max(1, READ_TOGETHER // step)
        for read in pixels.read_each((keys[i : i + count] for i in range(0, len(keys), count)), "clean"):
            yield from (read[i : i + step] for i in range(0, len(read), step))

    def _open_cache(self, pixel_range: PixelRange) -> Store:
        row = np.dtype([("features", np.float32, (self.width,))])
        return Store("embeddings", digest(self.runtime.name, pixel_range), row)


def _cached(source: Source, store: Store) -> str | None:
    """The key of a file that the store has. Decoding reports any fault."""
    with suppress(OSError, Unreadable):
        if isinstance(source, Path) and source.is_file() and source.stat().st_size <= MAX_BYTES:
            key = hash_file(source)
            return key if key in store else None
    return None


def _fill(store: Store, rows: Iterable[tuple[str, Floats]], total: int) -> None:
    def counted() -> Iterator[tuple[str, tuple[Floats]]]:
        for key, row in rows:
            advance(1)
            yield key, (row,)

    with progress("Embedding", total) as advance:
        store.add(counted(), per_shard=1024)
