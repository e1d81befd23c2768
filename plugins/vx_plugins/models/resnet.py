from pathlib import Path
from typing import Literal

from torch import nn
from torchvision import models

import vx


def resnet(
    classes: int,
    *,
    depth: Literal[18, 34, 50, 101, 152] = 18,
    stem: Literal["standard", "small"] = "standard",
    pretrained: bool | Path = False,
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406),
    std: tuple[vx.Positive, vx.Positive, vx.Positive] = (0.229, 0.224, 0.225),
) -> vx.Model:
    """torchvision's ResNet (He et al., 2016), with random or pretrained weights.

    depth: The number of layers.
    stem: `small` is a 3x3 first convolution with stride 1 and no max-pool, for images of about 32 px.
    pretrained: `true` for torchvision's ImageNet weights from the Hugging Face hub, or a file of weights.
    mean: What is subtracted from red, green and blue.
    std: What they are then divided by.
    """
    if pretrained is True and stem == "small":
        raise vx.UserError("The ImageNet weights don't fit the small stem. Set model.stem to 'standard'.")
    network = getattr(models, f"resnet{depth}")()
    width, network.fc = network.fc.in_features, nn.Identity()
    if stem == "small":
        network.conv1, network.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()

    def load() -> None:
        origin = pretrained if isinstance(pretrained, Path) else f"resnet{depth}.tv_in1k"
        weights = vx.read_weights(origin) if isinstance(origin, Path) else vx.hub_weights(origin)
        vx.load_weights(network, {k: v for k, v in weights.items() if not k.startswith("fc.")}, origin)

    layers = ["layer1", "layer2", "layer3", "layer4"]
    return vx.Model(
        network,
        width,
        classes,
        mean=mean,
        std=std,
        load_pretrained=load if pretrained else None,
        layers=layers,
    )
