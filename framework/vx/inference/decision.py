"""The one way from features to an answer. Scores, predictions and the ONNX graph all go through it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

from vx.data.precision import true_float32
from vx.inference.model import Model
from vx.targets.target import Target

Head = Callable[[Tensor], Tensor]  # Features [N, width] -> logits [N, classes].


def linear_head(weight: Tensor, bias: Tensor) -> Head:
    return partial(F.linear, weight=weight.detach().cpu(), bias=bias.detach().cpu())


@dataclass(frozen=True)
class Answers:
    probabilities: Tensor  # [N, classes]
    labels: list[str]
    confidence: list[float]


@dataclass(frozen=True)
class Decision:
    """It works on the CPU, in float32."""

    head: Head
    target: Target
    temperature: float = 1.0

    @classmethod
    def of(cls, model: Model, target: Target, temperature: float = 1.0) -> Self:
        return cls(linear_head(model.head.weight, model.head.bias), target, temperature)

    def logits(self, features: Tensor) -> Tensor:
        """Before calibration."""
        with torch.no_grad(), true_float32():
            return self.head(features)

    def calibrated(self, logits: Tensor, labels: Tensor) -> Self:
        return replace(self, temperature=self.target.fit_temperature(logits, labels))

    def probabilities(self, logits: Tensor) -> Tensor:
        return self.target.activate(logits / self.temperature)

    def answer(self, features: Tensor, min_confidence: float = 0) -> Answers:
        return self.answer_from(self.logits(features), min_confidence)

    def answer_from(self, logits: Tensor, min_confidence: float = 0) -> Answers:
        probabilities = self.probabilities(logits)
        encoded, confidence = self.target.decide(probabilities)
        unknown = "(unknown)" if "unknown" in self.target.classes else "unknown"
        named = zip(self.target.decode(encoded), confidence.tolist(), strict=True)
        labels = [label if chance >= min_confidence else unknown for label, chance in named]
        return Answers(probabilities, labels, confidence.tolist())
