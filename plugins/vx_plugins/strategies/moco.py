import torch
from torch import Tensor, nn
from torch.nn import functional as F

import vx


class MoCo(vx.SelfSupervised):
    """Learn features without labels, by picking each view's twin out of a queue of earlier images.

    He et al., 2020: https://arxiv.org/abs/1911.05722, with both views as queries and, as in MoCo v3, a
    head that ends in BatchNorm. The key network uses running statistics, so its batch needs no shuffling.

    temperature: What cosine similarities are divided by.
    queue: How many earlier keys are negatives. It is cut to about a tenth of the images, to keep them fresh.
    decay: The EMA decay: how much of the key network each step keeps.
    hidden: The width of the projection head's hidden layer.
    projection: The width of its output.
    """

    augment = vx.Augment(crop=(0.2, 1.0), flip=0.5, jitter=(0.4, 0.4, 0.4, 0.1), grayscale=0.2)
    negatives: Tensor

    def __init__(
        self,
        model: vx.Model,
        task: vx.Task,
        *,
        temperature: vx.Positive = 0.2,
        queue: vx.Count = 4096,
        decay: vx.Fraction = 0.99,
        hidden: vx.Count = 512,
        projection: vx.Count = 128,
    ) -> None:
        super().__init__(model, task)
        self.temperature, self.projector = temperature, vx.mlp(model.width, hidden, projection)
        self.projector.append(nn.BatchNorm1d(projection, affine=False))
        self.key_model, self.key_projector = vx.Averaged(model, decay), vx.Averaged(self.projector, decay)
        length = min(queue, len(task.labeled + task.unlabeled) // 10 + 16)
        self.register_buffer("negatives", F.normalize(torch.randn(length, projection)))

    def forward(self, batch: vx.Batch) -> Tensor:
        queries = F.normalize(self.projector(self.model.features(batch.images)).float())  # [2B, projection]
        keys = F.normalize(self.key_projector(self.key_model.module.features(batch.images)).float())
        negatives, count = self.negatives.clone(), len(batch.labels)
        self.negatives.copy_(torch.cat([vx.gather(keys[:count]), negatives])[: len(negatives)])
        return moco_loss(queries, keys.roll(count, 0), negatives, self.temperature)

    def after_step(self, progress: float) -> None:
        self.key_model.update(self.model)
        self.key_projector.update(self.projector)


@vx.in_float32
def moco_loss(queries: Tensor, keys: Tensor, negatives: Tensor, temperature: float) -> Tensor:
    """InfoNCE, for unit rows [B, D], [B, D] and [K, D]."""
    logits = torch.cat([(queries * keys).sum(1, keepdim=True), queries @ negatives.T], 1) / temperature
    return -logits.log_softmax(1)[:, 0].mean()
