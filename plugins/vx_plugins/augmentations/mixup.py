from torch import Tensor

import vx


class Mixup(vx.Mixing):
    """Blend each image, and its label, with another.

    Zhang et al., 2018: https://arxiv.org/abs/1710.09412

    alpha: The other image's share follows Beta(alpha, alpha). Near 0, one of the two nearly always prevails.
    chance: That a batch is mixed.
    """

    def __init__(self, *, alpha: vx.Positive = 0.2, chance: vx.Fraction = 1.0) -> None:
        super().__init__(alpha, chance)

    def mix(self, images: Tensor, others: Tensor, share: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        return images.lerp(others, share), share
