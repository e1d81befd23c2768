"""What a strategy may know about the data."""

from dataclasses import dataclass

from torch import Tensor

from vx.data.images import Images
from vx.errors import UserError
from vx.recipe.schema import Augment
from vx.training.hardware import Hardware
from vx.training.inference import embed, run_head
from vx.training.model import Model, place


@dataclass(frozen=True)
class Task:
    """The training images and the stage's augmentation. Held-out images are never here."""

    classes: list[str]
    labeled: Images
    unlabeled: Images
    augment: Augment
    hardware: Hardware
    withheld: bool = False  # The user chose to train without the unlabelled images.

    @property
    def class_counts(self) -> Tensor:
        return self.labeled.labels.bincount(minlength=len(self.classes))

    def embed(self, model: Model, images: Images) -> Tensor:
        """Features [N, width] on the CPU, in evaluation mode and without augmentation."""
        home = model.head.weight.device  # While a strategy is being built, that is the CPU.
        try:
            return embed(place(model, self.hardware.device), images, self.hardware)
        finally:
            place(model, home)

    def predict(self, model: Model, images: Images) -> tuple[Tensor, Tensor]:
        """The same features, and the class probabilities [N, classes] that the head gives them."""
        features = self.embed(model, images)
        return features, run_head(model, features).softmax(1)

    def require_unlabeled(self) -> None:
        if not len(self.unlabeled) and not self.withheld:
            raise UserError(
                "This strategy needs unlabelled images. Give the dataset some (dataset.unlabeled), "
                "or hide labels with split.labels_per_class."
            )
