"""Choosing the images that are most worth a label.

Each pick is the image whose label would most reduce a Gaussian process's variance over the others (Cohn,
1996). So the picks are typical of places that no label has reached, and a small cluster gets its turn.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from vx.inference.spaces import DEFECTS, OBJECTS, SHAPES

FIRST_SHARES = {OBJECTS: 0.5, SHAPES: 0.25, DEFECTS: 0.25}  # Before labels say what the classes differ in.
TRUST = 0.7  # How far the head's own shares then replace those.
LENGTH = 0.5  # Two images' correlation falls by a factor of e for each such drop in cosine.
NOISE = 0.15
RARITY = 0.5  # An image counts the share of its likely class to minus this power.


def similarity(smoothed: Mapping[str, Tensor], learnt: Mapping[str, float]) -> Tensor:
    """The kernel [N, N] of images' unit vectors in each space, given the head's shares of those, if any."""
    trust = TRUST if learnt else 0
    shares = {s: (1 - trust) * FIRST_SHARES.get(s, 0) + trust * learnt.get(s, 0) for s in smoothed}
    points = torch.cat([smoothed[space] * share**0.5 for space, share in shares.items() if share], 1)
    return (points @ points.T).div_(sum(shares.values())).sub_(1).div_(LENGTH).exp_()


def importance(probabilities: Tensor, uncertainty: Tensor) -> Tensor:
    """Images count more if the head is unsure of them, or takes them for a rare class."""
    return (uncertainty + 0.02) * (probabilities @ probabilities.mean(0).clamp_min(1e-6) ** -RARITY)


def choose(kernel: Tensor, weights: Tensor, taken: Tensor, allowed: Tensor, count: int) -> list[int]:
    """`count` positions among the `allowed`. Both that and `taken`, those chosen before, are masks [N]."""
    root = torch.linalg.cholesky(kernel[taken][:, taken] + NOISE * torch.eye(int(taken.sum())))
    explained = torch.linalg.solve_triangular(root, kernel[taken], upper=False)
    before = kernel - explained.T @ explained
    gains, variances = weights @ before.square(), before.diag()
    # The covariance is now `before - steps.T @ steps`. Left in that form, a pick costs one product.
    steps, allowed = torch.zeros(count, len(kernel)), allowed.clone()
    chosen: list[int] = []
    for number in range(count):
        pick = int((gains / (variances + NOISE)).where(allowed, -torch.inf).argmax())
        earlier = steps[:number]
        step = (before[pick] - earlier[:, pick] @ earlier) / (variances[pick] + NOISE).sqrt()
        weighted = weights * step
        overlap = before @ weighted - (earlier @ weighted) @ earlier
        gains += step.square() * (weighted @ step) - 2 * step * overlap
        variances -= step.square()
        steps[number], allowed[pick] = step, False
        chosen.append(pick)
    return chosen
