from itertools import pairwise

from torch import nn

import vx

WIDTHS = (3, 64, 128, 256, 512)
HIDDEN = 1000


def food11_cnn(classes: int, image_size: int) -> vx.Model:
    """The four-block CNN of the Food-11 tutorial, for 32 px and up."""
    side = image_size // 32
    if not side:
        raise vx.UserError(f"food11_cnn needs an image_size of 32 or more, not {image_size}.")
    blocks = [
        # Pooling before ReLU gives the same result, on a quarter of the values.
        nn.Sequential(
            nn.Conv2d(a, b, 3, padding=1), nn.BatchNorm2d(b), nn.MaxPool2d(2), nn.ReLU(inplace=True)
        )
        for a, b in pairwise(WIDTHS)
    ]
    backbone = nn.Sequential(
        *blocks, nn.MaxPool2d(2), nn.Flatten(), nn.Linear(WIDTHS[-1] * side**2, HIDDEN), nn.ReLU()
    )
    return vx.Model(backbone, HIDDEN, classes, mean=(0, 0, 0), std=(1, 1, 1), layers=["0", "1", "2", "3"])
