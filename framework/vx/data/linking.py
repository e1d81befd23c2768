"""Matches between images, and the sets that they link. The search for them is in copies.py."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

VERSION = 1  # Part of the key of cached matches. Raise it when a change to the search changes them.
# Mismatches, from 0 for the same picture to 1 for unrelated ones.
NOISE = 0.007
COPY = 0.04


@dataclass(frozen=True)
class Match:
    first: int
    second: int
    mismatch: float

    @property
    def is_copy(self) -> bool:
        """Whether it is one picture, and not just one thing."""
        return self.mismatch < COPY


def join(count: int, pairs: Iterable[tuple[int, int]]) -> list[int]:
    """For each number below `count`, the smallest one that the pairs link it to."""
    from scipy.sparse import coo_array, csgraph

    first, second = np.array(list(pairs), np.intp).reshape(-1, 2).T
    _, components = csgraph.connected_components(coo_array((first >= 0, (first, second)), (count, count)))
    smallest: dict[int, int] = {}
    return [smallest.setdefault(component, row) for row, component in enumerate(components.tolist())]
