"""Seconds for the default head to learn from one more label: python benchmarks/refit.py

The features are random, with the default model's parts. Their values hardly change the time.
"""

import time

import torch
from torch.nn import functional as F

from measuring import print_row
from vx.inference.blend import Blend
from vx.inference.pooling import LAST, PARTS

WIDTHS = dict.fromkeys([LAST, *PARTS], 384)


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


print_row("Images", "Labels", "Classes", "First fit", "Refit")
for images, labels, classes in (
    (800, 50, 7),
    (3000, 50, 7),
    (3000, 400, 80),
    (800, 800, 7),
    (10_000, 10_000, 7),
):
    truth = torch.arange(images) % classes
    blend = Blend(torch.randn(images, 2688) + 0.3 * torch.randn(classes, 2688)[truth], WIDTHS)
    given = torch.arange(labels), F.one_hot(truth[:labels]).bool(), list(map(str, range(labels)))
    times = [seconds(lambda blend=blend, given=given: blend.fit(*given)) for _ in range(4)]
    print_row(images, labels, classes, f"{times[0]:.2f}", f"{min(times[1:]):.2f}")
