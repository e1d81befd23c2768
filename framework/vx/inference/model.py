"""What a model plugin returns."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from vx.data.transfer import memory_format
from vx.errors import UserError, did_you_mean
from vx.inference.pooling import PARTS, layers_to_read, pool
from vx.inference.spaces import LAST

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Layer:
    """What one layer of a backbone gives."""

    summary: Tensor  # [B, channels]: the class token, or else the mean of the patches.
    patches: Tensor  # [B, rows, columns, channels]


class Model(nn.Module):
    """A backbone that gives `width` features, a linear head, and the normalisation that they expect.

    vx calls `load_pretrained` only when training starts afresh, so a saved model opens offline.
    `layers` names the backbone's modules that are worth reading, first to last. In a transformer,
    `prefix_tokens` come before the patches. `parts` has the name and width of each part of the features.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        backbone: nn.Module,
        width: int,
        classes: int,
        *,
        mean: Sequence[float] = IMAGENET_MEAN,
        std: Sequence[float] = IMAGENET_STD,
        load_pretrained: Callable[[], None] | None = None,
        layers: Sequence[str] = (),
        prefix_tokens: int = 0,
    ) -> None:
        super().__init__()
        self.backbone, self.width, self.load_pretrained = backbone, width, load_pretrained
        self.layer_names, self._prefix_tokens = list(layers), prefix_tokens
        self.parts = {LAST: width}
        self.head = nn.Linear(width, max(classes, 1))
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(std, dtype=torch.float32).view(3, 1, 1))
        self._frozen: list[str] = []
        self._fixed_statistics: list[str] = []

    def features(self, images: Tensor) -> Tensor:
        """[B, 3, size, size] from 0 to 1 -> [B, width]."""
        if not self.pooled:
            return self._read(images, ())[0]
        last, layers = self._read(images, layers_to_read(self.layer_names))
        return torch.cat([last.float(), *pool([layer.patches for layer in layers])], 1)

    def forward(self, images: Tensor) -> Tensor:
        """[B, 3, size, size] from 0 to 1 -> logits [B, classes]."""
        logits: Tensor = self.head(self.features(images))
        return logits

    def layers(self, images: Tensor, names: Sequence[str]) -> list[Layer]:
        """These of `layer_names`, from one pass over the images."""
        if unknown := [name for name in names if name not in self.layer_names]:
            raise UserError(
                f"The model offers no layer '{unknown[0]}'. {did_you_mean(unknown[0], self.layer_names)}"
            )
        return self._read(images, names)[1]

    @property
    def backbone_width(self) -> int:
        """Of the backbone's own features, which come first."""
        return self.parts[LAST]

    @property
    def pooled(self) -> bool:
        """Whether its features hold pooled patches of several layers, after the backbone's own."""
        return len(self.parts) > 1

    def pool_layers(self, size: int) -> None:
        """Widen the features so, with a new head. A model that offers no layers stays as it is."""
        if self.layer_names and not self.pooled:
            blank = torch.zeros(1, 3, size, size, device=self.mean.device)
            with evaluating(self):
                layers = self.layers(blank, layers_to_read(self.layer_names))
            self.parts |= {name: layer.patches.shape[3] for name, layer in zip(PARTS, layers, strict=True)}
            self.width = sum(self.parts.values())
            self.head = nn.Linear(self.width, self.head.out_features, device=self.mean.device)

    def _read(self, images: Tensor, names: Sequence[str]) -> tuple[Tensor, list[Layer]]:
        outputs: dict[nn.Module, Tensor] = {}
        modules = [self.backbone.get_submodule(name) for name in names]

        def keep(module: nn.Module, _: object, output: object) -> None:
            if not isinstance(output, Tensor):
                raise UserError(
                    f"The layer {type(module).__name__} gives no single tensor, so it can't be read."
                )
            outputs[module] = output.clone()  # The next layer may change it in place.

        with ExitStack() as hooks:
            for module in dict.fromkeys(modules):
                hooks.enter_context(module.register_forward_hook(keep))
            last = self.backbone((images - self.mean) / self.std)
        return last, [self.as_layer(outputs[module]) for module in modules]

    def as_layer(self, output: Tensor) -> Layer:
        if output.ndim not in (3, 4):
            raise UserError(
                f"One of the model's `layers` gives {list(output.shape)}, which holds no patches."
            )
        if output.ndim == 3:
            count = output.shape[1]
            # In some networks, the class token joins only after these layers.
            fitting = [n for n in (self._prefix_tokens, 0) if math.isqrt(count - n) ** 2 == count - n]
            if not fitting:
                raise UserError(f"A layer's {count} tokens make no square of patches.")
            prefix = fitting[0]
            patches = output[:, prefix:].unflatten(1, (math.isqrt(count - prefix), -1))
            return Layer(output[:, 0] if prefix else output.mean(1), patches)
        is_channels_first = output.shape[2] == output.shape[3]  # Images are square.
        patches = output.movedim(1, -1) if is_channels_first else output
        return Layer(patches.mean((1, 2)), patches)

    def freeze(self, through: str | None = None) -> None:
        """Stop the backbone from changing, BatchNorm statistics included: all of it, or up to a layer."""
        layers = dict(self.backbone.named_modules())
        if through is not None and through not in layers:
            shallow = [name for name in layers if name and name.count(".") < 2]
            raise UserError(
                f"freeze: the backbone has no layer '{through}'. {did_you_mean(through, shallow)}"
            )
        names = list(layers)
        last = max(i for i, name in enumerate(names) if not through or f"{name}.".startswith(f"{through}."))
        self._frozen = names[: last + 1]
        for name in self._frozen:
            for parameter in layers[name].parameters(recurse=False):
                parameter.requires_grad_(False)
        self.train(self.training)

    def freeze_statistics(self) -> None:
        layers = self.backbone.named_modules()
        self._fixed_statistics = [name for name, layer in layers if hasattr(layer, "running_mean")]
        self.train(self.training)

    @property
    def frozen(self) -> bool:
        """Whether the whole backbone is frozen."""
        return len(self._frozen) == len(list(self.backbone.modules()))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        layers = dict(self.backbone.named_modules())
        for name in self._frozen + self._fixed_statistics:
            layers[name].training = False
        return self


class Averaged[M: nn.Module](nn.Module):
    """An exponential moving average (EMA) of a module, with its BatchNorm statistics.

    It normalises by those, unless `batch_statistics` has it use each batch's own during training.
    """

    updates: Tensor

    def __init__(self, module: M, decay: float, batch_statistics: bool = False) -> None:
        super().__init__()
        self.module: M = copy.deepcopy(module).requires_grad_(False).eval()
        self.decay, self.batch_statistics = decay, batch_statistics
        self.register_buffer("updates", torch.zeros(()))

    def forward(self, *inputs: Tensor) -> Tensor:
        output: Tensor = self.module(*inputs)
        return output

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and self.batch_statistics)

    @property
    def step_size(self) -> Tensor:
        """1 - decay, but larger early on, so that a short run isn't held back by its starting weights."""
        return (self.updates + 10).reciprocal().mul(9).clamp_min(1 - self.decay)

    @torch.no_grad()
    def update(self, module: nn.Module, progress: float = 0) -> None:
        """Given the stage's `progress`, the decay rises to 1 along a cosine."""
        self.updates += 1
        weight = self.step_size * (1 + math.cos(math.pi * progress)) / 2
        for mine, theirs in zip(self.module.state_dict().values(), module.state_dict().values(), strict=True):
            if mine.is_floating_point():
                mine.lerp_(theirs, weight)
            else:
                mine.copy_(theirs)


def place[M: nn.Module](module: M, device: torch.device) -> M:
    """Move a module to its device, in the layout that suits convolutions there."""
    for part in module.modules():
        if isinstance(part, nn.Conv2d):
            part.weight.data = part.weight.data.contiguous(memory_format=memory_format(device))
    return module.to(device)


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for part, mode in modes.items():
            part.training = mode
