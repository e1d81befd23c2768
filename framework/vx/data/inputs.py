"""The images that a caller can hand to a trained model."""

import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from vx.console import note
from vx.data.dataset import Pixels
from vx.data.decode import Source
from vx.data.scan import Scanner
from vx.errors import UserError

Input = str | os.PathLike[str] | Image.Image | Pixels
Inputs = Input | Iterable[Input]


def expand(images: Inputs) -> Iterator[Source]:
    """Each image, with folders opened up. Paths in a list are checked before the first answer."""
    single = (
        isinstance(images, str | bytes | os.PathLike | Image.Image | io.IOBase)
        or getattr(images, "ndim", 4) < 4
    )
    items: Iterable[Any] = [images] if single else images  # type: ignore[assignment]
    if isinstance(items, list | tuple):
        for item in items:
            if isinstance(item, str | os.PathLike) and not os.path.lexists(Path(item).expanduser()):
                raise UserError(f"{item} doesn't exist.")
    return (source for item in items for source in _sources(item))


def _sources(item: Input) -> Iterator[Source]:
    if isinstance(item, Image.Image | np.ndarray):
        yield item
    elif not isinstance(item, str | os.PathLike):
        raise UserError(
            f"An image is a path, a Pillow image or a uint8 NumPy array, not {type(item).__name__}."
        )
    elif (path := Path(item).expanduser()).is_dir():
        scanner = Scanner()
        yield from (path.joinpath(*parts) for parts in scanner.walk(path))
        for remark in scanner.notes():
            note(remark, "yellow")
    else:
        yield path
