"""What can be known of a folder's images without their labels: pixels, copies and features."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from vx.arrays import Floats
from vx.data.dataset import Sample
from vx.data.depth import PixelRange
from vx.data.groups import Likeness
from vx.data.hashes import hash_images
from vx.data.pixels import PixelCache
from vx.errors import Unreadable
from vx.inference.decision import Head
from vx.inference.encoder import Encoder

CHEAP_SIZE = 32  # Enough to find unreadable files and copies.
BLOCK = 4096


class Catalogue:
    """One thread may fill it while others use what it has so far: `samples` is replaced, never changed."""

    def __init__(self, samples: Sequence[Sample], encoder: Encoder | None) -> None:
        self.encoder, self._given = encoder, samples
        self.samples: list[Sample] = []  # Those known to be readable, in a random order.
        self.unreadable: dict[Sample, str] = {}
        self.pixels: PixelCache | None = None
        self.likeness: Likeness | None = None
        self.groups = {sample: sample.group or sample.name for sample in samples}
        self.leaders: list[dict[Sample, Sample]] = [{}]  # The first of each thing, then of each picture.
        self._rows: dict[Sample, int] = {}
        self._features = np.zeros((len(samples), encoder.width if encoder else 0), np.float32)

    @classmethod
    def read(cls, samples: Sequence[Sample], encoder: Encoder | None) -> Self:
        """Its images are embedded when they are first needed."""
        catalogue = cls(samples, encoder)
        catalogue.survey()
        return catalogue

    def survey(self) -> None:
        pixels = PixelCache(self._given, self.encoder.size if self.encoder else CHEAP_SIZE)
        likeness = Likeness(list(pixels.keys), pixels)
        # Deep images are read on the encoder's own range if it has one, and else on one for all of them.
        own = self.encoder.pixel_range if self.encoder else "image"
        self.pixels = pixels.in_range(pixels.range_of(pixels.keys) if own == "image" else own)
        if self.pixels.pixel_range != own and self._rows:
            self._embed([sample for sample in self._rows if sample in pixels.keys])
        self.groups, self.unreadable = self.groups | likeness.groups(), pixels.unreadable
        self.leaders = [
            {sample: members[0] for members in sets if len(members) > 1 for sample in members}
            for sets in (likeness.same_thing(), likeness.same_picture())
        ]
        self.samples = sorted(pixels.keys, key=pixels.keys.__getitem__)  # Whatever the files are called.
        self.likeness = likeness

    @property
    def pixel_range(self) -> PixelRange:
        return self.pixels.pixel_range if self.pixels else "image"

    def embed_gradually(self) -> Iterator[int]:
        """Before a survey: straight from the files, in the order given. It yields how many are done."""
        assert self.encoder
        began, done, step = time.monotonic(), 0, 16
        while part := self._given[done : done + step]:
            start = time.monotonic()
            keys = dict(zip(part, hash_images(part), strict=True))
            files = {
                k: s.source for s, k in keys.items() if isinstance(k, str) and isinstance(s.source, Path)
            }
            found = self.encoder.features_of_files(files)
            for sample, key in keys.items():
                if isinstance(key, str) and not isinstance(row := found[key], Unreadable):
                    self._keep(sample, row)
            self.samples = list(self._rows)
            done += len(part)
            # Short turns at first, for early guesses. Later ones are longer, since each leaves a cache file.
            seconds = min(20, max(1, (time.monotonic() - began) / 10))
            step = max(16, min(2 * step, BLOCK, int(step * seconds / (time.monotonic() - start + 1e-3))))
            yield done

    def has_features(self, sample: Sample) -> bool:
        """Whether `features` can give them."""
        return sample in self._rows or (self.pixels is not None and sample in self.pixels.keys)

    def features(self, samples: Sequence[Sample]) -> Floats:
        missing = [sample for sample in samples if sample not in self._rows]
        self._embed(missing)
        return self._features[[self._rows[sample] for sample in samples]]

    def apply(self, head: Head, samples: Sequence[Sample]) -> Floats:
        """`head(features(samples))`, without a copy of all those features."""
        self._embed([sample for sample in samples if sample not in self._rows])
        rows, count = [self._rows[sample] for sample in samples], len(self._rows)
        blocks = [head(self._features[n : min(n + BLOCK, count)]) for n in range(0, count, BLOCK)]
        outputs: Floats = np.concatenate(blocks)[rows]
        return outputs

    def _embed(self, samples: Sequence[Sample]) -> None:
        if samples:
            assert self.encoder and self.pixels
            found = self.encoder.features(self.pixels, [self.pixels.keys[sample] for sample in samples])
            for sample, row in zip(samples, found, strict=True):
                self._keep(sample, row)

    def _keep(self, sample: Sample, features: Floats) -> None:
        row = self._rows.get(sample, len(self._rows))
        self._features[row] = features
        self._rows[sample] = row
