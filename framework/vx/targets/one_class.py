"""One class for each image, encoded as its number, or as -1 for none."""

import math
from collections.abc import Sequence
from statistics import fmean

import torch
from torch import Tensor
from torch.nn import functional as F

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

    def encode(self, labels: Sequence[str | None]) -> Tensor:
        numbers: dict[str | None, int] = {name: number for number, name in enumerate(self.classes)}
        return torch.tensor([numbers.get(label, NO_LABEL) for label in labels], dtype=torch.long)

    def decode(self, encoded: Tensor) -> list[str]:
        return [self.classes[number] for number in encoded.tolist()]

    def is_labeled(self, encoded: Tensor) -> Tensor:
        return encoded != NO_LABEL

    def indicators(self, encoded: Tensor) -> Tensor:
        return encoded[:, None] == torch.arange(len(self.classes), device=encoded.device)

    def activate(self, logits: Tensor) -> Tensor:
        return logits.softmax(1)

    def decide(self, probabilities: Tensor) -> tuple[Tensor, Tensor]:
        confidence, answers = probabilities.max(1)
        return answers, confidence

    def uncertainty(self, probabilities: Tensor) -> Tensor:
        best: Tensor = probabilities.topk(2).values
        return 1 - best[:, 0] + best[:, 1]

    def doubt(self, logits: Tensor, encoded: Tensor) -> Tensor:
        return logits.amax(1) - logits.gather(1, encoded[:, None])[:, 0]

    def loss(self, logits: Tensor, encoded: Tensor) -> float:
        return F.cross_entropy(logits, encoded, ignore_index=NO_LABEL).item()

    def fit(self, features: Tensor, encoded: Tensor, penalty: float, balanced: bool = False) -> Linear:
        weights = 1 / self.count(encoded)[encoded] if balanced else torch.ones(len(encoded))
        return fit_linear(features, encoded, len(self.classes), penalty, weights / weights.mean())

    def fit_temperature(self, logits: Tensor, encoded: Tensor) -> float:
        step = len(encoded) // CALIBRATION_IMAGES + 1
        logits, encoded = logits[::step], encoded[::step]
        # As in Platt scaling, allow for one unseen mistake. Otherwise a faultless split means certainty.
        count = len(encoded)
        unseen = 1 / (count + 2)
        runner_up = logits.scatter(1, encoded[:, None], -math.inf).argmax(1)
        # A class that had no examples can't be right at any temperature, so its images don't count.
        usable = self.doubt(logits, encoded) < 1e3
        logits, encoded, runner_up = logits[usable], encoded[usable], runner_up[usable]

        def loss(temperature: float) -> float:
            scaled = logits / temperature
            misfit = (1 - unseen) * self.loss(scaled, encoded) + unseen * self.loss(scaled, runner_up)
            return misfit + (math.log(temperature) / TEMPERATURE_SPREAD) ** 2 / (2 * count)

        return min((math.pow(10, step / 50) for step in range(-65, 66)), key=loss)

    def accuracies(self, logits: Tensor, encoded: Tensor) -> tuple[float, float]:
        hits = logits.argmax(1) == encoded
        recalls = self.count(encoded[hits]).double() / self.count(encoded)
        return int(hits.sum()) / len(encoded), recalls.nanmean().item()

    def score(self, probabilities: Tensor, encoded: Tensor, groups: Sequence[str], answers: Tensor) -> Scores:
        confidence = probabilities.gather(1, answers[:, None])[:, 0]
        hits, count, labels = answers == encoded, len(self.classes), encoded.tolist()
        confusion = (encoded * count + answers).bincount(minlength=count**2).view(count, count)
        tallies = zip(
            confusion.diag().tolist(), confusion.sum(1).tolist(), confusion.sum(0).tolist(), strict=True
        )
        bins = (confidence * CALIBRATION_BINS).long().clamp_max(CALIBRATION_BINS - 1)
        accuracy, balanced = self.accuracies(self.indicators(answers).float(), encoded)
        curves = {name: roc(probabilities[:, n], encoded == n) for n, name in enumerate(self.classes)}
        areas = [area for area, _ in curves.values() if area is not None]
        top5 = None
        if count > 5:
            top5 = int((probabilities.topk(5).indices == encoded[:, None]).sum()) / len(encoded)
        return Scores(
            accuracy=accuracy,
            interval=interval(hits.tolist(), weights_of("accuracy", labels), groups),
            images=len(encoded),
            groups=len(set(groups)),
            balanced_accuracy=balanced,
            balanced_interval=interval(hits.tolist(), weights_of("balanced_accuracy", labels), groups),
            calibration_error=bins.bincount(confidence - hits.float()).abs().sum().item() / len(encoded),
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
