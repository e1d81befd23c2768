import torch
from torch import Tensor

import vx


class CutMix(vx.Mixing):
    """Paste a box from another image into each, and mix their labels by area.

    Yun et al., 2019: https://arxiv.org/abs/1905.04899

    alpha: The box's share of the area follows Beta(alpha, alpha), before it is cut off at the edges.
    chance: That a batch is mixed.
    """

    def __init__(self, *, alpha: vx.Positive = 1.0, chance: vx.Fraction = 0.5) -> None:
        super().__init__(alpha, chance)

    def mix(self, images: Tensor, others: Tensor, share: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        side = images.shape[2]
        places = (torch.arange(side, device=images.device) + 0.5) / side
        rows, columns = (places - draws[:, None]).abs() < share.sqrt() / 2  # Around a random centre.
        box = rows[:, None] & columns
        return others.where(box, images), box.float().mean()
