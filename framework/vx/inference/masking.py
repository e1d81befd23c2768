"""Reading an image of which only some patches show."""

from contextlib import ExitStack

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vx.errors import UserError
from vx.inference.model import Model, evaluating


class PatchReader:
    """A transformer gets only the visible tokens, which saves work. Any other network gets the rest blanked.

    `side` is the number of patches across: a transformer's own, or else the one that was asked for.
    """

    def __init__(self, model: Model, size: int, side: int) -> None:
        if not model.layer_names:
            raise UserError("This needs a model that offers its layers.")
        self._model, shapes, blank = model, list[torch.Size](), model.mean.new_zeros(1, 3, size, size)
        self._first, self._last = (model.backbone.get_submodule(model.layer_names[n]) for n in (0, -1))
        with evaluating(model), self._first.register_forward_pre_hook(lambda _, x: shapes.append(x[0].shape)):
            (last,) = model.layers(blank, model.layer_names[-1:])
        self.is_transformer = len(shapes[0]) == 3 and shapes[0][1] >= last.patches.shape[1] ** 2
        self.side, self.channels = (
            last.patches.shape[1] if self.is_transformer else side,
            last.patches.shape[3],
        )
        self._prefix = shapes[0][1] - self.side**2
        try:
            with evaluating(model):
                self(blank, blank.new_zeros(1, 1, dtype=torch.int64))
        except RuntimeError:  # Rotary or relative positions expect every token.
            self.is_transformer = False

    def __call__(self, images: Tensor, visible: Tensor) -> Tensor:
        """The last layer [B, K, channels] at the `visible` patches [B, K], which are numbered row by row."""
        if self.is_transformer:
            return self._tokens(images, visible)
        shown = torch.zeros(len(images), self.side**2, device=images.device).scatter(1, visible, 1)
        mask = F.interpolate(shown.view(-1, 1, self.side, self.side), images.shape[2:])
        (last,) = self._model.layers(self._model.mean.lerp(images, mask), self._model.layer_names[-1:])
        grid = F.interpolate(last.patches.movedim(3, 1), self.side).flatten(2).mT
        return grid.take_along_dim(visible[..., None], 1)

    def _tokens(self, images: Tensor, visible: Tensor) -> Tensor:
        outputs: list[Tensor] = []

        def drop(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            prefix, patches = inputs[0].tensor_split([self._prefix], 1)
            return torch.cat([prefix, patches.take_along_dim(visible[..., None], 1)], 1), *inputs[1:]

        with ExitStack() as hooks:
            hooks.enter_context(self._first.register_forward_pre_hook(drop))
            hooks.enter_context(
                self._last.register_forward_hook(lambda _, __, output: outputs.append(output))
            )
            self._model.backbone((images - self._model.mean) / self._model.std)
        return outputs[0][:, self._prefix :]
