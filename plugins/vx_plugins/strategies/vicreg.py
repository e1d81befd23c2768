from torch import Tensor
from torch.nn import functional as F

import vx


class VICReg(vx.SelfSupervised):
    """Learn features without labels that agree across views, vary across images and don't repeat each other.

    Bardes, Ponce and LeCun, 2022: https://arxiv.org/abs/2105.04906

    invariance: The weight of the two views' distance.
    variance: Of each dimension's shortfall from a deviation of 1.
    covariance: Of the covariances between dimensions.
    projection: The width of the expander's layers.
    """

    augment = vx.Augment(crop=(0.08, 1.0), flip=0.5, jitter=(0.4, 0.4, 0.2, 0.1), grayscale=0.2)

    def __init__(
        self,
        model: vx.Model,
        task: vx.Task,
        *,
        invariance: vx.NonNegative = 25.0,
        variance: vx.NonNegative = 25.0,
        covariance: vx.NonNegative = 1.0,
        projection: vx.Count = 512,
    ) -> None:
        super().__init__(model, task)
        self.weights = invariance, variance, covariance
        self.expander = vx.mlp(model.width, projection, projection, projection)

    def forward(self, batch: vx.Batch) -> Tensor:
        first, second = self.expander(self.model.features(batch.images)).chunk(2)
        return vicreg_loss(vx.gather(first), vx.gather(second), *self.weights)


@vx.in_float32
def vicreg_loss(
    first: Tensor, second: Tensor, invariance: float, variance: float, covariance: float
) -> Tensor:
    """Of two views' projections [B, D]."""
    loss = invariance * F.mse_loss(first, second)
    for view in (first, second):
        centred = view - view.mean(0)
        products = centred.T @ centred / (len(view) - 1)  # [D, D]
        variances = products.diagonal()
        loss = loss + variance * F.relu(1 - (variances + 1e-4).sqrt()).mean() / 2
        loss = loss + covariance * (products.square().sum() - variances.square().sum()) / len(products)
    return loss
