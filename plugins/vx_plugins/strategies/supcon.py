import torch
from torch import Tensor
from torch.nn import functional as F

import vx


class SupCon(vx.Strategy):
    """Learn features from labels, by drawing together the views of one class. Fit a head after it.

    Khosla et al., 2020: https://arxiv.org/abs/2004.11362

    temperature: What cosine similarities are divided by.
    hidden: The width of the projection head's hidden layer.
    projection: The width of its output.
    """

    uses_labels, makes_head = True, False
    augment = vx.Augment(crop=(0.2, 1.0), jitter=(0.4, 0.4, 0.4, 0.1), grayscale=0.2)

    def __init__(
        self,
        model: vx.Model,
        task: vx.Task,
        *,
        temperature: vx.Positive = 0.1,
        hidden: vx.Count = 512,
        projection: vx.Count = 128,
    ) -> None:
        super().__init__(model, task)
        self.temperature, self.projector = temperature, vx.mlp(model.width, hidden, projection)

    def streams(self) -> list[vx.Stream]:
        return [vx.Stream(self.task.labeled, [self.task.augment] * 2)]

    def forward(self, batch: vx.Batch) -> Tensor:
        projections = self.projector(self.model.features(batch.images))  # [2B, projection]
        return supcon_loss(vx.gather(projections), vx.gather(batch.labels.repeat(2)), self.temperature)


@vx.in_float32
def supcon_loss(projections: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """Each row must pick out the others of its class. The mean over those is outside the logarithm."""
    units, is_self = F.normalize(projections), torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    chances = (units @ units.T / temperature).masked_fill(is_self, -1e9).log_softmax(1)
    is_positive = (labels[:, None] == labels) & ~is_self
    return -((chances * is_positive).sum(1) / is_positive.sum(1)).mean()
