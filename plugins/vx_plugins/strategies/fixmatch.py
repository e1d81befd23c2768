import torch
from torch import Tensor, nn
from torch.nn import functional as F

import vx


class FixMatch(vx.Strategy):
    """Teach a strongly changed view the confident answer for a weakly changed one.

    Sohn et al., 2020: https://arxiv.org/abs/2001.07685. The stage's `augment` is the weak view; the paper's
    also has `flip = 0.5` for photographs. An epoch is one pass over all the training images, and the result
    is a moving average of the weights.

    loss: Compares logits with the true labels.
    threshold: The least confidence of a pseudo-label.
    adaptive: Use FreeMatch's thresholds instead (Wang et al., 2023), which follow each class's confidence.
    ratio: Unlabelled images in a step for each labelled one. `batch_size` counts the labelled ones.
    weight: Of the unlabelled loss.
    decay: The EMA decay: how much of the averaged weights and adaptive thresholds each step keeps.
    strong: The settings of `augment` in which the strong view differs from the weak one.
    """

    augment = vx.Augment(shift=0.125)
    confidence: Tensor  # FreeMatch's running means: of the top probability, and of each class's.
    class_mean: Tensor
    guesses: Tensor

    def __init__(
        self,
        model: vx.Model,
        task: vx.Task,
        *,
        loss: nn.Module = vx.loss("cross_entropy"),
        threshold: vx.Fraction = 0.95,
        adaptive: bool = False,
        ratio: vx.Positive = 7,
        weight: vx.NonNegative = 1.0,
        decay: vx.Fraction = 0.999,
        strong: vx.Augment = vx.Augment(rotate=30, shear=15, shift=0.15, distort=2, cutout=0.5),
    ) -> None:
        super().__init__(model, task)
        task.require_unlabeled()
        self.loss, self.threshold, self.adaptive = loss, threshold, adaptive
        self.ratio, self.weight = ratio, weight
        self.strong = task.augment.model_copy(
            update={key: getattr(strong, key) for key in strong.model_fields_set}
        )
        if self.strong.size != task.augment.size:
            raise vx.UserError(
                "The strong view shares a batch with the labelled one, so it can't have its own size."
            )
        self.average, self.pool = vx.Averaged(model, decay), task.unlabeled + task.labeled
        self.register_buffer("confidence", torch.tensor(1 / len(task.classes)))
        self.register_buffer("class_mean", torch.full((len(task.classes),), 1 / len(task.classes)))
        self.register_buffer("guesses", torch.full((len(self.pool),), -1))

    def streams(self) -> list[vx.Stream]:
        weak = self.task.augment
        return [vx.Stream(self.pool, [weak, self.strong], self.ratio), vx.Stream(self.task.labeled, [weak])]

    def forward(self, unlabeled: vx.Batch, labeled: vx.Batch) -> Tensor:
        weak_view, strong_view = unlabeled.views
        with torch.no_grad():  # Apart, so that the weak views cost no backward pass.
            probabilities = self.model(weak_view).float().softmax(1)
        logits = self.model(torch.cat([labeled.images, strong_view])).float()
        known, strong = logits.split([len(labeled.labels), len(strong_view)])
        confidence, guesses = probabilities.max(1)
        sure = confidence >= (self.thresholds(probabilities)[guesses] if self.adaptive else self.threshold)
        each = F.cross_entropy(strong, guesses, reduction="none")
        self.guesses[vx.gather(unlabeled.positions)] = vx.gather(guesses.where(sure, -1))
        self.log("train_accuracy", known.argmax(1) == labeled.labels)
        self.log("pseudo_loss", each, where=sure)
        supervised: Tensor = self.loss(known, labeled.labels)
        return supervised.add((each * sure).mean(), alpha=self.weight)

    def thresholds(self, probabilities: Tensor) -> Tensor:
        """[classes]: the mean confidence so far, lowered for classes that the model seldom gives."""
        probabilities = vx.gather(probabilities)
        self.confidence.lerp_(probabilities.amax(1).mean(), self.average.step_size)
        self.class_mean.lerp_(probabilities.mean(0), self.average.step_size)
        return self.confidence * self.class_mean / self.class_mean.max()

    def after_step(self, progress: float) -> None:
        self.average.update(self.model)

    def after_epoch(self) -> None:
        self.log_pseudo_labels(self.guesses[: len(self.task.unlabeled)])

    def result(self) -> vx.Model:
        return self.average.module
