"""SimCLR's augmentation of one batch, in vx and in kornia: pip install kornia, then run this file."""

import timeit

import kornia.augmentation as K
import numpy as np
import torch

import vx
from vx.data.augment import DRAWS, augment


def measure(count, source, size):
    images = torch.rand(count, 3, source, source).contiguous(memory_format=torch.channels_last)
    settings = vx.strategies.load("simclr").augment
    theirs = torch.nn.Sequential(
        K.RandomResizedCrop((size, size), cropping_mode="resample"),
        K.RandomHorizontalFlip(),
        K.ColorJitter(*settings.jitter, p=settings.jitter_chance),
        K.RandomGrayscale(p=settings.grayscale),
    )
    calls = {
        "vx": lambda: augment(images, np.ones(count), size, settings, np.random.random((count, DRAWS))),
        "kornia": lambda: theirs(images),
    }
    for name, call in calls.items():
        best = min(timeit.repeat(call, number=3, repeat=7)) / 3
        print(f"{count} images at {size} px, {name}: {1000 * best:.1f} ms")


if __name__ == "__main__":
    measure(128, 64, 32)
    measure(16, 224, 224)
