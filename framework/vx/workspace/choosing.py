"""Choosing the images that are most worth a label, from their embeddings."""

import warnings

import torch
from torch import Tensor
from torch.nn import functional as F

from vx.data.neighbours import nearest
from vx.inference.decision import Decision

MAX_CANDIDATES = 20_000  # A random sample this large represents any folder, and bounds the time.
SMOOTHING = 10


def choose(candidates: Tensor, taken: Tensor, decision: Decision | None, count: int, seed: int) -> list[int]:
    """Positions in `candidates`. They and those `taken` before are unit vectors [N, width].

    Images are clustered, and each cluster gives the one nearest to its centre. They weigh more the farther
    they are from the taken ones, and the less sure the `decision` is about them.
    """
    from sklearn.cluster import KMeans

    sample = torch.randperm(len(candidates), generator=torch.Generator().manual_seed(seed))[:MAX_CANDIDATES]
    if count >= len(sample):
        return sample.tolist()
    points = candidates[sample]
    # Averaging each image with its neighbours makes typical images stand out from odd ones.
    smooth = F.normalize(
        F.embedding_bag(nearest(points, points, min(SMOOTHING, len(points) // count))[1], points)
    )
    weights = torch.ones(len(points))
    if len(taken):
        weights = (1 - nearest(points, taken, 1)[0][:, 0]).clamp_min(1e-6)
    if decision:
        weights *= decision.target.uncertainty(decision.answer(smooth).probabilities).square() + 1e-6
    with warnings.catch_warnings(action="ignore"):  # About identical images, which are handled below.
        clusters = KMeans(count, n_init=3 if count <= 200 else 1, random_state=seed).fit(
            smooth, None, weights
        )
    chosen: list[int] = []
    for middle in torch.from_numpy(clusters.cluster_centers_).float():
        closeness = points @ middle
        closeness[chosen] = -torch.inf
        chosen.append(int(closeness.argmax()))
    return [int(sample[position]) for position in chosen]
