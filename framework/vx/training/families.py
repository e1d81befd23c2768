"""What the methods of one family share, so that each one's file holds only what its paper adds."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vx.data.batches import Batch, Stream
from vx.errors import UserError
from vx.inference.model import Averaged, Model
from vx.inference.processes import gather
from vx.recipe.schema import Augment
from vx.training.strategy import Strategy
from vx.training.task import Task

STRONG = Augment(rotate=30, shear=15, shift=0.15, distort=2, cutout=0.5)


def mlp(*widths: int) -> nn.Sequential:
    """A projection head. Each hidden layer is Linear, BatchNorm and ReLU."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths[:-1]):
        layers += [nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(widths[-2], widths[-1]))


class SelfSupervised(Strategy):
    """Trains an encoder on two views of every image. Labels only score it, by nearest neighbours."""

    uses_labels = makes_head = False

    def streams(self) -> list[Stream]:
        return [Stream(self.task.labeled + self.task.unlabeled, [self.task.augment] * 2)]


class SemiSupervised(Strategy):
    """Teaches a strongly changed view of each image the model's answer for a weakly changed one.

    The stage's `augment` is the weak view, and `strong` has the settings in which the other differs. An epoch
    is one pass over all the training images, and the result is a moving average of the weights.
    """

    guesses: Tensor  # The latest pseudo-label of each image in the pool, or -1.
    _has_recorded = False

    def __init__(
        self,
        model: Model,
        task: Task,
        loss: nn.Module | None = None,
        ratio: float = 7,
        weight: float = 1,
        decay: float = 0.999,
        strong: Augment = STRONG,
    ) -> None:
        super().__init__(model, task)
        task.require_unlabeled()
        self.loss, self.ratio, self.weight = loss or nn.CrossEntropyLoss(), ratio, weight
        self.strong = task.augment.model_copy(
            update={key: getattr(strong, key) for key in strong.model_fields_set}
        )
        if self.strong.size != task.augment.size:
            raise UserError(
                "The strong view shares a batch with the labelled one, so it can't have its own size."
            )
        self.average, self.pool = Averaged(model, decay), task.unlabeled + task.labeled
        self.register_buffer("guesses", torch.full((len(self.pool),), -1))

    def streams(self) -> list[Stream]:
        weak = self.task.augment
        return [Stream(self.pool, [weak, self.strong], self.ratio), Stream(self.task.labeled, [weak])]

    def forward(self, unlabeled: Batch, labeled: Batch) -> Tensor:
        weak_view, strong_view = unlabeled.views
        with torch.no_grad():  # Apart, so that the weak views cost no backward pass.
            probabilities = self.teach(weak_view).float().softmax(1)
        logits = self.model(torch.cat([labeled.images, strong_view])).float()
        known, strong = logits.split([len(labeled.labels), len(strong_view)])
        self.log("train_accuracy", known.argmax(1) == labeled.labels)
        supervised: Tensor = self.loss(known, labeled.labels)
        return supervised + self.weight * self.consistency(probabilities, strong, unlabeled.positions)

    def teach(self, weak_view: Tensor) -> Tensor:
        """The logits that the strong view learns from."""
        logits: Tensor = self.model(weak_view)
        return logits

    def consistency(self, probabilities: Tensor, logits: Tensor, positions: Tensor) -> Tensor:
        """From the weak views' probabilities, the strong ones' logits and their rows in `pool`."""
        raise NotImplementedError

    def pseudo_loss(self, probabilities: Tensor, logits: Tensor, positions: Tensor, trust: Tensor) -> Tensor:
        """Cross-entropy against the likeliest classes, where each image counts by its `trust` [B]."""
        guesses, is_kept = probabilities.argmax(1), trust >= 0.5
        each = F.cross_entropy(logits, guesses, reduction="none")
        self.record(guesses.where(is_kept, -1), positions)
        self.log("pseudo_loss", each, where=is_kept)
        return (each * trust).mean()

    def record(self, guesses: Tensor, positions: Tensor) -> None:
        """For the epoch's report on pseudo-labels. -1 is none."""
        self.guesses[gather(positions)], self._has_recorded = gather(guesses), True

    def after_step(self, progress: float) -> None:
        self.average.update(self.model)

    def after_epoch(self) -> None:
        if self._has_recorded:
            self.log_pseudo_labels(self.guesses[: len(self.task.unlabeled)])

    def result(self) -> Model:
        return self.average.module
