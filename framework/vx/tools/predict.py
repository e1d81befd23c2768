"""A trained model, ready to answer: `vx.load` and `vx predict`."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from vx.data.decode import Source
from vx.data.inputs import Inputs, expand
from vx.errors import Unreadable, UserError
from vx.inference.hardware import choose_hardware
from vx.runs.card import model_path
from vx.runs.model_file import decision_of, open_model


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
        self.card, self.encoder = open_model(path, self.hardware)
        self.model = self.encoder.model
        self.decision = decision_of(self.card, self.model)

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

    def features(self, images: Inputs) -> Iterator[tuple[Source, Tensor | Unreadable]]:
        """Each image with its features [width], or with the reason why it has none."""
        for batch, features in self.encoder.stream(expand(images)):
            rows = iter(features)
            yield from ((source, fault or next(rows)) for source, fault in batch)

    def _answers(self, sources: Iterable[Source], top_k: int, min_confidence: float) -> Iterator[Prediction]:
        for batch, features in self.encoder.stream(sources):
            answers = self.decision.answer(features, min_confidence)
            chances, numbers = answers.probabilities.sort(dim=1, descending=True, stable=True)
            names = ([self.classes[number] for number in row] for row in numbers[:, :top_k].tolist())
            rows = zip(answers.labels, answers.confidence, names, chances[:, :top_k].tolist(), strict=True)
            for source, fault in batch:
                file = str(source) if isinstance(source, Path) else None
                if fault:
                    yield Prediction(file, error=str(fault))
                else:
                    label, confidence, likeliest, theirs = next(rows)
                    yield Prediction(file, label, confidence, tuple(zip(likeliest, theirs, strict=True)))


def load(run: str | os.PathLike[str], *, device: str = "auto", precision: str = "float32") -> Classifier:
    """Open a run folder's model or a model file. It needs no network and no dataset."""
    return Classifier(model_path(run), device, precision)
