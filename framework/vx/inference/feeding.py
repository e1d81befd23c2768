"""Feeding a network with images that are decoded on threads, ahead of their turn."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice, tee

import numpy as np
from PIL import Image

from vx.console import note
from vx.data.dataset import Pixels
from vx.data.decode import Decoded, Decoder, Source
from vx.data.depth import is_ill_suited
from vx.data.workers import in_parallel, usable_cores
from vx.errors import Unreadable

Faults = list[tuple[Source, Unreadable | None]]  # A batch's images, each with its fault if it has one.


class Feeder:
    def __init__(self, decoder: Decoder, batch_size: int) -> None:
        self._decode, self._batch_size, self._has_warned = decoder, batch_size, False

    def feed[R](
        self, run: Callable[[Iterable[Pixels]], Iterator[R]], images: Iterable[tuple[Source, str | None]]
    ) -> Iterator[tuple[Faults, R | None]]:
        """Batches, with what `run` gives for their readable images if they have any.

        Each image comes with the content hash that it must have, or with None.
        """
        waiting: deque[Faults] = deque()

        def readable() -> Iterator[Pixels]:
            for batch in self._batches(images):
                waiting.append(
                    [(source, why if isinstance(why, Unreadable) else None) for source, why in batch]
                )
                if good := [self._square(image) for _, image in batch if isinstance(image, Decoded)]:
                    yield np.stack(good)

        for output in run(readable()):
            while all(fault for _, fault in waiting[0]):
                yield waiting.popleft(), None
            yield waiting.popleft(), output
        yield from ((faults, None) for faults in waiting)

    def _batches(
        self, images: Iterable[tuple[Source, str | None]]
    ) -> Iterator[list[tuple[Source, Decoded | Unreadable]]]:
        mine, theirs = tee((_loaded(source), key) for source, key in images)
        ahead = 2 * max(self._batch_size, usable_cores())
        decoded = in_parallel(lambda image: self._decode(image[0], key=image[1]), theirs, ahead)
        named = zip((source for source, _ in mine), decoded, strict=True)
        while batch := list(islice(named, self._batch_size)):
            yield batch

    def _square(self, image: Decoded) -> Pixels:
        pixel_range = self._decode.pixel_range
        if image.bounds and not self._has_warned and is_ill_suited(image.bounds, pixel_range):
            self._has_warned = True
            found, known = ("{:g} to {:g}".format(*bounds) for bounds in (image.bounds, pixel_range))
            note(
                f"An image has values from {found}, and the model's range is {known}. Is it in other units?",
                "yellow",
            )
        return image.squares[0]


def one_by_one[R](
    batches: Iterable[tuple[Faults, Iterable[R] | None]],
) -> Iterator[tuple[Source, R | Unreadable]]:
    """Each image with its row of its batch's output, or with its fault."""
    for faults, output in batches:
        rows = iter(() if output is None else output)
        yield from ((source, fault or next(rows)) for source, fault in faults)


def _loaded(source: Source) -> Source:
    """Pillow reads lazily, and the same image may be in a list twice; two threads mustn't read it at once."""
    if isinstance(source, Image.Image):
        with suppress(OSError):  # Decoding meets the same error and reports it.
            source.load()
    return source
