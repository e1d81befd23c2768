"""The one way from features to an answer. Scores, predictions and the ONNX graph all go through it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from vx.arrays import Array, Rows, library_of, like
from vx.targets.curves import screen, threshold_for
from vx.targets.scores import OperatingPoint, Scores
from vx.targets.target import Target

if TYPE_CHECKING:
    from vx.inference.model import Model

MIN_CALIBRATION_IMAGES = 30

Head = Callable[[Array], Array]  # Features [N, width] -> logits [N, classes].


def linear_head(weight: Array, bias: Array) -> Head:
    weight, bias = np.asarray(weight), np.asarray(bias)
    return lambda features: features @ like(features, weight).T + like(features, bias)


def name_for_unknown(classes: Sequence[str]) -> str:
    """What "none of these" is called."""
    return "(unknown)" if "unknown" in classes else "unknown"


@dataclass(frozen=True)
class Answers:
    probabilities: Array  # [N, classes]
    encoded: Array  # The best guesses.
    labels: list[str]  # The same in words.
    confidence: list[float]
    rejected: Array | None  # [N]: unlike all the training images. None if the model can't tell.


@dataclass(frozen=True)
class Decision:
    """It works on the CPU, in float32. Only export gives its head and its novelty tensors."""

    head: Head
    target: Target
    temperature: float = 1.0
    operating_point: OperatingPoint | None = None
    novelty: Callable[[Array], Array] | None = None  # Features -> [N], which is above 1 for a stranger.

    @classmethod
    def of(cls, model: Model, target: Target) -> Self:
        return cls(linear_head(model.head.weight.detach().cpu(), model.head.bias.detach().cpu()), target)

    def logits(self, features: Array) -> Array:
        """Before calibration."""
        return like(features, self.head(np.asarray(features)))

    def calibrated(self, logits: Array, labels: Array) -> Self:
        if len(labels) < MIN_CALIBRATION_IMAGES:
            return self
        warmed = replace(self, temperature=self.target.fit_temperature(logits, labels))
        return replace(warmed, target=self.target.with_thresholds(warmed.probabilities(logits), labels))

    def catching(self, recall: float, normal: str, logits: Array, labels: Array, groups: int) -> Self:
        """With the threshold that catches a share `recall` of what isn't `normal`, given its `groups`."""
        chances = self._abnormality(self.probabilities(logits), normal)[self.is_other(labels, normal)]
        # Where defects are easy, a higher threshold would miss some only to use up its allowance.
        threshold = min(threshold_for(chances, groups, recall), 0.5)
        return replace(self, operating_point=OperatingPoint(normal, recall, threshold))

    def is_other(self, labels: Array, normal: str) -> Array:
        return ~self.target.indicators(labels)[:, self.target.classes.index(normal)]

    def probabilities(self, logits: Array) -> Array:
        return self.target.activate(logits / self.temperature)

    def decide(self, probabilities: Array) -> tuple[Array, Array]:
        """The encoded best guesses, and the confidence [N] in each."""
        if point := self.operating_point:
            is_alarm = self._abnormality(probabilities, point.normal) >= point.threshold
            is_open = like(probabilities, self._is_class(point.normal)) != is_alarm[:, None]
            probabilities = library_of(probabilities).where(is_open, probabilities, -1)
        return self.target.decide(probabilities)

    def answer(self, features: Array) -> Answers:
        rejected = like(features, self.novelty(np.asarray(features)) > 1) if self.novelty else None
        return self.answer_from(self.logits(features), rejected)

    def answer_from(self, logits: Array, rejected: Array | None = None) -> Answers:
        probabilities = self.probabilities(logits)
        encoded, confidence = self.decide(probabilities)
        return Answers(probabilities, encoded, self.target.decode(encoded), confidence.tolist(), rejected)

    def answer_out_of_fold(self, logits: Array, labels: Array, folds: Rows) -> Answers:
        """For the images that set the tags' thresholds: each gets those that the other folds would set."""
        answers = self.answer_from(logits)
        if not self.target.thresholds:
            return answers
        chances, encoded = answers.probabilities, answers.encoded
        for fold in np.unique(folds):
            hidden = like(encoded, folds == fold)
            target = self.target.with_thresholds(chances[~hidden], labels[~hidden])
            encoded[hidden], _ = target.decide(chances[hidden])
        confidence = self.target.confidence(chances, encoded).tolist()
        return replace(answers, labels=self.target.decode(encoded), confidence=confidence)

    def leading(self, answers: Answers) -> list[int]:
        """The number of each best guess, or of the likeliest tag."""
        numbers: list[int] = (
            (answers.probabilities + self.target.indicators(answers.encoded)).argmax(1).tolist()
        )
        return numbers

    def score(self, answers: Answers, labels: Array, groups: Sequence[str]) -> Scores:
        """Of the best guesses, whether or not they were rejected."""
        scores = self.target.score(answers.probabilities, labels, groups, answers.encoded)
        if answers.rejected is not None:
            scores = replace(scores, rejected=int(answers.rejected.sum()) / len(labels))
        if point := self.operating_point:
            chances = self._abnormality(answers.probabilities, point.normal)
            found = screen(point, chances, self.is_other(labels, point.normal), groups)
            scores = replace(scores, operating_point=found)
        return scores

    def _abnormality(self, probabilities: Array, normal: str) -> Array:
        """A sum, since one minus the normal class's probability would round small chances to zero."""
        return (probabilities * like(probabilities, ~self._is_class(normal))).sum(1)

    def _is_class(self, name: str) -> Array:
        return np.array([each == name for each in self.target.classes])
