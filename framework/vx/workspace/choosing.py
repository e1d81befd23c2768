"""Choosing the images that are most worth a label.

Each pick is the image whose label would most reduce a Gaussian process's variance over the others (Cohn,
1996). So the picks are typical of places that no label has reached, and a small cluster gets its turn.
"""

from collections.abc import Mapping

import numpy as np
from scipy import linalg

from vx.arrays import Floats, Mask
from vx.inference.spaces import DEFECTS, OBJECTS, SHAPES

FIRST_SHARES = {OBJECTS: 0.5, SHAPES: 0.25, DEFECTS: 0.25}  # Before labels say what the classes differ in.
TRUST = 0.7  # How far the head's own shares then replace those.
LENGTH = 0.5  # Two images' correlation falls by a factor of e for each such drop in cosine.
NOISE = 0.15
RARITY = 0.5  # An image counts the share of its likely class to minus this power.


def similarity(smoothed: Mapping[str, Floats], learnt: Mapping[str, float]) -> Floats:
    """The kernel [N, N] of images' unit vectors in each space, given the head's shares of those, if any."""
    trust = TRUST if learnt else 0
    shares = {s: (1 - trust) * FIRST_SHARES.get(s, 0) + trust * learnt.get(s, 0) for s in smoothed}
    points = np.concatenate([smoothed[space] * share**0.5 for space, share in shares.items() if share], 1)
    kernel: Floats = np.exp((points @ points.T / sum(shares.values()) - 1) / LENGTH)
    return kernel


def importance(probabilities: Floats, uncertainty: Floats) -> Floats:
    """Images count more if the head is unsure of them, or takes them for a rare class."""
    rarity: Floats = probabilities @ probabilities.mean(0).clip(1e-6) ** -RARITY
    return (uncertainty + 0.02) * rarity


def choose(kernel: Floats, weights: Floats, taken: Mask, allowed: Mask, count: int) -> list[int]:
    """`count` positions among the `allowed`. Both that and `taken`, those chosen before, are masks [N]."""
    root = np.linalg.cholesky(kernel[taken][:, taken] + NOISE * np.eye(taken.sum(), dtype=np.float32))
    explained = linalg.solve_triangular(root, kernel[taken], lower=True)
    before = kernel - explained.T @ explained
    gains, variances = weights @ before**2, before.diagonal().copy()
    # The covariance is now `before - steps.T @ steps`. Left in that form, a pick costs one product.
    steps, allowed = np.zeros((count, len(kernel)), np.float32), allowed.copy()
    chosen: list[int] = []
    for number in range(count):
        pick = int(np.where(allowed, gains / (variances + NOISE), -np.inf).argmax())
        earlier = steps[:number]
        step = (before[pick] - earlier[:, pick] @ earlier) / (variances[pick] + NOISE) ** 0.5
        weighted = weights * step
        overlap = before @ weighted - (earlier @ weighted) @ earlier
        gains += step**2 * (weighted @ step) - 2 * step * overlap
        variances -= step**2
        steps[number], allowed[pick] = step, False
        chosen.append(pick)
    return chosen
