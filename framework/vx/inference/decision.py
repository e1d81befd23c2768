"""The one way from features to an answer. Scores, predictions and the ONNX graph all go through it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

from vx.data.precision import true_float32
from vx.inference.model import Model
from vx.targets.curves import screen, threshold_for
from vx.targets.scores import OperatingPoint, Scores
from vx.targets.target import Target

MIN_CALIBRATION_IMAGES = 30

Head = Callable[[Tensor], Tensor]  # Features [N, width] -> logits [N, classes].


def linear_head(weight: Tensor, bias: Tensor) -> Head:
    return partial(F.linear, weight=weight.detach().cpu(), bias=bias.detach().cpu())


@dataclass(frozen=True)
class Answers:
    probabilities: Tensor  # [N, classes]
    encoded: Tensor  # The best guesses.
    labels: list[str]  # The same in words.
    confidence: list[float]
    rejected: Tensor | None  # [N]: unlike all the training images. None if the model can't tell.


@dataclass(frozen=True)
class Decision:
    """It works on the CPU, in float32."""

    head: Head
    target: Target
    temperature: float = 1.0
    operating_point: OperatingPoint | None = None
    novelty: Callable[[Tensor], Tensor] | None = None  # Features -> [N], which is above 1 for a stranger.

    @classmethod
    def of(cls, model: Model, target: Target) -> Self:
        return cls(linear_head(model.head.weight, model.head.bias), target)

    @property
    def unknown(self) -> str:
        """What "none of these" is called."""
        return "(unknown)" if "unknown" in self.target.classes else "unknown"

    def logits(self, features: Tensor) -> Tensor:
        """Before calibration."""
        with torch.no_grad(), true_float32():
            return self.head(features)

    def calibrated(self, logits: Tensor, labels: Tensor) -> Self:
        if len(labels) < MIN_CALIBRATION_IMAGES:
            return self
        return replace(self, temperature=self.target.fit_temperature(logits, labels))

    def catching(self, recall: float, normal: str, logits: Tensor, labels: Tensor, groups: int) -> Self:
        """With the threshold that catches a share `recall` of what isn't `normal`, given its `groups`."""
        chances = self._abnormality(self.probabilities(logits), normal)[self.is_other(labels, normal)]
        # Where defects are easy, a higher threshold would miss some only to use up its allowance.
        threshold = min(threshold_for(chances, groups, recall), 0.5)
        return replace(self, operating_point=OperatingPoint(normal, recall, threshold))

    def is_other(self, labels: Tensor, normal: str) -> Tensor:
        return ~self.target.indicators(labels)[:, self.target.classes.index(normal)]

    def probabilities(self, logits: Tensor) -> Tensor:
        return self.target.activate(logits / self.temperature)

    def decide(self, probabilities: Tensor) -> tuple[Tensor, Tensor]:
        """The encoded best guesses, and the confidence [N] in each."""
        if point := self.operating_point:
            is_alarm = self._abnormality(probabilities, point.normal) >= point.threshold
            probabilities = probabilities.where(self._is_class(point.normal) != is_alarm[:, None], -1)
        return self.target.decide(probabilities)

    def answer(self, features: Tensor) -> Answers:
        with true_float32():
            rejected = self.novelty(features) > 1 if self.novelty else None
        return self.answer_from(self.logits(features), rejected)

    def answer_from(self, logits: Tensor, rejected: Tensor | None = None) -> Answers:
        probabilities = self.probabilities(logits)
        encoded, confidence = self.decide(probabilities)
        return Answers(probabilities, encoded, self.target.decode(encoded), confidence.tolist(), rejected)

    def score(self, answers: Answers, labels: Tensor, groups: Sequence[str]) -> Scores:
        """Of the best guesses, whether or not they were rejected."""
        scores = self.target.score(answers.probabilities, labels, groups, answers.encoded)
        if answers.rejected is not None:
            scores = replace(scores, rejected=int(answers.rejected.sum()) / len(labels))
        if point := self.operating_point:
            chances = self._abnormality(answers.probabilities, point.normal)
            found = screen(point, chances, self.is_other(labels, point.normal), groups)
            scores = replace(scores, operating_point=found)
        return scores

    def _abnormality(self, probabilities: Tensor, normal: str) -> Tensor:
        """A sum, since one minus the normal class's probability would round small chances to zero."""
        return (probabilities * ~self._is_class(normal)).sum(1)

    def _is_class(self, name: str) -> Tensor:
        return torch.tensor([each == name for each in self.target.classes])
