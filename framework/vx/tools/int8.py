"""`vx export --int8`: calibrating on a run's own images, and measuring what that loses."""

import time
from dataclasses import dataclass, replace
from statistics import median
from typing import TYPE_CHECKING, Self

import numpy as np

from vx.arrays import Array, Floats, shuffled
from vx.console import note, progress
from vx.data.dataset import Pixels, Sample
from vx.data.pixels import PixelCache
from vx.data.workers import own_cores
from vx.errors import UserError
from vx.inference.decision import Decision
from vx.inference.exported import as_input, open_session
from vx.inference.novelty import Novelty
from vx.runs.folder import Run
from vx.runs.record import dataset_choice, recorded_dataset
from vx.targets.scores import Scores
from vx.tools.predict import Classifier

if TYPE_CHECKING:
    from onnx import ModelProto

CALIBRATED, JUDGED = 64, 300
MOST_ERROR = 0.6  # Of the features, over their spread among the images.
MOST_LOSS, LUCK = 0.03, 3  # Of accuracy; and how many answers near a tie may turn wrong regardless.
MOST_CHANGED = 0.1
TIMED_SECONDS = 0.5


@dataclass(frozen=True)
class Int8Check:
    """Images to calibrate on, and others to judge by. The test split is never among them."""

    calibration: Pixels
    judged: Pixels
    features: Floats  # Of the judged images, from the model as it is.
    labels: Array  # Only those of validation, since a head is too sure of its own training images.
    split: str

    @classmethod
    def of(cls, run: Run, classifier: Classifier) -> Self:
        if not run.finished:
            raise UserError("--int8 calibrates on a run's own images, so give it the run's folder.")
        dataset, card = recorded_dataset(dataset_choice(run), run.read_images()), classifier.card
        training = _mixed(dataset.train + dataset.unlabeled)
        others = _mixed(dataset.validation) or training[CALIBRATED:] or training
        pixels = PixelCache([*training[:CALIBRATED], *others[:JUDGED]], card.image_size, card.pixel_range)
        first, second = (
            [sample for sample in part if sample in pixels.keys]
            for part in (training[:CALIBRATED], others[:JUDGED])
        )
        if not first or len(second) < 2:
            raise UserError(f"--int8 needs the images that {run.folder} was trained on, and they are gone.")
        keys = [pixels.keys[sample] for sample in second]
        return cls(
            pixels.read([pixels.keys[sample] for sample in first], "clean"),
            pixels.read(keys, "clean"),
            classifier.encoder.features(pixels, keys),
            classifier.decision.target.encode(
                [sample.label if dataset.validation else None for sample in second]
            ),
            "validation" if dataset.validation else "training",
        )

    def approve(self, backbone: ModelProto, decision: Decision | None) -> Decision | None:
        """The decision that suits the quantised backbone. It raises if that backbone is broken."""
        session, rows = open_session(backbone.SerializeToString(), own_cores()), []
        with progress("Checking", len(self.judged)) as advance:
            for image in self.judged:
                rows.append(session.run(None, as_input(image[None]))[0])
                advance(1)
        features = np.concatenate(rows)
        error = np.linalg.norm(features - self.features) / np.linalg.norm(
            self.features - self.features.mean(0)
        )
        found = (
            f"On {len(features)} {self.split} images, int8 moves the features by {error:.0%} of their spread."
        )
        is_broken = not error <= MOST_ERROR
        if decision:
            adjusted = self._allowing_for_noise(decision, features)
            text, loses_too_much = self._compare(decision, adjusted, features)
            found, is_broken, decision = f"{found} {text}", is_broken or loses_too_much, adjusted
        if is_broken:
            raise UserError(f"{found}\nThat is too much, so nothing was written. Export it without --int8.")
        note(found)
        return decision

    def _allowing_for_noise(self, decision: Decision, features: Floats) -> Decision:
        """Rounding adds to every image's distance from the training images."""
        novelty = decision.novelty
        if not isinstance(novelty, Novelty):
            return decision
        added = max(0.0, float(np.median(novelty(features) - novelty(self.features))))
        return replace(decision, novelty=replace(novelty, limit=novelty.limit * (1 + added)))

    def _compare(self, plain: Decision, adjusted: Decision, features: Floats) -> tuple[str, bool]:
        before, after = plain.answer(self.features), adjusted.answer(features)
        changed = sum(old != new for old, new in zip(before.labels, after.labels, strict=True))
        text = f"It changes {changed} answers"
        if before.rejected is not None and after.rejected is not None:
            text += f", and {after.rejected.sum()} are unknown where {before.rejected.sum()} were"
        is_too_much = changed > max(LUCK, MOST_CHANGED * len(features)) and plain.target.is_exclusive
        if self.split != "validation":
            return f"{text}.", is_too_much
        groups = [str(row) for row in range(len(features))]
        old, new = (_figures(plain.score(answers, self.labels, groups)) for answers in (before, after))
        for name, (value, images) in old.items():
            text += f"; {name} goes from {value:.1%} to {new[name][0]:.1%}"
            is_too_much |= value - new[name][0] > max(MOST_LOSS, (LUCK + 0.5) / images)
        return f"{text}.", is_too_much


def _figures(scores: Scores) -> dict[str, tuple[float, float]]:
    """Each with the number of images that it is worth."""
    if scores.tags:
        return {"mAP": (scores.tags.map, scores.images), "micro F1": (scores.tags.micro_f1, scores.images)}
    sizes = {name: row.images for name, row in scores.per_class.items() if row.images}
    figures: dict[str, tuple[float, float]] = {
        "accuracy": (scores.accuracy, scores.images),
        "balanced accuracy": (scores.balanced_accuracy, len(sizes) * min(sizes.values())),
    }
    if (point := scores.operating_point) and point.sensitivity is not None:
        figures["sensitivity"] = point.sensitivity, scores.images - sizes.get(point.normal, 0)
    return figures


def describe_cost(content: bytes, image: Pixels, run: Run) -> str:
    session, inputs, times = open_session(content, own_cores()), as_input(image[None]), list[float]()
    while len(times) < 5 or sum(times) < TIMED_SECONDS:
        began = time.perf_counter()
        session.run(None, inputs)
        times.append(time.perf_counter() - began)
    text = f"The file has {len(content) / 1e6:.1f} MB, and takes {1000 * median(times):.1f} ms an image"
    teachers = (f"\n{cost.describe('The teacher')} in vx predict." for cost in run.read_result().costs[1:])
    return f"{text} in ONNX Runtime, one image at a time on {own_cores()} cores.{''.join(teachers)}"


def _mixed(samples: list[Sample]) -> list[Sample]:
    return [samples[row] for row in shuffled(len(samples)).tolist()]
