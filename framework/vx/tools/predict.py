"""A trained model, ready to answer: `vx.load` and `vx predict`."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from heapq import nsmallest
from pathlib import Path

from torch import Tensor

from vx.data.decode import Source
from vx.data.inputs import Inputs, expand
from vx.errors import Unreadable, UserError
from vx.inference.decision import Decision
from vx.inference.hardware import choose_hardware
from vx.runs.card import model_path
from vx.runs.model_file import open_model


@dataclass(frozen=True)
class Prediction:
    """The answer for one image. An unreadable file has an `error`, and no label or confidence.

    If the label is `unknown`, `top` still has the best guess, and `confidence` is that of the guess.
    """

    file: str | None
    label: str | None = None
    confidence: float | None = None
    top: tuple[tuple[str, float], ...] = ()  # The best guess and the likeliest others, with probabilities.
    error: str | None = None
    probabilities: dict[str, float] | None = None  # Of every class, if they were asked for.


class Classifier:
    """A model file's network (`model`) and what the file says of it (`card`)."""

    def __init__(self, path: Path, device: str = "auto", precision: str = "float32") -> None:
        self.path, self.hardware = path, choose_hardware(device, precision)
        self.card, self.encoder, self.decision = open_model(path, self.hardware)
        self.model = self.encoder.model

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def classes(self) -> list[str]:
        return self.card.classes

    def predict(
        self,
        images: Inputs,
        *,
        top_k: int = 1,
        min_confidence: float = 0,
        probabilities: bool = False,
        always_answer: bool = False,
    ) -> list[Prediction]:
        """One answer for each image, in order. Takes files, folders, Pillow images and uint8 arrays.

        An image that is unlike all the training images is `unknown`, unless `always_answer` is set.
        """
        answers = self.stream(
            images,
            top_k=top_k,
            min_confidence=min_confidence,
            probabilities=probabilities,
            always_answer=always_answer,
        )
        return list(answers)

    def stream(
        self,
        images: Inputs,
        *,
        top_k: int = 1,
        min_confidence: float = 0,
        probabilities: bool = False,
        always_answer: bool = False,
    ) -> Iterator[Prediction]:
        """`predict`, one answer at a time and in constant memory."""
        self.require_head()
        if top_k < 1 or not 0 <= min_confidence <= 1:
            raise UserError("top_k should be 1 or more, and min_confidence from 0 to 1.")
        decision = replace(self.decision, novelty=None) if always_answer else self.decision
        return self._answers(expand(images), decision, top_k, min_confidence, probabilities)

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

    def _answers(
        self, sources: Iterable[Source], decision: Decision, top_k: int, min_confidence: float, in_full: bool
    ) -> Iterator[Prediction]:
        for batch, features in self.encoder.stream(sources):
            answers, rows = decision.answer(features), iter(range(len(features)))
            for source, fault in batch:
                file = str(source) if isinstance(source, Path) else None
                if fault:
                    yield Prediction(file, error=str(fault))
                    continue
                row = next(rows)
                guess, confidence = answers.labels[row], answers.confidence[row]
                chances = dict(zip(self.classes, answers.probabilities[row].tolist(), strict=True))
                top = nsmallest(top_k, chances.items(), key=lambda pair: (pair[0] != guess, -pair[1]))
                is_stranger = answers.rejected is not None and bool(answers.rejected[row])
                label = decision.unknown if is_stranger or confidence < min_confidence else guess
                yield Prediction(
                    file, label, confidence, tuple(top), probabilities=chances if in_full else None
                )


def load(run: str | os.PathLike[str], *, device: str = "auto", precision: str = "float32") -> Classifier:
    """Open a run folder's model or a model file. It needs no network and no dataset."""
    return Classifier(model_path(run), device, precision)
