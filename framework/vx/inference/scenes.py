"""Scenes: images of one class that look so alike that they were probably shot in one sitting.

They are looser than groups. A head that is judged on scenes that it has learnt from is flattered, and
learns to go by the background.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from vx.data.copies import join
from vx.data.neighbours import nearest
from vx.inference.spaces import Spaces

ALIKE = 0.7  # The mean cosine within a scene, over the parts of a pretrained backbone's pooled features.
MOST_OF_A_CLASS = 0.8
MAX_CLASS = 4000  # Clustering takes memory in the square of a class's size. A larger one keeps its groups.


def find_scenes(spaces: Spaces, features: Tensor, indicators: Tensor, groups: Sequence[str]) -> list[str]:
    """For each labelled image, a name that all of its scene and group share."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(spaces.names) == 1:  # The last layer alone shows the class, and not the sitting.
        return list(groups)
    first_row: dict[str, int] = {}
    pairs = [(first_row.setdefault(group, row), row) for row, group in enumerate(groups)]
    for members in indicators.T:
        rows = members.nonzero()[:, 0].tolist()
        if not 2 < len(rows) <= MAX_CLASS:
            continue
        unit = spaces.directions(features[rows])
        distances = (1 - unit @ unit.T).clamp_min(0).numpy()[np.triu_indices(len(rows), 1)]
        clusters: defaultdict[int, list[int]] = defaultdict(list)
        for row, cluster in zip(
            rows, fcluster(linkage(distances, "average"), 1 - ALIKE, "distance"), strict=True
        ):
            clusters[cluster].append(row)
        pairs += [(own[0], row) for own in clusters.values() for row in own]
    scenes = torch.tensor(join(len(groups), pairs))
    # If one scene is most of a class, that is just how the class looks, and its images keep their groups.
    too_large = set()
    for members in indicators.T:
        found, sizes = scenes[members].unique(return_counts=True)
        too_large.update(found[sizes > MOST_OF_A_CLASS * sizes.sum()].tolist())
    return [
        own if first in too_large else groups[first]
        for own, first in zip(groups, scenes.tolist(), strict=True)
    ]


def attach(spaces: Spaces, labeled: Tensor, scenes: Sequence[str], pool: Tensor) -> list[str | None]:
    """The scene of each unlabelled image, if it is in one of the labelled images' scenes."""
    if len(spaces.names) == 1 or not len(pool):
        return [None] * len(pool)
    bank = spaces.directions(labeled)
    found = [nearest(spaces.directions(block), bank, 1) for block in pool.split(4096)]
    cosines, rows = (torch.cat(each)[:, 0].tolist() for each in zip(*found, strict=True))
    return [scenes[row] if cosine > ALIKE else None for cosine, row in zip(cosines, rows, strict=True)]
