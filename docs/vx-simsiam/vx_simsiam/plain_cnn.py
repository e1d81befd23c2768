from itertools import pairwise

from torch import nn

import vx


def plain_cnn(classes: int, *, width: vx.Count = 16) -> vx.Model:
    """Three strided convolutions.

    width: Channels of the first one; each later one doubles them.
    """
    blocks = [
        nn.Sequential(nn.Conv2d(a, b, 3, stride=2, padding=1), nn.BatchNorm2d(b), nn.ReLU())
        for a, b in pairwise((3, width, 2 * width, 4 * width))
    ]
    return vx.Model(nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten()), 4 * width, classes)
