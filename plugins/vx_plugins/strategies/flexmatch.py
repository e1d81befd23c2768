import torch
from torch import Tensor, nn

import vx


class FlexMatch(vx.SemiSupervised):
    """FixMatch with a lower threshold for each class that has few confident images so far.

    Zhang et al., 2021: https://arxiv.org/abs/2110.08263, with its warm-up and convex mapping.

    loss: Compares logits with the true labels.
    threshold: That of the best-learnt class.
    ratio: Unlabelled images in a step for each labelled one. `batch_size` counts the labelled ones.
    weight: Of the unlabelled loss.
    decay: The EMA decay: how much of the averaged weights each step keeps.
    strong: The settings of `augment` in which the strong view differs from the weak one.
    """

    augment = vx.Augment(shift=0.125)
    learnt: Tensor  # For each image, the last class that passed the full threshold, or -1.

    def __init__(
        self,
        model: vx.Model,
        task: vx.Task,
        *,
        loss: nn.Module = vx.loss("cross_entropy"),
        threshold: vx.Fraction = 0.95,
        ratio: vx.Positive = 7,
        weight: vx.NonNegative = 1.0,
        decay: vx.Fraction = 0.999,
        strong: vx.Augment = vx.Augment(rotate=30, shear=15, shift=0.15, distort=2, cutout=0.5),
    ) -> None:
        super().__init__(model, task, loss, ratio, weight, decay, strong)
        self.threshold = threshold
        self.register_buffer("learnt", torch.full((len(self.pool),), -1))

    def consistency(self, probabilities: Tensor, logits: Tensor, positions: Tensor) -> Tensor:
        counts = self.task.target.count(self.learnt)
        progress = counts / counts.max().maximum((self.learnt < 0).sum())
        thresholds = self.threshold * progress / (2 - progress)
        confidence, guesses = probabilities.max(1)
        latest = guesses.where(confidence > self.threshold, self.learnt[positions])
        self.learnt[vx.gather(positions)] = vx.gather(latest)
        return self.pseudo_loss(probabilities, logits, positions, confidence > thresholds[guesses])
