"""A trained model, ready to answer: `vx.load` and `vx predict`."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from heapq import nsmallest
from pathlib import Path
from typing import TYPE_CHECKING

from vx.arguments import checked
from vx.arrays import Floats
from vx.data.decode import Source
from vx.data.inputs import Inputs, expand
from vx.errors import Unreadable, UserError
from vx.inference.decision import Answers, name_for_unknown
from vx.inference.devices import device_name
from vx.inference.exported import Exported
from vx.inference.feeding import Faults, one_by_one
from vx.runs.card import model_path
from vx.runs.opening import open_model
from vx.targets.target import Target
from vx.tools.sorting import Sorter

if TYPE_CHECKING:
    from torch import Tensor

    from vx.inference.model import Model


@dataclass(frozen=True)
class Prediction:
    """The answer for one image. An unreadable file has an `error`, and no label or confidence.

    If the label is `unknown`, `top` still has the best guess, and `confidence` is that of the guess.
    Tags are joined with `;`, and their `confidence` is that of the least sure yes or no.
    """

    file: str | None
    label: str | None = None
    confidence: float | None = None
    top: tuple[tuple[str, float], ...] = ()  # The best guess and the likeliest others, with probabilities.
    error: str | None = None
    probabilities: dict[str, float] | None = None  # Of every class, if they were asked for.


class Predictor(ABC):
    """What a model file and an ONNX file can both do."""

    path: Path
    classes: list[str]
    target: Target
    has_head: bool

    def __fspath__(self) -> str:
        return str(self.path)

    @checked
    def predict(
        self,
        images: Inputs,
        *,
        top_k: int = 1,
        min_confidence: float = 0,
        probabilities: bool = False,
        always_answer: bool = False,
        copy_to: str | os.PathLike[str] | None = None,
    ) -> list[Prediction]:
        """One answer for each image, in order. Takes files, folders, Pillow images and uint8 arrays.

        An image that is unlike all the training images is `unknown`, unless `always_answer` is set.
        `copy_to` is a folder in which each class gets a folder with copies of its files.
        """
        sorter = None if copy_to is None else self.sorter(Path(copy_to), images)
        answers = self.stream(
            sorter.without_copies(expand(images)) if sorter else images,
            top_k=top_k,
            min_confidence=min_confidence,
            probabilities=probabilities,
            always_answer=always_answer,
        )
        return list(copying(answers, sorter) if sorter else answers)

    def sorter(self, home: Path, images: Inputs) -> Sorter:
        """What copies these images into a folder for each answer."""
        unknown, none = name_for_unknown(self.classes), self.target.label_of([])
        answers = [*self.classes, unknown, *([none] if none else [])]
        sorter = Sorter(home, answers, lambda label: self.target.classes_in(label) or [label])
        given = images if isinstance(images, list | tuple) else [images]
        sorter.keep_apart_from(Path(each) for each in given if isinstance(each, str | os.PathLike))
        return sorter

    @checked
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
        answers = (
            (
                faults,
                self._predictions(found, top_k, min_confidence, probabilities, always_answer)
                if found
                else None,
            )
            for faults, found in self._answers(expand(images))
        )
        return (_of_source(source, outcome) for source, outcome in one_by_one(answers))

    def require_head(self) -> None:
        """Raise if this is only an encoder."""
        if not self.has_head:
            raise UserError(
                f"{self.path} is an encoder with no trained head, so it can't name classes. Use `vx embed`, "
                "or add a linear_probe or supervised stage to its recipe."
            )

    @checked
    def features(self, images: Inputs) -> Iterator[tuple[Source, Tensor | Unreadable]]:
        """Each image with its features [width], or with the reason why it has none."""
        import torch

        for source, row in one_by_one(self._features(expand(images))):
            yield source, row if isinstance(row, Unreadable) else torch.from_numpy(row)

    @abstractmethod
    def _features(self, sources: Iterable[Source]) -> Iterator[tuple[Faults, Floats | None]]: ...

    @abstractmethod
    def _answers(self, sources: Iterable[Source]) -> Iterator[tuple[Faults, Answers | None]]: ...

    def _predictions(
        self, answers: Answers, top_k: int, min_confidence: float, in_full: bool, always_answer: bool
    ) -> Iterator[Prediction]:
        for row, (guess, confidence) in enumerate(zip(answers.labels, answers.confidence, strict=True)):
            chances = dict(zip(self.classes, answers.probabilities[row].tolist(), strict=True))
            top = nsmallest(top_k, chances.items(), key=lambda pair: (pair[0] != guess, -pair[1]))
            is_stranger = not always_answer and answers.rejected is not None and answers.rejected[row]
            label = name_for_unknown(self.classes) if is_stranger or confidence < min_confidence else guess
            yield Prediction(None, label, confidence, tuple(top), probabilities=chances if in_full else None)


def copying(answers: Iterable[Prediction], sorter: Sorter) -> Iterator[Prediction]:
    for answer in answers:
        if answer.file and answer.label:
            sorter.copy(Path(answer.file), answer.label)
        yield answer


def _of_source(source: Source, outcome: Prediction | Unreadable) -> Prediction:
    file = str(source) if isinstance(source, Path) else None
    return (
        Prediction(file, error=str(outcome))
        if isinstance(outcome, Unreadable)
        else replace(outcome, file=file)
    )


class Classifier(Predictor):
    """A model file's network (`model`) and what the file says of it (`card`)."""

    def __init__(self, path: Path, device: str = "auto", precision: str = "auto") -> None:
        opened = open_model(path, device, precision)
        self.path, self.card, self.encoder, self.decision = path, opened.card, opened.encoder, opened.decision
        self.classes, self.has_head, self._network = self.card.classes, self.card.has_head, opened.network
        self.target = self.decision.target

    @property
    def model(self) -> Model:
        """The network in torch."""
        return self._network.build()

    def _features(self, sources: Iterable[Source]) -> Iterator[tuple[Faults, Floats | None]]:
        return self.encoder.stream(sources)

    def _answers(self, sources: Iterable[Source]) -> Iterator[tuple[Faults, Answers | None]]:
        for faults, features in self.encoder.stream(sources):
            yield faults, None if features is None else self.decision.answer(features)


class OnnxClassifier(Predictor):
    """An exported file. It runs on the CPU, in the precision that it was exported in."""

    def __init__(self, path: Path) -> None:
        self.path, self._graph = path, Exported(path)
        self.classes, self.has_head = self._graph.classes, bool(self._graph.classes)
        self.target = self._graph.target

    def _features(self, sources: Iterable[Source]) -> Iterator[tuple[Faults, Floats | None]]:
        for faults, outputs in self._graph.stream(sources):
            yield faults, outputs["features"] if outputs else None

    def _answers(self, sources: Iterable[Source]) -> Iterator[tuple[Faults, Answers | None]]:
        for faults, outputs in self._graph.stream(sources):
            yield faults, self._graph.answers(outputs) if outputs else None


@checked
def load(run: str | os.PathLike[str], *, device: str = "auto", precision: str = "auto") -> Predictor:
    """Open a run folder, a model file or an exported .onnx file. It needs no network and no dataset."""
    path = Path(run).expanduser()
    if path.suffix.lower() != ".onnx" or path.is_dir():
        return Classifier(model_path(run), device, precision)
    if (device != "auto" and device_name(device) != "cpu") or precision not in ("auto", "float32"):
        raise UserError("An ONNX file runs on the CPU, as it was exported. To choose, give its run folder.")
    return OnnxClassifier(path)
