"""The one training loop."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from vx.components.registry import augmentations
from vx.data.augmentation import Mixing
from vx.data.batches import Batch, Sampler, Stream
from vx.data.images import Images
from vx.errors import UserError
from vx.inference import processes
from vx.recipe.schema import Train
from vx.training.dry_run import breaks_bfloat16
from vx.training.learner import Advance, Learner, Line, StartingWeights
from vx.training.optimizer import build_optimizer, load_optimizer_state, optimizer_state, rate_factor
from vx.training.statistics import fresh_statistics
from vx.training.strategy import Epoch, Strategy

CHECK_EVERY = 50  # Steps between looks at the loss, each of which waits for the device.


class Trainer(Learner):
    memory_settings = ("batch_size", "image_size")

    def __init__(
        self,
        strategy: Strategy,
        settings: Train,
        validation: Images,
        seed: tuple[int, ...],
        start: StartingWeights,
    ) -> None:
        super().__init__(strategy, settings, validation, seed, start)
        self.epochs, self.drew_numbers = self.settings.epochs, True
        self._tried_sizes: set[int] = set()
        task = self.strategy.task
        self._try_sizes([task.view_size])
        if type(strategy).before_epoch is Strategy.before_epoch:  # Then its streams are known already.
            self._streams()

    def begin(self, checkpoint: dict[str, Any] | None = None) -> None:
        device, settings = self.hardware.device, self.settings
        if processes.count() > 1 and device.type == "cuda":
            # torch's own conversion drops the activation that timm's BatchNorm layers hold.
            from timm.layers.norm_act import convert_sync_batchnorm

            convert_sync_batchnorm(self.strategy)
        super().begin(checkpoint)
        self.sampler = Sampler(
            settings.batch_size, device, settings.view_size, processes.rank(), processes.count()
        )
        self.optimizer = build_optimizer(
            self.strategy, settings.optimizer, self.start.pretrained, self.hardware.dtype
        )
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.hardware.dtype == torch.float16)
        self.network = processes.distribute(self.strategy)
        self.compute_loss: Callable[..., Tensor] = (
            torch.compile(self.network) if settings.compile else self.network
        )
        if checkpoint:
            load_optimizer_state(self.optimizer, self.strategy, checkpoint["optimizer"])
            if checkpoint.get("scaler"):
                self.scaler.load_state_dict(checkpoint["scaler"])

    def end(self) -> None:
        del self.sampler, self.optimizer, self.network, self.compute_loss

    def checkpoint(self) -> dict[str, Any]:
        own = {
            "optimizer": optimizer_state(self.optimizer, self.strategy),
            "scaler": self.scaler.state_dict(),
        }
        return super().checkpoint() | own

    def run_epoch(self, number: int, advance: Advance) -> Line:
        strategy, accumulate = self.strategy, self.settings.accumulate
        strategy.before_epoch(
            Epoch(number, (number - 1) / self.epochs, self.state.score, len(self.validation) > 0)
        )
        streams = self._streams()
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
                    self._check_finite([total], number)
                advance(1 / steps)
        processes.share_buffers(strategy)
        strategy.after_epoch()
        self._check_finite([total, *strategy.result().state_dict().values()], number)
        loss = processes.add_up(total).item() / steps / processes.count()
        return {"loss": loss, "steps": steps, "images": seen, "lr": self.optimizer.param_groups[-1]["lr"]}

    def add_gradients(self, batches: list[Batch], last: bool) -> Tensor:
        with processes.sharing_gradients(self.network, last):
            with self.hardware.autocast():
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

    def used_unlabeled(self) -> bool:
        task = self.strategy.task
        pool = set(task.unlabeled.keys) - set(task.labeled.keys)
        return any(not pool.isdisjoint(stream.images.keys) for stream in self.strategy.streams())

    def _streams(self) -> list[Stream]:
        streams, task = self.strategy.streams(), self.strategy.task
        if not streams or not all(len(stream.images) for stream in streams):
            raise UserError(
                f"{type(self.strategy).__name__} asks for no images, or for a stream that has none. The "
                f"dataset has {len(task.labeled)} labelled and {len(task.unlabeled)} unlabelled images."
            )
        for choice in (choice for stream in streams for view in stream.views for choice in view.extra):
            if isinstance(augmentations.build(choice), Mixing) and not self.strategy.takes_mixes:
                raise UserError(
                    f"'{choice.name}' mixes images and their labels, which this strategy can't take."
                )
        self._try_sizes(view.size for stream in streams for view in stream.views if view.size)
        return streams

    def _try_sizes(self, sizes: Iterable[int]) -> None:
        for size in set(sizes) - self._tried_sizes:
            self._tried_sizes.add(size)
            if breaks_bfloat16(self.strategy.model, size) and self.hardware.device.type == "cpu":
                self.hardware = self.hardware.exact

    def _check_finite(self, tensors: list[Tensor], epoch: int) -> None:
        if not all(tensor.sum().isfinite() for tensor in tensors):
            rate = self.optimizer.param_groups[-1]["peak_lr"]
            safer = 'precision = "float32"' if self.scaler.is_enabled() else "clip = 1.0"
            raise UserError(
                f"The loss or the weights became NaN or infinite in epoch {epoch}. Lower optimizer.lr (now "
                f"{rate:g}), or set {safer}. The last good checkpoint is kept."
            )
