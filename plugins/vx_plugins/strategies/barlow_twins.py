from torch import Tensor
from torch.nn import functional as F

import vx


class BarlowTwins(vx.SelfSupervised):
    """Learn features without labels, by making two views' cross-correlation the identity matrix.

    Zbontar et al., 2021: https://arxiv.org/abs/2103.03230

    redundancy: The weight of the correlations between different dimensions.
    projection: The width of the projector's layers.
    """

    augment = vx.Augment(crop=(0.08, 1.0), flip=0.5, jitter=(0.4, 0.4, 0.2, 0.1), grayscale=0.2)

    def __init__(
        self, model: vx.Model, task: vx.Task, *, redundancy: vx.NonNegative = 0.01, projection: vx.Count = 512
    ) -> None:
        super().__init__(model, task)
        self.redundancy = redundancy
        self.projector = vx.mlp(model.width, projection, projection, projection)

    def forward(self, batch: vx.Batch) -> Tensor:
        first, second = self.projector(self.model.features(batch.images)).chunk(2)
        return barlow_twins_loss(vx.gather(first), vx.gather(second), self.redundancy)


@vx.in_float32
def barlow_twins_loss(first: Tensor, second: Tensor, redundancy: float) -> Tensor:
    """Of two views' projections [B, D]."""
    first, second = (F.batch_norm(view, None, None, training=True) for view in (first, second))
    correlation = first.T @ second / len(first)  # [D, D]
    diagonal = correlation.diagonal()
    return (1 - diagonal).square().sum() + redundancy * (correlation.square().sum() - diagonal.square().sum())
