import numpy as np

import vx

CLASSES = ["disc", "ring", "cross"]


def shapes(*, count: vx.Count = 600) -> vx.Dataset:
    """Discs, rings and crosses of random colour, size and place.

    count: How many to draw.
    """
    random = np.random.default_rng(0)
    images = []
    for index in range(count):
        radius = random.uniform(7, 12)
        y, x = np.abs(np.mgrid[:32, :32] - random.uniform(12, 20, (2, 1, 1))) / radius
        distance = np.hypot(x, y)
        disc, ring = distance < 1, np.abs(distance - 0.85) < 0.15
        cross = disc & (np.minimum(x, y) < 0.2)
        mask = (disc, ring, cross)[index % 3]
        ink, paper = random.integers(130, 256, 3), random.integers(0, 110, 3)
        images.append(np.where(mask[..., None], ink, paper).astype(np.uint8))
    return vx.Dataset(CLASSES, vx.from_arrays(images, np.arange(count) % 3, CLASSES, "shapes"))
