"""Seconds for the default head to learn from one more label: python benchmarks/refit.py

The features are random, with the default model's parts. Their values hardly change the time.
"""

import time

import numpy as np

from measuring import print_row
from vx.inference.blend import Blend
from vx.inference.spaces import EVERYTHING, SPACES

WIDTHS = dict.fromkeys(SPACES[EVERYTHING], 384)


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
    truth = np.arange(images) % classes
    noise = np.random.default_rng(0).standard_normal((images + classes, 2688), np.float32)
    blend = Blend(noise[:images] + 0.3 * noise[images:][truth], WIDTHS)
    given = np.arange(labels), np.eye(classes, dtype=bool)[truth[:labels]], list(map(str, range(labels)))
    times = [seconds(lambda blend=blend, given=given: blend.fit(*given)) for _ in range(4)]
    print_row(images, labels, classes, f"{times[0]:.2f}", f"{min(times[1:]):.2f}")
