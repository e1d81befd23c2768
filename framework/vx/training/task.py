"""What a strategy may know about the data."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from vx.data.images import Images
from vx.errors import UserError
from vx.inference.decision import Decision
from vx.inference.encoder import Encoder
from vx.inference.hardware import Hardware
from vx.inference.model import Layer, Model, place
from vx.recipe.schema import Augment
from vx.targets.target import Target


@dataclass(frozen=True)
class Task:
    """The training images and the stage's augmentation. Held-out images are never here."""

    target: Target
    labeled: Images
    unlabeled: Images
    groups: list[str]  # Of the labelled images. Those of one group mustn't judge each other.
    augment: Augment
    hardware: Hardware
    withheld: bool = False  # If there are no unlabelled images, that is no mistake of the user's.

    @property
    def classes(self) -> list[str]:
        return self.target.classes

    @property
    def class_counts(self) -> Tensor:
        return self.target.count(self.labeled.labels)

    @property
    def exact(self) -> Self:
        """The same, in float32."""
        return replace(self, hardware=self.hardware.exact)

    def embed(self, model: Model, images: Images) -> Tensor:
        """Features [N, width] on the CPU, in evaluation mode and without augmentation."""
        with self._encoder(model, images) as encoder:
            return encoder.features(images)

    def predict(self, model: Model, images: Images) -> tuple[Tensor, Tensor]:
        """The same features, and the class probabilities [N, classes] that the head gives them."""
        features, decision = self.embed(model, images), Decision.of(model, self.target)
        return features, decision.probabilities(decision.logits(features))

    def layers(self, model: Model, images: Images, names: Sequence[str]) -> Iterator[list[Layer]]:
        """These of `model.layer_names`, for one batch of the images after another."""
        with self._encoder(model, images) as encoder:
            yield from encoder.layers(images, names)

    @contextmanager
    def _encoder(self, model: Model, images: Images) -> Iterator[Encoder]:
        home = model.head.weight.device  # While a strategy is being built, that is the CPU.
        try:
            yield Encoder.for_images(place(model, self.hardware.device), images, self.hardware)
        finally:
            place(model, home)

    def require_unlabeled(self) -> None:
        if not len(self.unlabeled) and not self.withheld:
            raise UserError(
                "This strategy needs unlabelled images. Give the dataset some (dataset.unlabeled), "
                "or hide labels with split.labels_per_class."
            )
