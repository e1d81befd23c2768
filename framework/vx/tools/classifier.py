"""A trained model, ready to answer: `vx.load` and `vx predict`."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, tee
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from vx.console import note
from vx.data.dataset import Pixels
from vx.data.decode import Decoder, Source
from vx.data.scan import Scanner
from vx.data.workers import in_parallel
from vx.errors import Unreadable, UserError
from vx.runs.model_file import model_path, read_model, rebuild
from vx.training.hardware import choose_hardware, keep_freed_memory
from vx.training.inference import batch_size, run_backbone, run_head
from vx.training.model import place

Input = str | os.PathLike[str] | Image.Image | Pixels
Inputs = Input | Iterable[Input]


@dataclass(frozen=True)
class Prediction:
    """The answer for one image. An unreadable file has an `error`, and no label or confidence."""

    file: str | None
    label: str | None = None
    confidence: float | None = None
    top: tuple[tuple[str, float], ...] = ()  # The likeliest classes with their probabilities.
    error: str | None = None


class Classifier:
    """A model file's network (`model`) and what the file says of it (`card`)."""

    def __init__(self, path: Path, device: str = "auto", precision: str = "float32") -> None:
        self.path, self.hardware = path, choose_hardware(device, precision)
        self.card, weights = read_model(path)
        self.model = place(rebuild(self.card, weights, path), self.hardware.device)

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def classes(self) -> list[str]:
        return self.card.classes

    def predict(self, images: Inputs, *, top_k: int = 1, min_confidence: float = 0) -> list[Prediction]:
        """One answer for each image, in order. Takes files, folders, Pillow images and uint8 arrays."""
        return list(self.stream(images, top_k=top_k, min_confidence=min_confidence))

    def stream(self, images: Inputs, *, top_k: int = 1, min_confidence: float = 0) -> Iterator[Prediction]:
        """`predict`, one answer at a time and in constant memory."""
        self.require_head()
        if top_k < 1 or not 0 <= min_confidence <= 1:
            raise UserError("top_k should be 1 or more, and min_confidence from 0 to 1.")
        return self._answers(expand(images), min(top_k, len(self.classes)), min_confidence)

    def require_head(self) -> None:
        if not self.card.has_head:
            raise UserError(
                f"{self.path} is an encoder with no trained head, so it can't name classes. Use `vx embed`, "
                "or add a linear_probe or supervised stage to its recipe."
            )

    def probabilities(self, features: Tensor) -> Tensor:
        return (run_head(self.model, features) / self.card.temperature).softmax(-1)

    def features(self, images: Inputs) -> Iterator[tuple[Source, Tensor | Unreadable]]:
        """Each image with its features [width], or with the reason why it has none."""
        keep_freed_memory()
        for batch in self.decoded_batches(expand(images)):
            good = [pixels for _, pixels in batch if not isinstance(pixels, Unreadable)]
            with torch.no_grad():
                rows = iter(
                    run_backbone(self.model, torch.from_numpy(np.stack(good)), self.hardware).cpu()
                    if good
                    else ()
                )
            yield from (
                (source, pixels if isinstance(pixels, Unreadable) else next(rows)) for source, pixels in batch
            )

    def decoded_batches(
        self, sources: Iterable[Source], keys: Mapping[Path, str] | None = None
    ) -> Iterator[list[tuple[Source, Pixels | Unreadable]]]:
        """Decode on threads, ahead of the network. Files must still have the content hashes in `keys`."""
        decode = Decoder(self.card.image_size, self.card.pixel_range)
        step = batch_size(decode.size, self.hardware.device)

        def square(source: Source) -> Pixels:
            return decode(source, key=keys[source] if keys and isinstance(source, Path) else None).squares[0]

        mine, theirs = tee(_loaded(source) for source in sources)
        decoded = zip(mine, in_parallel(square, theirs, 2 * step), strict=True)
        while batch := list(islice(decoded, step)):
            yield batch

    def _answers(self, sources: Iterable[Source], top_k: int, min_confidence: float) -> Iterator[Prediction]:
        unknown = "(unknown)" if "unknown" in self.classes else "unknown"
        for source, features in self.features(sources):
            file = str(source) if isinstance(source, Path) else None
            if isinstance(features, Unreadable):
                yield Prediction(file, error=str(features))
                continue
            chances, numbers = self.probabilities(features).sort(descending=True, stable=True)
            top = tuple(
                zip(
                    (self.classes[n] for n in numbers[:top_k].tolist()), chances[:top_k].tolist(), strict=True
                )
            )
            label, confidence = top[0]
            yield Prediction(file, label if confidence >= min_confidence else unknown, confidence, top)


def load(run: str | os.PathLike[str], *, device: str = "auto", precision: str = "float32") -> Classifier:
    """Open a run folder's model or a model file. It needs no network and no dataset."""
    return Classifier(model_path(run), device, precision)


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


def _loaded(source: Source) -> Source:
    """Pillow reads lazily, and the same image may be in a list twice; two threads mustn't read it at once."""
    if isinstance(source, Image.Image):
        with suppress(OSError):  # `decode` meets the same error and reports it.
            source.load()
    return source
