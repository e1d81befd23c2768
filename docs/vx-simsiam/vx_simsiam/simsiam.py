from torch import Tensor, nn

import vx


class SimSiam(vx.SelfSupervised):
    """Learn features without labels or negatives, by predicting the other view through a stopped gradient.

    Chen and He, 2021: https://arxiv.org/abs/2011.10566

    loss: Compares each view's prediction with the other view's projection.
    projection: The width of the projections. The predictor narrows to a quarter of it.
    """

    augment = vx.Augment(crop=(0.4, 1.0), flip=0.5, jitter=(0.4, 0.4, 0.4, 0.1), grayscale=0.2)

    def __init__(
        self,
        model: vx.Model,
        task: vx.Task,
        *,
        loss: nn.Module = vx.loss("cosine"),
        projection: vx.Count = 256,
    ) -> None:
        super().__init__(model, task)
        self.loss = loss
        self.projector = vx.mlp(model.width, projection, projection).append(nn.BatchNorm1d(projection))
        self.predictor = vx.mlp(projection, projection // 4, projection)

    def forward(self, batch: vx.Batch) -> Tensor:
        projections = self.projector(self.model.features(batch.images))  # [2B, projection]
        others = projections.detach().roll(len(batch.labels), 0)
        loss: Tensor = self.loss(self.predictor(projections), others)
        return loss
