"""One class for each image, encoded as its number, or as -1 for none."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np

from vx.arrays import Array, library_of, like
from vx.targets.curves import roc
from vx.targets.linear import fit_linear
from vx.targets.scores import ClassScores, Scores, interval, weights_of
from vx.targets.target import Linear, Target

NO_LABEL = -1
CALIBRATION_BINS = 10
CALIBRATION_IMAGES = 10_000  # Plenty for one number.
TEMPERATURE_SPREAD = 0.5  # Of a log-normal prior. A few labels near a boundary say little by themselves.
MAX_CURVES = 20


class OneClass(Target):
    def classes_in(self, label: str) -> set[str]:
        return {label}

    def label_of(self, classes: Iterable[str]) -> str:
        return "".join(classes)

    def encode(self, labels: Sequence[str | None]) -> Array:
        numbers: dict[str | None, int] = {name: number for number, name in enumerate(self.classes)}
        return np.array([numbers.get(label, NO_LABEL) for label in labels], np.int64)

    def decode(self, encoded: Array) -> list[str]:
        return [self.classes[number] for number in encoded.tolist()]

    def is_labeled(self, encoded: Array) -> Array:
        return encoded != NO_LABEL

    def indicators(self, encoded: Array) -> Array:
        return encoded[:, None] == library_of(encoded).arange(len(self.classes), device=encoded.device)

    def activate(self, logits: Array) -> Array:
        library = library_of(logits)
        odds = library.exp(logits - library.amax(logits, 1)[:, None])
        return odds / odds.sum(1)[:, None]

    def decide(self, probabilities: Array) -> tuple[Array, Array]:
        return probabilities.argmax(1), library_of(probabilities).amax(probabilities, 1)

    def confidence(self, probabilities: Array, encoded: Array) -> Array:
        return probabilities[np.arange(len(encoded)), encoded]

    def uncertainty(self, probabilities: Array) -> Array:
        second, first = np.partition(np.asarray(probabilities), -2)[:, -2:].T
        return like(probabilities, 1 - first + second)

    def doubt(self, logits: Array, encoded: Array) -> Array:
        return library_of(logits).amax(logits, 1) - logits[np.arange(len(logits)), encoded]

    def cross_entropy(self, logits: Array, probabilities: Array) -> Array:
        library = library_of(logits)
        shifted = logits - library.amax(logits, 1)[:, None]
        return (probabilities * (library.log(library.exp(shifted).sum(1))[:, None] - shifted)).sum(1)

    def fit(self, features: Array, encoded: Array, penalty: float, balanced: bool = False) -> Linear:
        weights = 1 / self.count(encoded)[encoded] if balanced else np.ones(len(encoded))
        return fit_linear(features, encoded, len(self.classes), penalty, weights / weights.mean())

    def fit_temperature(self, logits: Array, encoded: Array) -> float:
        step = len(encoded) // CALIBRATION_IMAGES + 1
        logits, encoded = np.asarray(logits)[::step], np.asarray(encoded)[::step]
        # As in Platt scaling, allow for one unseen mistake. Otherwise a faultless split means certainty.
        count = len(encoded)
        unseen = 1 / (count + 2)
        runner_up = np.where(encoded[:, None] == np.arange(logits.shape[1]), -np.inf, logits).argmax(1)
        # A class that had no examples can't be right at any temperature, so its images don't count.
        usable = self.doubt(logits, encoded) < 1e3
        logits, encoded, runner_up = logits[usable], encoded[usable], runner_up[usable]

        def loss(temperature: float) -> float:
            scaled = logits / temperature
            misfit = (1 - unseen) * self.loss(scaled, encoded) + unseen * self.loss(scaled, runner_up)
            return misfit + (math.log(temperature) / TEMPERATURE_SPREAD) ** 2 / (2 * count)

        return min((math.pow(10, step / 50) for step in range(-65, 66)), key=loss)

    def accuracies(self, logits: Array, encoded: Array) -> tuple[float, float]:
        encoded = np.asarray(encoded)
        hits, sizes = np.asarray(logits).argmax(1) == encoded, self.count(encoded)
        recalls = self.count(encoded[hits])[sizes > 0] / sizes[sizes > 0]
        return int(hits.sum()) / len(encoded), float(recalls.mean())

    def credit(self, logits: Array, encoded: Array) -> tuple[list[float], list[float]]:
        return self.is_right(logits, encoded).tolist(), weights_of("score", encoded.tolist())

    def score(self, probabilities: Array, encoded: Array, groups: Sequence[str], answers: Array) -> Scores:
        probabilities, encoded, answers = map(np.asarray, (probabilities, encoded, answers))
        confidence = self.confidence(probabilities, answers)
        hits, count, labels = answers == encoded, len(self.classes), encoded.tolist()
        confusion = np.bincount(encoded * count + answers, minlength=count**2).reshape(count, count)
        tallies = zip(
            confusion.diagonal().tolist(), confusion.sum(1).tolist(), confusion.sum(0).tolist(), strict=True
        )
        bins = (confidence * CALIBRATION_BINS).astype(int).clip(max=CALIBRATION_BINS - 1)
        accuracy, balanced = self.accuracies(self.indicators(answers), encoded)
        curves = {name: roc(probabilities[:, n], encoded == n) for n, name in enumerate(self.classes)}
        areas = [area for area, _ in curves.values() if area is not None]
        top5 = None
        if count > 5:
            top5 = int((probabilities.argpartition(-5)[:, -5:] == encoded[:, None]).sum()) / len(encoded)
        return Scores(
            accuracy=accuracy,
            interval=interval(hits.tolist(), weights_of("accuracy", labels), groups),
            images=len(encoded),
            groups=len(set(groups)),
            balanced_accuracy=balanced,
            balanced_interval=interval(hits.tolist(), weights_of("balanced_accuracy", labels), groups),
            calibration_error=float(abs(np.bincount(bins, confidence - hits)).sum()) / len(encoded),
            top5_accuracy=top5,
            auc=fmean(areas) if areas else None,
            roc={name: points for name, (_, points) in curves.items() if points and count <= MAX_CURVES},
            per_class={
                name: ClassScores.of(*tally, len(encoded), curves[name][0])
                for name, tally in zip(self.classes, tallies, strict=True)
            },
            confusion=confusion.tolist(),
        )


TARGET = OneClass
