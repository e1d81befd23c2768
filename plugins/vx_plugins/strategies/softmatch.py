import torch
from torch import Tensor, nn
from torch.nn import functional as F

import vx


class SoftMatch(vx.SemiSupervised):
    """FixMatch with no threshold: a pseudo-label counts less the further its confidence is below the usual.

    Chen et al., 2023: https://arxiv.org/abs/2301.10921, with its uniform alignment.

    loss: Compares logits with the true labels.
    deviations: The weights' Gaussian is this many times narrower than the confidences' own spread.
    ratio: Unlabelled images in a step for each labelled one. `batch_size` counts the labelled ones.
    weight: Of the unlabelled loss.
    decay: The EMA decay: how much of the averaged weights and running statistics each step keeps.
    strong: The settings of `augment` in which the strong view differs from the weak one.
    """

    augment = vx.Augment(shift=0.125)
    mean: Tensor  # Running statistics: of the confidence, and of each class's probability.
    variance: Tensor
    class_mean: Tensor

    def __init__(
        self,
        model: vx.Model,
        task: vx.Task,
        *,
        loss: nn.Module = vx.loss("cross_entropy"),
        deviations: vx.Positive = 2.0,
        ratio: vx.Positive = 7,
        weight: vx.NonNegative = 1.0,
        decay: vx.Fraction = 0.999,
        strong: vx.Augment = vx.Augment(rotate=30, shear=15, shift=0.15, distort=2, cutout=0.5),
    ) -> None:
        super().__init__(model, task, loss, ratio, weight, decay, strong)
        self.deviations, classes = deviations, len(task.classes)
        self.register_buffer("mean", torch.tensor(1 / classes))
        self.register_buffer("variance", torch.tensor(1.0))
        self.register_buffer("class_mean", torch.full((classes,), 1 / classes))

    def consistency(self, probabilities: Tensor, logits: Tensor, positions: Tensor) -> Tensor:
        everyone, step = vx.gather(probabilities), self.average.step_size
        self.mean.lerp_(everyone.amax(1).mean(), step)
        self.variance.lerp_(everyone.amax(1).var(), step)
        self.class_mean.lerp_(everyone.mean(0), step)
        aligned = F.normalize(probabilities / self.class_mean, p=1)
        shortfall = (self.mean - aligned.amax(1)).clamp_min(0)
        trust = (-(shortfall * self.deviations).square() / (2 * self.variance + 1e-12)).exp()
        return self.pseudo_loss(probabilities, logits, positions, trust)
