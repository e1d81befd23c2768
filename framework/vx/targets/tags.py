"""Any number of tags for each image, encoded as a row of 0 and 1, or as a row of -1 for no label."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from vx.arrays import Array, library_of, like
from vx.targets.linear import ABSENT, fit_linear
from vx.targets.scores import Scores
from vx.targets.tag_scores import precisions, score_tags
from vx.targets.target import Linear, Target

SEPARATOR, NO_TAGS = ";", "(none)"
USUAL_THRESHOLD, THRESHOLD_BOUNDS = 0.5, (0.02, 0.98)
CALIBRATION_IMAGES = 5000


def split_tags(label: str) -> list[str]:
    names = (name.strip() for name in label.split(SEPARATOR))
    return [name for name in names if name and name.casefold().strip("()") != "none"]


def join_tags(names: Iterable[str]) -> str:
    return SEPARATOR.join(sorted(set(names))) or NO_TAGS


class Tags(Target):
    is_exclusive = False

    def classes_in(self, label: str) -> set[str]:
        return set(split_tags(label))

    def label_of(self, classes: Iterable[str]) -> str:
        return join_tags(classes)

    def encode(self, labels: Sequence[str | None]) -> Array:
        numbers = {name: number for number, name in enumerate(self.classes)}
        encoded = np.zeros((len(labels), len(numbers)), np.int8)
        for row, label in enumerate(labels):
            if label:
                encoded[row, [numbers[name] for name in split_tags(label) if name in numbers]] = 1
            else:
                encoded[row] = -1
        return encoded

    def decode(self, encoded: Array) -> list[str]:
        return [join_tags(self.classes[n] for n in np.flatnonzero(row > 0)) for row in np.asarray(encoded)]

    def is_labeled(self, encoded: Array) -> Array:
        return (encoded >= 0).all(1)

    def indicators(self, encoded: Array) -> Array:
        return encoded > 0

    def activate(self, logits: Array) -> Array:
        return 1 / (1 + library_of(logits).exp(-logits.clip(-80, 80)))

    def logits_of(self, probabilities: Array) -> Array:
        return super().logits_of(probabilities) - super().logits_of(1 - probabilities)

    def decide(self, probabilities: Array) -> tuple[Array, Array]:
        limits = np.array(self.thresholds or [USUAL_THRESHOLD] * len(self.classes), np.float32)
        answers = probabilities >= like(probabilities, limits)
        return answers, self.confidence(probabilities, answers)

    def confidence(self, probabilities: Array, encoded: Array) -> Array:
        """In the least sure of its yes-or-no answers."""
        library = library_of(probabilities)
        return library.amin(library.where(encoded > 0, probabilities, 1 - probabilities), 1)

    def with_thresholds(self, probabilities: Array, encoded: Array) -> Self:
        """Each gives its tag the best F1. The probabilities count as half the truth, to steady it."""
        chances, truth = np.asarray(probabilities), np.asarray(encoded) > 0
        order = np.argsort(-chances, 0)
        ranked, likely = (np.take_along_axis(each, order, 0) for each in (chances, (chances + truth) / 2))
        f1 = likely.cumsum(0) / (np.arange(1, len(ranked) + 1)[:, None] + likely.sum(0))
        last, tags = f1.argmax(0), np.arange(len(self.classes))
        between = (ranked[last, tags] + np.pad(ranked, ((0, 1), (0, 0)))[last + 1, tags]) / 2
        found = np.where(truth.any(0), between.clip(*THRESHOLD_BOUNDS), USUAL_THRESHOLD)
        return replace(self, thresholds=tuple(found.tolist()))

    def uncertainty(self, probabilities: Array) -> Array:
        return library_of(probabilities).amax(1 - abs(2 * probabilities - 1), 1)

    def doubt(self, logits: Array, encoded: Array) -> Array:
        """Halved, since each of many tags has its chance to look wrong."""
        library = library_of(logits)
        return library.amax(library.where(encoded > 0, -logits, logits), 1) / 2

    def cross_entropy(self, logits: Array, probabilities: Array) -> Array:
        surprise = library_of(logits).logaddexp(logits, 0 * logits) - probabilities * logits
        return surprise.sum(1)

    def fit(self, features: Array, encoded: Array, penalty: float, balanced: bool = False) -> Linear:
        """Never balanced, since each tag's threshold sees to that."""
        heads = [fit_linear(np.asarray(features), has, 2, penalty) for has in np.asarray(encoded > 0, int).T]
        weight, bias = (np.stack([part[1] - part[0] for part in parts]) for parts in zip(*heads, strict=True))
        return like(features, weight), like(features, bias)

    def fit_temperature(self, logits: Array, encoded: Array) -> float:
        step = len(encoded) // CALIBRATION_IMAGES + 1
        logits, truth = np.asarray(logits)[::step], np.asarray(encoded)[::step] > 0
        usable = abs(logits) < -ABSENT / 10  # A tag that had no examples is wrong at any temperature.
        # As in Platt scaling, allow for one unseen mistake.
        wanted = (truth[usable] * usable.sum() + 1) / (usable.sum() + 2)

        def loss(temperature: float) -> float:
            return float(self.cross_entropy(logits[usable][None] / temperature, wanted[None])[0])

        return min((math.pow(10, step / 25) for step in range(-25, 26)), key=loss)

    def accuracies(self, logits: Array, encoded: Array) -> tuple[float, float]:
        """Average precision: with each tag counting by its images, and the same (mAP)."""
        truth = np.asarray(encoded) > 0
        totals, sizes = precisions(np.asarray(logits), truth).sum(0), truth.sum(0)
        if not sizes.any():
            return 0.0, 0.0
        return float(totals.sum() / sizes.sum()), float((totals[sizes > 0] / sizes[sizes > 0]).mean())

    def credit(self, logits: Array, encoded: Array) -> tuple[list[float], list[float]]:
        """Their weighted mean is the mAP."""
        truth = np.asarray(encoded) > 0
        shares = truth / truth.sum(0).clip(1) / max(1, truth.any(0).sum())
        weights = shares.sum(1)
        values = (shares * precisions(np.asarray(logits), truth)).sum(1) / weights.clip(1e-12)
        return values.tolist(), weights.tolist()

    def score(self, probabilities: Array, encoded: Array, groups: Sequence[str], answers: Array) -> Scores:
        chances, truth, said = np.asarray(probabilities), np.asarray(encoded) > 0, np.asarray(answers) > 0
        limits = self.thresholds or [USUAL_THRESHOLD] * len(self.classes)
        return score_tags(dict(zip(self.classes, limits, strict=True)), chances, truth, said, groups)


TARGET = Tags
