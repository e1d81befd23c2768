"""What a strategy plugin subclasses."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from vx.data.batches import Stream
from vx.inference.model import Model
from vx.recipe.schema import USUAL_AUGMENT, Augment
from vx.training.scoring import Accuracy, Knn
from vx.training.task import Task


@dataclass(frozen=True)
class Epoch:
    number: int  # From 1.
    progress: float  # The share of the stage that is done.
    score: float | None  # The latest validation accuracy, if there is one yet.
    has_validation: bool


class Strategy(nn.Module):
    """A way to train a model: which images and views it wants, and how a batch becomes a loss.

    `forward` gets one `Batch` for each stream and returns the loss. State that must survive a resume
    belongs in buffers.
    """

    augment: ClassVar[Augment] = USUAL_AUGMENT  # What the recipe's `augment` changes.
    # Whether the model's features should also hold pooled patches of several layers.
    pools_layers: ClassVar[bool] = False
    # Whether it also works when labels are rows of 0 and 1.
    takes_tags: ClassVar[bool] = False
    # Whether its last epoch is passed on, since its score says too little to choose one.
    keeps_last_epoch: ClassVar[bool] = False
    # Whether it takes its loss through `Batch.mixed`, as mixup and cutmix need.
    takes_mixes: ClassVar[bool] = False
    scoring: Accuracy | Knn = Accuracy()
    forward: Callable[..., Tensor]

    def __init__(self, model: Model, task: Task) -> None:
        super().__init__()
        self.model, self.task = model, task
        self._totals: dict[str, Tensor] = {}
        self._events: dict[str, Any] = {}

    @cached_property
    def makes_head(self) -> bool:
        """Whether its result can name classes. Declare it as a class attribute, or let `scoring` say."""
        return isinstance(self.scoring, Accuracy)

    @cached_property
    def uses_labels(self) -> bool:
        """Whether its weights learn from the labels. Declare it if that differs from `makes_head`."""
        return self.makes_head

    def streams(self) -> list[Stream]:
        """What to train on in this epoch. It lasts one pass over the first stream; the others cycle."""
        return [Stream(self.task.labeled, [self.task.augment])]

    def before_epoch(self, epoch: Epoch) -> None:
        """Called before `streams`."""

    def after_step(self, progress: float) -> None:
        """Called after each step of the optimiser."""

    def after_epoch(self) -> None:
        """Called after an epoch's last step, before validation."""

    def result(self) -> Model:
        """The model that is scored, saved and passed to the next stage."""
        return self.model

    def log(self, name: str, values: Tensor, where: Tensor | None = None) -> None:
        """Put the epoch's mean of `values` into metrics.jsonl, counting only those `where` is true."""
        values = values.detach().float()
        counted = torch.ones_like(values, dtype=torch.bool) if where is None else where
        total = torch.stack([torch.where(counted, values, 0).sum(), counted.sum().float()])
        self._totals[name] = self._totals[name] + total if name in self._totals else total

    def log_pseudo_labels(self, labels: Tensor) -> None:
        """Report a round: a class number, or -1, for each image of `task.unlabeled`."""
        self._events["pseudo_labels"] = labels.cpu().clone()

    def note(self, text: str) -> None:
        """Tell the user something about this epoch. A note that repeats is shown once."""
        self._events["note"] = text

    def take_logs(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """For the loop: each name's (sum, count), and the events, since the last call."""
        logs = self._totals, self._events
        self._totals, self._events = {}, {}
        return logs


class HeadStrategy(Strategy):
    """A strategy that leaves the backbone as it is and fits the head at once, on cached embeddings."""

    uses_unlabeled: ClassVar[bool] = False

    def __init__(self, model: Model, task: Task) -> None:
        super().__init__(model, task)
        model.freeze()

    def fit(self, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Features [N, width] and labels [N], -1 for none -> the head's weight [classes, width] and bias.

        With `uses_unlabeled`, the rows of `task.unlabeled` come last.
        """
        raise NotImplementedError
