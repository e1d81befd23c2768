from torch import Tensor, nn

import vx


def small_net(classes: int, image_size: int, *, width: vx.Count = 32) -> vx.Model:
    """A fast residual net of eight convolutions, for 8 to 64 px.

    width: Channels of the first convolution. The last has eight times as many.
    """
    if image_size < 8:
        raise vx.UserError(f"small_net needs an image_size of 8 or more, not {image_size}.")
    backbone = nn.Sequential(
        convolution(3, width),
        convolution(width, 2 * width, pool=True),
        Residual(2 * width),
        convolution(2 * width, 4 * width, pool=True),
        convolution(4 * width, 8 * width, pool=True),
        Residual(8 * width),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
    )
    return vx.Model(backbone, 8 * width, classes, layers=["2", "3", "5"])


def convolution(inputs: int, outputs: int, pool: bool = False) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.MaxPool2d(2) if pool else nn.Identity(),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(convolution(channels, channels), convolution(channels, channels))

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.branch(features)
        return features + change
