import math
from typing import Annotated

import torch
from pydantic import Field
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

import vx

LABEL_WEIGHT = 3  # A true label counts as much as this many of the surest pseudo-labels.
STRAY = 0.2  # An image belongs to no class if less than this share of the usual amount of label reaches it.
SOFTNESS = 0.1  # An edge fades by a factor of e for each such drop in cosine.


class LabelPropagation(vx.HeadStrategy):
    """Spread the labels over a graph of similar images, then fit a head to them.

    Zhou et al., 2004, on embeddings as in Iscen et al., 2019: https://arxiv.org/abs/1904.04717

    Three things are vx's own: images that hardly any label reaches are left out, a pseudo-label counts by its
    lead over the next class, and classes are evened out by the square root of their size.

    neighbours: Edges from each image. Memory grows with this times the number of images.
    reach: The share of a label that goes on at each edge. By default, more the rarer labels are.
    decay: The head's L2 penalty, as in linear_probe.
    """

    uses_unlabeled = True

    def __init__(
        self,
        model: vx.Model,
        task: vx.Task,
        *,
        neighbours: vx.Count = 20,
        reach: Annotated[float, Field(gt=0, le=0.99)] | None = None,
        decay: vx.Positive = 0.1,
    ) -> None:
        super().__init__(model, task)
        task.require_unlabeled()
        self.neighbours, self.reach, self.decay = neighbours, reach, decay

    def fit(self, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        known, classes = labels >= 0, len(self.task.classes)
        scores = self.spread(features, labels)
        # Strays would bend the graph and the head, so the labels spread again without them.
        if not known.all():
            reached = scores.sum(1)
            kept = known | (reached > STRAY * reached[~known].quantile(0.75))
            scores[~kept], scores[kept] = 0, self.spread(features[kept], labels[kept])
        best = F.normalize(scores, p=1, eps=1e-30).topk(2)
        guesses = best.indices[:, 0].where(~known, labels)
        weights = (best.values[:, 0] - best.values[:, 1]).where(~known, LABEL_WEIGHT)
        used = weights > 0
        self.log_pseudo_labels(guesses.where(used, -1)[len(self.task.labeled) :])
        evened = weights * guesses.bincount(weights).clamp_min(1).rsqrt()[guesses]
        evened *= weights.sum() / evened.sum()
        return vx.fit_linear(features[used], guesses[used], classes, self.decay, evened[used])

    def spread(self, features: Tensor, labels: Tensor) -> Tensor:
        """How much of each class's labels [N, classes] reaches each image: (I - reach * S)^-1 Y."""
        graph = build_graph(features, self.neighbours)
        seeds = F.one_hot(labels + 1, len(self.task.classes) + 1)[:, 1:].float()
        # A common class should get more of the images, but not flood the rest.
        seeds /= seeds.sum(0).clamp_min(1).sqrt()
        reach = self.reach or (1 - 2.5 * (labels >= 0).float().mean()).clamp(0.5, 0.95).item()
        scores = start = seeds.numpy()
        for _ in range(math.ceil(math.log(1e-3, reach))):
            scores = reach * (graph @ scores) + start
        return torch.from_numpy(scores)


def build_graph(features: Tensor, neighbours: int) -> sparse.csr_array:
    """S = D^-1/2 W D^-1/2, where an edge of W fades as its cosine falls below the image's best."""
    unit = F.normalize(features - features.mean(0))
    similarity, found = vx.nearest(unit, unit, neighbours + 1)
    own = torch.arange(len(unit))[:, None].expand_as(found)
    weights = (((similarity - similarity[:, 1:2]) / SOFTNESS).exp() * (found != own)).flatten().numpy()
    edges = sparse.csr_array((weights, (own.flatten().numpy(), found.flatten().numpy())), (len(unit),) * 2)
    edges += edges.T
    scale = sparse.diags_array(edges.sum(1).clip(1e-12) ** -0.5)
    return sparse.csr_array(scale @ edges @ scale)
