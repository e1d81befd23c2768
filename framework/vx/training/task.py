"""What a strategy may know about the data."""

from dataclasses import dataclass

from torch import Tensor

from vx.data.images import Images
from vx.errors import UserError
from vx.recipe.schema import Augment
from vx.training.hardware import Hardware
from vx.training.inference import embed, run_head
from vx.training.model import Model


@dataclass(frozen=True)
class Task:
    """The training images and the stage's augmentation. Held-out images are never here."""

    classes: list[str]
    labeled: Images
    unlabeled: Images
    augment: Augment
    hardware: Hardware

    @property
    def class_counts(self) -> Tensor:
        return self.labeled.labels.bincount(minlength=len(self.classes))

    def embed(self, model: Model, images: Images) -> Tensor:
        """Features [N, width] on the CPU, in evaluation mode and without augmentation."""
        return embed(model, images, self.hardware)

    def predict(self, model: Model, images: Images) -> Tensor:
        """Class probabilities [N, classes], made in the same way."""
        return run_head(model, self.embed(model, images)).softmax(1)

    def require_unlabeled(self) -> None:
        if not len(self.unlabeled):
            raise UserError(
                "This strategy needs unlabelled images. Give the dataset some (dataset.unlabeled), "
                "or hide labels with split.labels_per_class."
            )
