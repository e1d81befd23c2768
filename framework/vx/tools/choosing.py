"""Choosing the images that are most worth a label, from their embeddings."""

import warnings

import torch
from torch import Tensor
from torch.nn import functional as F

from vx.data.neighbours import nearest
from vx.training.heads import fit_linear

MAX_CANDIDATES = 20_000  # A random sample this large represents any folder, and bounds the time.
SMOOTHING = 10


def choose(candidates: Tensor, taken: Tensor, labels: Tensor, count: int, seed: int) -> list[int]:
    """Positions in `candidates` [N, width]. `taken` were chosen before, with `labels` (-1 for none yet).

    Images are clustered, and each cluster gives the one nearest to its centre. Once two classes have
    labels, images weigh more the less sure a head is about them.
    """
    from sklearn.cluster import KMeans

    sample = torch.randperm(len(candidates), generator=torch.Generator().manual_seed(seed))[:MAX_CANDIDATES]
    if count >= len(sample):
        return sample.tolist()
    centre = candidates.mean(0)
    points, taken = F.normalize(candidates[sample] - centre), F.normalize(taken - centre)
    # Averaging each image with its neighbours makes typical images stand out from odd ones.
    smooth = F.normalize(
        F.embedding_bag(nearest(points, points, min(SMOOTHING, len(points) // count))[1], points)
    )
    weights = torch.ones(len(points))
    if len(taken):
        weights = (1 - nearest(points, taken, 1)[0][:, 0]).clamp_min(1e-6)
    if len(labels[labels >= 0].unique()) > 1:
        head = fit_linear(taken[labels >= 0], labels[labels >= 0], int(labels.max()) + 1, decay=0.01)
        best = F.linear(smooth, *head).softmax(1).topk(2).values
        weights *= (1 - best[:, 0] + best[:, 1]).square() + 1e-6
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
