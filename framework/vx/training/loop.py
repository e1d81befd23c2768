"""The one training loop. It yields a line of metrics for each epoch, and its state resumes exactly."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vx.data.batches import Batch, Sampler
from vx.data.images import Images
from vx.errors import UserError
from vx.recipe.schema import Train
from vx.training import processes
from vx.training.heads import fit_head
from vx.training.model import Model, place
from vx.training.optimizer import build_optimizer, load_optimizer_state, optimizer_state, rate_factor
from vx.training.scoring import Knn
from vx.training.statistics import fresh_statistics
from vx.training.strategy import Epoch, HeadStrategy, Strategy
from vx.training.weights import copy_weights

Line = dict[str, Any]
CHECK_EVERY = 50  # Steps between looks at the loss, each of which waits for the device.


@dataclass
class Standing:
    """How far a stage has come."""

    epoch: int = 0
    score: float | None = None
    best_epoch: int = 0
    best_merit: tuple[float, float] = (-math.inf, -math.inf)
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    checks_without_gain: int = 0


@dataclass(frozen=True)
class Origin:
    """What the starting weights already know."""

    pretrained: bool = False
    has_head: bool = False


class Trainer:
    def __init__(
        self, strategy: Strategy, settings: Train, validation: Images, seed: tuple[int, ...], origin: Origin
    ) -> None:
        self.settings, self.validation, self.seed, self.origin = settings, validation, seed, origin
        self.hardware = strategy.task.hardware
        if not isinstance(strategy.result(), Model):
            raise UserError("A strategy's result() should be a vx.Model, such as a vx.Averaged's `module`.")
        device = self.hardware.device
        if processes.count() > 1 and device.type == "cuda":
            # torch's own conversion drops the activation that timm's BatchNorm layers hold.
            from timm.layers.norm_act import convert_sync_batchnorm

            convert_sync_batchnorm(strategy)
        self.strategy = place(strategy, device)
        self.sampler = Sampler(
            settings.batch_size, device, settings.view_size, processes.rank(), processes.count()
        )
        self.standing = Standing()
        self.epochs = 1 if isinstance(strategy, HeadStrategy) else settings.epochs
        self.optimizer = build_optimizer(strategy, settings.optimizer, origin.pretrained)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.hardware.dtype == torch.float16)
        self.network = strategy if isinstance(strategy, HeadStrategy) else processes.in_step(strategy)
        self.compute_loss: Callable[..., Tensor] = (
            torch.compile(self.network) if settings.compile else self.network
        )

    @property
    def finished(self) -> bool:
        out_of_patience = self.standing.checks_without_gain >= (self.settings.patience or math.inf)
        return self.standing.epoch >= self.epochs or out_of_patience

    def train(self, advance: Callable[[float], None]) -> Iterator[Line]:
        """Train to the end. `advance` hears of each step, in epochs."""
        is_encoder = isinstance(self.strategy.scoring, Knn)
        if self.standing.epoch == 0 and (is_encoder or self.origin.has_head):
            # A classifier may stay as it came if training only makes it worse.
            line = {
                "epoch": 0,
                "loss": None,
                **self.validate(may_keep=not is_encoder and len(self.validation) > 0),
            }
            if len(line) > 2:
                yield line
        while not self.finished:
            number = self.standing.epoch + 1
            torch.manual_seed(
                int(np.random.default_rng([*self.seed, number, processes.rank()]).integers(2**63))
            )
            line = {"epoch": number, **self.train_epoch(number, advance)}
            self.standing.epoch = number
            if number % self.settings.validate_every == 0 or number == self.epochs:
                line |= self.validate()
            yield line

    def train_epoch(self, number: int, advance: Callable[[float], None]) -> Line:
        strategy = self.strategy.train()
        if isinstance(strategy, HeadStrategy):
            return {"loss": fit_head(strategy), **self.collect_logs()}
        strategy.before_epoch(
            Epoch(number, (number - 1) / self.epochs, self.standing.score, len(self.validation) > 0)
        )
        streams = strategy.streams()
        if not streams or not all(len(stream.images) for stream in streams):
            task = strategy.task
            raise UserError(
                f"{type(strategy).__name__} asks for no images, or for a stream that has none. The dataset "
                f"has {len(task.labeled)} labelled and {len(task.unlabeled)} unlabelled training images."
            )
        accumulate = self.settings.accumulate
        steps = max(
            math.ceil(self.sampler.batches_a_pass(streams[0]) / accumulate), self.settings.least_steps
        )
        feeds = [self.sampler.batches(stream, [*self.seed, number, i]) for i, stream in enumerate(streams)]
        seen, total = 0, torch.zeros((), device=self.hardware.device)
        with fresh_statistics(strategy):
            for step in range(steps):
                for part in range(1, accumulate + 1):
                    batches = [next(feed) for feed in feeds]
                    total += self.add_gradients(batches, last=part == accumulate)
                    seen += len(batches[0].labels) * processes.count()
                self.take_step((number - 1 + (step + 0.5) / steps) / self.epochs)
                if step % CHECK_EVERY == 0:
                    self.check_finite([total], number)
                advance(1 / steps)
        processes.share_buffers(strategy)
        strategy.after_epoch()
        self.check_finite([total, *strategy.result().state_dict().values()], number)
        loss = processes.add_up(total).item() / steps / processes.count()
        return {
            "loss": loss,
            "steps": steps,
            "images": seen,
            "lr": self.optimizer.param_groups[-1]["lr"],
            **self.collect_logs(),
        }

    def add_gradients(self, batches: list[Batch], last: bool) -> Tensor:
        with processes.sharing_gradients(self.network, last):
            # Older torch caches a cast made under no_grad, and that weight then gets no gradient.
            with self.hardware.autocast(cache=False):
                loss = self.compute_loss(*batches) / self.settings.accumulate
            self.scaler.scale(loss).backward()
        return loss.detach()

    def take_step(self, progress: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak_lr"] * rate_factor(progress, self.settings)
        self.scaler.unscale_(self.optimizer)
        if self.settings.clip:
            nn.utils.clip_grad_norm_(self.strategy.parameters(), self.settings.clip)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        self.strategy.after_step(progress)

    def validate(self, may_keep: bool = True) -> Line:
        """Score the model and remember it if it is the best. With nothing to score on, the latest is."""
        standing, model, scoring = self.standing, self.strategy.result(), self.strategy.scoring
        scores = scoring.measure(model, self.strategy.task, self.validation)
        standing.score = scores.get(scoring.key)
        if may_keep:
            merit = (scores.get("val_score", 0), -scores.get("val_loss", 0))
            gained = standing.score is None or merit > standing.best_merit
            standing.checks_without_gain = 0 if gained else standing.checks_without_gain + 1
            if merit >= standing.best_merit:
                standing.best_epoch, standing.best_merit = standing.epoch, merit
                standing.best_weights = copy_weights(model)
        return scores

    def collect_logs(self) -> Line:
        totals, events = self.strategy.take_logs()
        sums = {
            name: processes.add_up(total.to(self.hardware.device)).tolist() for name, total in totals.items()
        }
        return {name: total / count for name, (total, count) in sums.items() if count} | events

    def check_finite(self, tensors: list[Tensor], epoch: int) -> None:
        if not all(tensor.sum().isfinite() for tensor in tensors):
            safer = 'precision = "float32"' if self.scaler.is_enabled() else "clip = 1.0"
            raise UserError(
                f"The loss or the weights became NaN or infinite in epoch {epoch}. Lower optimizer.lr (now "
                f"{self.settings.optimizer.lr:g}), or set {safer}. The last good checkpoint is kept."
            )

    def state_dict(self) -> dict[str, Any]:
        return {
            "strategy": self.strategy.state_dict(),
            "optimizer": optimizer_state(self.optimizer, self.strategy),
            "scaler": self.scaler.state_dict(),
            "standing": vars(self.standing),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.strategy.load_state_dict(state["strategy"])
        load_optimizer_state(self.optimizer, self.strategy, state["optimizer"])
        if state.get("scaler"):
            self.scaler.load_state_dict(state["scaler"])
        self.standing = Standing(**state["standing"])
