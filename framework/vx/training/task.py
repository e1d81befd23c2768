"""What a strategy may know about the data."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from vx.data.images import Images
from vx.data.transfer import to_float
from vx.errors import UserError
from vx.inference import processes
from vx.inference.decision import Decision
from vx.inference.encoder import Encoder
from vx.inference.hardware import Hardware
from vx.inference.model import Layer, Model, evaluating, place
from vx.inference.torch_runtime import TorchRuntime, for_scoring, runtime_for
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
    stage_view_size: int | None = None

    @property
    def view_size(self) -> int:
        """The side of the views that `augment` makes."""
        return self.augment.size or self.stage_view_size or self.labeled.size

    @property
    def classes(self) -> list[str]:
        return self.target.classes

    @property
    def class_counts(self) -> Tensor:
        counts: Tensor = self.target.count(self.labeled.labels)
        return counts

    def embed(self, model: Model, images: Images) -> Tensor:
        """Features [N, width] on the CPU, in evaluation mode and without augmentation."""
        if model.frozen:  # A head must be fitted on the features that it will be scored on.
            return self.embed_for_scores(model, images)
        return self._embed(model, images, self.hardware)

    def embed_for_scores(self, model: Model, images: Images) -> Tensor:
        """The same, in the precision that `predict` will use."""
        return self._embed(model, images, for_scoring(model, images.size, self.hardware))

    def predict(self, model: Model, images: Images) -> tuple[Tensor, Tensor]:
        """The same features, and the class probabilities [N, classes] that the head gives them."""
        features, decision = self.embed(model, images), Decision.of(model, self.target)
        probabilities: Tensor = decision.probabilities(decision.logits(features))
        return features, probabilities

    def layers(self, model: Model, images: Images, names: Sequence[str]) -> Iterator[list[Layer]]:
        """These of `model.layer_names`, for one batch of the images after another."""
        hardware, reader = self.hardware, Encoder(TorchRuntime(model, images.size, self.hardware))
        with self._placed(model):
            for pixels in reader.batches(images.pixels, images.keys):
                with evaluating(model), hardware.autocast(), hardware.repeatable():
                    layers = model.layers(to_float(torch.from_numpy(pixels), hardware.device), names)
                yield [Layer(layer.summary.float(), layer.patches.float()) for layer in layers]

    def _embed(self, model: Model, images: Images, hardware: Hardware) -> Tensor:
        """Each process takes its share."""
        share = slice(processes.rank(), None, processes.count())
        with self._placed(model):
            encoder = Encoder(runtime_for(model, images.size, hardware))
            own = torch.from_numpy(encoder.features(images.pixels, images.keys[share]))
        if processes.count() == 1:
            return own
        features = torch.zeros(len(images), model.width)
        features[share] = own
        return processes.add_up(features.to(hardware.device)).cpu()

    @contextmanager
    def _placed(self, model: Model) -> Iterator[None]:
        home = model.head.weight.device  # While a strategy is being built, that is the CPU.
        try:
            place(model, self.hardware.device)
            yield
        finally:
            place(model, home)

    def require_unlabeled(self) -> None:
        if not len(self.unlabeled) and not self.withheld:
            raise UserError(
                "This strategy needs unlabelled images. Give the dataset some (dataset.unlabeled), "
                "or hide labels with split.labels_per_class."
            )
