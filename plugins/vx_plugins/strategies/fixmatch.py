import torch
from torch import Tensor, nn
from torch.nn import functional as F

import vx


class FixMatch(vx.SemiSupervised):
    """Teach a strongly changed view the confident answer for a weakly changed one.

    Sohn et al., 2020: https://arxiv.org/abs/2001.07685. The stage's `augment` is the weak view; the paper's
    also has `flip = 0.5` for photographs.

    loss: Compares logits with the true labels.
    threshold: The least confidence of a pseudo-label.
    adaptive: Be FreeMatch instead (Wang et al., 2023), whose thresholds follow each class's confidence.
    fairness: The weight of FreeMatch's fairness term, which compares the classes' shares.
    ratio: Unlabelled images in a step for each labelled one. `batch_size` counts the labelled ones.
    weight: Of the unlabelled loss.
    decay: The EMA decay: how much of the averaged weights and adaptive thresholds each step keeps.
    strong: The settings of `augment` in which the strong view differs from the weak one.
    """

    augment = vx.Augment(shift=0.125)
    confidence: (
        Tensor  # FreeMatch's running means: of the top probability, of each class's, and of its guesses.
    )
    class_mean: Tensor
    histogram: Tensor

    def __init__(
        self,
        model: vx.Model,
        task: vx.Task,
        *,
        loss: nn.Module = vx.loss("cross_entropy"),
        threshold: vx.Fraction = 0.95,
        adaptive: bool = False,
        fairness: vx.NonNegative = 0.01,
        ratio: vx.Positive = 7,
        weight: vx.NonNegative = 1.0,
        decay: vx.Fraction = 0.999,
        strong: vx.Augment = vx.Augment(rotate=30, shear=15, shift=0.15, distort=2, cutout=0.5),
    ) -> None:
        super().__init__(model, task, loss, ratio, weight, decay, strong)
        self.threshold, self.adaptive, self.fairness = threshold, adaptive, fairness
        even = torch.full((len(task.classes),), 1 / len(task.classes))
        for name, start in (("confidence", even[0]), ("class_mean", even), ("histogram", even)):
            self.register_buffer(name, start.clone())

    def consistency(self, probabilities: Tensor, logits: Tensor, positions: Tensor) -> Tensor:
        confidence, guesses = probabilities.max(1)
        if not self.adaptive:
            return self.pseudo_loss(probabilities, logits, positions, confidence >= self.threshold)
        sure = confidence >= self.thresholds(probabilities)[guesses]
        unfairness = fairness_loss(
            vx.gather(logits.softmax(1) * sure[:, None]), self.class_mean, self.histogram
        )
        return self.pseudo_loss(probabilities, logits, positions, sure) + self.fairness * unfairness

    def thresholds(self, probabilities: Tensor) -> Tensor:
        """[classes]: the mean confidence so far, lowered for classes that the model seldom gives."""
        probabilities, step = vx.gather(probabilities), self.average.step_size
        self.confidence.lerp_(probabilities.amax(1).mean(), step)
        self.class_mean.lerp_(probabilities.mean(0), step)
        self.histogram.lerp_(F.one_hot(probabilities.argmax(1), len(self.histogram)).float().mean(0), step)
        return self.confidence * self.class_mean / self.class_mean.max()


def fairness_loss(strong: Tensor, class_mean: Tensor, histogram: Tensor) -> Tensor:
    """`strong` has the probabilities [B, classes] of the sure images, and zeros for the others.

    It is minus a cross-entropy, between each class's mean probability over its share of the guesses in
    the long run and in this batch.
    """
    counts = (F.one_hot(strong.argmax(1), len(histogram)) * strong.any(1, keepdim=True)).sum(0)
    now = F.normalize(strong.sum(0) / counts.clamp_min(1) * (counts > 0), p=1, dim=0)
    usual = F.normalize(class_mean / histogram.clamp_min(1e-6), p=1, dim=0)
    return (usual * (counts > 0) * (now + 1e-12).log()).sum()
