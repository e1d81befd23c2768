import torch
from torch import Tensor, nn

import vx


class BYOL(vx.Strategy):
    """Learn features without labels or negatives, by predicting a slowly moving copy of the network.

    Grill et al., 2020: https://arxiv.org/abs/2006.07733

    loss: Compares each view's prediction with the other view's target.
    decay: How much of the target network each step keeps.
    hidden: The width of the hidden layers of both heads.
    """

    augment = vx.Augment(crop=(0.4, 1.0), flip=0.5, jitter=(0.4, 0.4, 0.2, 0.1), grayscale=0.2)
    scoring = vx.Knn(k=5)

    def __init__(
        self,
        model: vx.Model,
        task: vx.Task,
        *,
        loss: nn.Module = vx.loss("cosine"),
        decay: vx.Fraction = 0.99,
        hidden: vx.Count = 256,
    ) -> None:
        super().__init__(model, task)
        self.loss = loss
        self.projector, self.predictor = mlp(model.width, hidden), mlp(64, hidden)
        self.target_model, self.target_projector = (
            vx.Averaged(model, decay),
            vx.Averaged(self.projector, decay),
        )

    def streams(self) -> list[vx.Stream]:
        return [vx.Stream(self.task.labeled + self.task.unlabeled, [self.task.augment] * 2)]

    def forward(self, batch: vx.Batch) -> Tensor:
        predictions = self.predictor(self.projector(self.model.features(batch.images)))
        swapped = torch.cat(batch.views[::-1])
        targets = self.target_projector(self.target_model.module.features(swapped))
        loss: Tensor = self.loss(predictions, targets)
        return loss

    def after_step(self, progress: float) -> None:
        self.target_model.update(self.model)
        self.target_projector.update(self.projector)


def mlp(inputs: int, hidden: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.BatchNorm1d(hidden), nn.ReLU(), nn.Linear(hidden, 64))
