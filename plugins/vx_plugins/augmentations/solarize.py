from torch import Tensor

import vx


class Solarize(vx.Augmentation):
    """Invert the bright values, as BYOL and DINO do to some views.

    chance: That an image is solarised.
    threshold: The least value, from 0 to 1, that is inverted.
    """

    def __init__(self, *, chance: vx.Fraction = 0.2, threshold: vx.Fraction = 0.5) -> None:
        super().__init__()
        self.chance, self.threshold = chance, threshold

    def forward(self, images: Tensor, draws: Tensor) -> Tensor:
        return (1 - images).where((draws[..., None, None] < self.chance) & (images >= self.threshold), images)
