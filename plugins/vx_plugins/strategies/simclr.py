from torch import Tensor, nn

import vx


class SimCLR(vx.SelfSupervised):
    """Learn features without labels, by matching two views of each image.

    Chen et al., 2020: https://arxiv.org/abs/2002.05709. Labels only score the encoder, by nearest neighbours.

    loss: Compares the projections of the two views.
    hidden: The width of the projection head's hidden layer.
    projection: The width of its output.
    neighbours: How many labelled images vote on each held-out one, weighted by similarity.
    """

    augment = vx.Augment(crop=(0.08, 1.0), flip=0.5, jitter=(0.4, 0.4, 0.4, 0.1), grayscale=0.2)

    def __init__(
        self,
        model: vx.Model,
        task: vx.Task,
        *,
        loss: nn.Module = vx.loss("nt_xent"),
        hidden: vx.Count = 512,
        projection: vx.Count = 128,
        neighbours: vx.Count = 1,
    ) -> None:
        super().__init__(model, task)
        self.loss, self.scoring = loss, vx.Knn(neighbours)
        self.projector = vx.mlp(model.width, hidden, projection)

    def forward(self, batch: vx.Batch) -> Tensor:
        first, second = self.projector(self.model.features(batch.images)).chunk(2)  # Each [B, projection].
        loss: Tensor = self.loss(first, second)
        return loss
