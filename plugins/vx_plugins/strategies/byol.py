from torch import Tensor
from torch.nn import functional as F

import vx


class BYOL(vx.SelfSupervised):
    """Learn features without labels or negatives, by predicting a slowly moving copy of the network.

    Grill et al., 2020: https://arxiv.org/abs/2006.07733

    decay: The EMA decay: how much of the target network each step keeps. It rises to 1.
    hidden: The width of both heads' hidden layers.
    projection: The width of their outputs.
    """

    augment = vx.Augment(crop=(0.08, 1.0), flip=0.5, jitter=(0.4, 0.4, 0.2, 0.1), grayscale=0.2)

    def __init__(
        self,
        model: vx.Model,
        task: vx.Task,
        *,
        decay: vx.Fraction = 0.99,
        hidden: vx.Count = 512,
        projection: vx.Count = 128,
    ) -> None:
        super().__init__(model, task)
        self.projector = vx.mlp(model.width, hidden, projection)
        self.predictor = vx.mlp(projection, hidden, projection)
        self.target = vx.Averaged(model, decay, batch_statistics=True)
        self.target_projector = vx.Averaged(self.projector, decay, batch_statistics=True)

    def forward(self, batch: vx.Batch) -> Tensor:
        predictions = self.predictor(self.projector(self.model.features(batch.images)))  # [2B, projection]
        targets = self.target_projector(self.target.module.features(batch.images))
        return byol_loss(predictions, targets.roll(len(batch.labels), 0))

    def after_step(self, progress: float) -> None:
        self.target.update(self.model, progress)
        self.target_projector.update(self.projector, progress)


@vx.in_float32
def byol_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    """The mean squared distance between rows of unit length."""
    return 2 - 2 * F.cosine_similarity(predictions, targets).mean()
