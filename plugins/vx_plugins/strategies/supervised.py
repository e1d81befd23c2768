from torch import Tensor, nn

import vx


class Supervised(vx.Strategy):
    """Train on the labelled images alone.

    The stage's `freeze` setting keeps all or part of the backbone as it is.

    loss: Compares logits with labels.
    """

    takes_tags = True
    takes_mixes = True

    def __init__(self, model: vx.Model, task: vx.Task, *, loss: nn.Module = vx.loss("cross_entropy")) -> None:
        super().__init__(model, task)
        self.loss = loss

    def forward(self, batch: vx.Batch) -> Tensor:
        logits = self.model(batch.images)
        self.log("train_accuracy", self.task.target.is_right(logits.detach(), batch.labels))
        return batch.mixed(lambda part: self.loss(logits, part.labels))
