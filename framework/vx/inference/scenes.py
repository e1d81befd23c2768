"""Scenes: images of one class that look so alike that they were probably shot in one sitting.

They are looser than groups. A head that is judged on scenes that it has learnt from is flattered, and
learns to go by the background.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from vx.arrays import Floats, Mask
from vx.data.linking import join
from vx.inference.spaces import Spaces

ALIKE = 0.7  # The mean cosine within a scene, over the parts of a pretrained backbone's pooled features.
MOST_OF_A_CLASS = 0.8
MAX_CLASS = 4000  # Clustering takes memory in the square of a class's size. A larger one keeps its groups.
BLOCK = 1024


def find_scenes(spaces: Spaces, features: Floats, indicators: Mask, groups: Sequence[str]) -> list[str]:
    """For each labelled image, a name that all of its scene and group share."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(spaces.names) == 1:  # The last layer alone shows the class, and not the sitting.
        return list(groups)
    first_row: dict[str, int] = {}
    pairs = [(first_row.setdefault(group, row), row) for row, group in enumerate(groups)]
    for members in indicators.T:
        rows = np.flatnonzero(members).tolist()
        if not 2 < len(rows) <= MAX_CLASS:
            continue
        unit = spaces.directions(features[rows])
        distances = (1 - unit @ unit.T).clip(0)[np.triu_indices(len(rows), 1)]
        clusters: defaultdict[int, list[int]] = defaultdict(list)
        for row, cluster in zip(
            rows, fcluster(linkage(distances, "average"), 1 - ALIKE, "distance"), strict=True
        ):
            clusters[cluster].append(row)
        pairs += [(own[0], row) for own in clusters.values() for row in own]
    scenes = np.array(join(len(groups), pairs))
    # If one scene is most of a class, that is just how the class looks, and its images keep their groups.
    too_large = set()
    for members in indicators.T:
        found, sizes = np.unique(scenes[members], return_counts=True)
        too_large.update(found[sizes > MOST_OF_A_CLASS * sizes.sum()].tolist())
    return [
        own if first in too_large else groups[first]
        for own, first in zip(groups, scenes.tolist(), strict=True)
    ]


def attach(spaces: Spaces, labeled: Floats, scenes: Sequence[str], pool: Floats) -> list[str | None]:
    """The scene of each unlabelled image, if it is in one of the labelled images' scenes."""
    if len(spaces.names) == 1 or not len(pool):
        return [None] * len(pool)
    bank = spaces.directions(labeled)
    found: list[str | None] = []
    for start in range(0, len(pool), BLOCK):
        cosines = spaces.directions(pool[start : start + BLOCK]) @ bank.T
        found += [
            scenes[row] if own[row] > ALIKE else None
            for own, row in zip(cosines, cosines.argmax(1), strict=True)
        ]
    return found
