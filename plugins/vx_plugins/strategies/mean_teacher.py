import math

from torch import Tensor, nn
from torch.nn import functional as F

import vx


class MeanTeacher(vx.SemiSupervised):
    """Teach one view of each image the answer that a moving average of the network gives for another.

    Tarvainen and Valpola, 2017: https://arxiv.org/abs/1703.01780. Its two views are alike; here the student's
    is changed more, unless `strong` says otherwise.

    loss: Compares logits with the true labels.
    ramp: The share of the stage over which the unlabelled loss comes in.
    ratio: Unlabelled images in a step for each labelled one. `batch_size` counts the labelled ones.
    weight: Of the unlabelled loss.
    decay: The EMA decay: how much of the teacher each step keeps.
    strong: The settings of `augment` in which the student's view differs from the teacher's.
    """

    augment = vx.Augment(shift=0.125)

    def __init__(
        self,
        model: vx.Model,
        task: vx.Task,
        *,
        loss: nn.Module = vx.loss("cross_entropy"),
        ramp: vx.Fraction = 0.3,
        ratio: vx.Positive = 7,
        weight: vx.NonNegative = 10.0,
        decay: vx.Fraction = 0.97,
        strong: vx.Augment = vx.Augment(rotate=30, shear=15, shift=0.15, distort=2, cutout=0.5),
    ) -> None:
        super().__init__(model, task, loss, ratio, weight, decay, strong)
        self.ramp, self.share = ramp, 1.0

    def before_epoch(self, epoch: vx.Epoch) -> None:
        is_rising = epoch.progress < self.ramp
        self.share = math.exp(-5 * (1 - epoch.progress / self.ramp) ** 2) if is_rising else 1.0

    def teach(self, weak_view: Tensor) -> Tensor:
        return self.average.forward(weak_view)

    def consistency(self, probabilities: Tensor, logits: Tensor, positions: Tensor) -> Tensor:
        self.record(probabilities.argmax(1), positions)
        return self.share * F.mse_loss(logits.softmax(1), probabilities, reduction="none").sum(1).mean()
