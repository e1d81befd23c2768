"""The one interface of a stage at work. `loop.py` trains behind it, and `fitting.py` fits."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from vx.data.images import Images
from vx.errors import UserError
from vx.inference import processes
from vx.inference.folds import Folds
from vx.inference.model import Model, place
from vx.inference.weights import copy_weights
from vx.recipe.schema import Train
from vx.training.scoring import Accuracy, Knn
from vx.training.strategy import Strategy
from vx.training.task import Task

Line = dict[str, Any]  # One epoch in metrics.jsonl. Strategies add figures of their own.
Advance = Callable[[float], None]  # Hears of each step, in epochs.


@dataclass
class TrainingState:
    epoch: int = 0
    score: float | None = None
    best_epoch: int = 0
    best_merit: tuple[float, float] = (-math.inf, -math.inf)
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    checks_without_gain: int = 0


@dataclass(frozen=True)
class StartingWeights:
    pretrained: bool = False
    has_head: bool = False


class Learner(ABC):
    """It yields a line of metrics for each epoch, keeps the best weights, and resumes exactly."""

    epochs: int
    can_cross_validate: ClassVar[bool] = False
    memory_settings: ClassVar[tuple[str, ...]]  # What to lower if the GPU runs out.

    def __init__(
        self,
        strategy: Strategy,
        settings: Train,
        validation: Images,
        seed: tuple[int, ...],
        start: StartingWeights,
    ) -> None:
        if not isinstance(strategy.result(), Model):
            raise UserError("A strategy's result() should be a vx.Model, such as a vx.Averaged's `module`.")
        self.strategy, self.settings, self.validation = strategy, settings, validation
        self.seed, self.start, self.hardware = seed, start, strategy.task.hardware
        self.scoring: Accuracy | Knn = strategy.scoring
        if not strategy.makes_head and isinstance(strategy.scoring, Accuracy):
            self.scoring = Knn()
        self.state = TrainingState()
        self.drew_numbers = False  # Whether the seed has entered the result.

    @abstractmethod
    def run_epoch(self, number: int, advance: Advance) -> Line: ...

    @abstractmethod
    def used_unlabeled(self) -> bool: ...

    def embed(self, images: Images) -> Tensor:
        """The features that its result gives training images."""
        return self.strategy.task.embed(self.strategy.result(), images)

    def cross_validate(
        self, folds: Folds, pool_groups: Sequence[str], build: Callable[[Task], Strategy]
    ) -> Tensor | None:
        """Out-of-fold logits for the labelled images, and then for any unlabelled ones that it embeds.

        None if that would take a training for each fold.
        """
        return None

    def begin(self, checkpoint: dict[str, Any] | None = None) -> None:
        """Take the device, and go on from a checkpoint if there is one."""
        place(self.strategy, self.hardware.device)
        if checkpoint:
            # A buffer that the strategy has gained since then starts afresh.
            self.strategy.load_state_dict(self._own_buffers() | checkpoint["strategy"])
            self.state = TrainingState(**checkpoint["standing"])

    def end(self) -> None:  # noqa: B027
        """Give back the device's memory that only learning needs."""

    def _own_buffers(self) -> dict[str, Tensor]:
        saved = self.strategy.state_dict()
        return {name: each for name, each in self.strategy.named_buffers(recurse=False) if name in saved}

    def checkpoint(self) -> dict[str, Any]:
        return {"strategy": self.strategy.state_dict(), "standing": vars(self.state)}

    @property
    def finished(self) -> bool:
        out_of_patience = self.state.checks_without_gain >= (self.settings.patience or math.inf)
        return self.state.epoch >= self.epochs or out_of_patience

    def learn(self, advance: Advance) -> Iterator[Line]:
        makes_head = self.strategy.makes_head
        can_be_scored = self.state.epoch == 0 and (self.start.has_head or not makes_head)
        # A classifier may stay as it came if training only makes it worse.
        if can_be_scored and (scores := self.validate(may_keep=makes_head and len(self.validation) > 0)):
            yield {"epoch": 0, "loss": None, **scores}
        while not self.finished:
            number = self.state.epoch + 1
            torch.manual_seed(
                int(np.random.default_rng([*self.seed, number, processes.rank()]).integers(2**63))
            )
            random_state = torch.get_rng_state()
            self.strategy.train()
            line = {"epoch": number, **self.run_epoch(number, advance), **self._collect_logs()}
            self.drew_numbers |= not torch.equal(random_state, torch.get_rng_state())
            self.state.epoch = number
            if number % self.settings.validate_every == 0 or number == self.epochs:
                line |= self.validate()
            yield line

    def validate(self, may_keep: bool = True) -> Line:
        """Score the model and remember it if it is the best. With nothing to score on, the latest is."""
        state, model = self.state, self.strategy.result()
        scores = self.scoring.measure(model, self.strategy.task, self.validation)
        state.score = scores.get(self.scoring.key)
        if may_keep:
            merit = (scores.get("val_score", 0), -scores.get("val_loss", 0))
            if self.strategy.keeps_last_epoch:
                merit = state.epoch, 0
            gained = state.score is None or merit > state.best_merit
            state.checks_without_gain = 0 if gained else state.checks_without_gain + 1
            if merit >= state.best_merit:
                state.best_epoch, state.best_merit, state.best_weights = (
                    state.epoch,
                    merit,
                    copy_weights(model),
                )
        return scores

    def _collect_logs(self) -> Line:
        totals, events = self.strategy.take_logs()
        sums = {
            name: processes.add_up(total.to(self.hardware.device)).tolist() for name, total in totals.items()
        }
        return {name: total / count for name, (total, count) in sums.items() if count} | events
