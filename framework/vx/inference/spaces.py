"""Ways of comparing images. Each is a mix of the parts of a model's features."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

from vx.inference.pooling import LAST, PARTS

OBJECTS, SHAPES, DEFECTS, EVERYTHING = "last layer", "middle layers", "odd patches", "all layers"
SPACES = {
    OBJECTS: [LAST],
    "last layer and its centre": [LAST, "late centre"],
    SHAPES: ["middle centre", "deep centre", "late centre"],
    "early layers": ["early mean", "middle spread"],
    DEFECTS: ["deep odd"],
    EVERYTHING: [LAST, LAST, *PARTS],
}
SAMPLE = 4000  # Rows that are enough to measure a centre and a scale.


@dataclass(frozen=True)
class Spaces:
    """Each part is centred, and scaled to a mean squared length of 1, so that none drowns the others."""

    columns: dict[str, slice]  # Of each part.
    centre: Tensor
    scale: Tensor

    @classmethod
    def of(cls, features: Tensor, parts: Mapping[str, int]) -> Self:
        sample, columns = features[:: len(features) // SAMPLE + 1], columns_of(parts)
        scale = sample.var(0, correction=0)
        for part in columns.values():
            scale[part] = scale[part].sum().clamp_min(1e-12).rsqrt()
        return cls(columns, sample.mean(0), scale)

    @property
    def names(self) -> list[str]:
        return [name for name, parts in SPACES.items() if self.columns.keys() >= set(parts)]

    def standardise(self, features: Tensor) -> Tensor:
        return (features - self.centre).mul_(self.scale)

    def shares(self, space: str) -> dict[str, float]:
        """What each of its parts counts for in a space."""
        return {part: SPACES[space].count(part) / len(SPACES[space]) for part in SPACES[space]}

    def column_shares(self, space: str) -> Tensor:
        shares = torch.zeros(len(self.scale))
        for part, share in self.shares(space).items():
            shares[self.columns[part]] = share
        return shares

    def grams(self, standard: Tensor) -> dict[str, Tensor]:
        """For each space, the dot products [N, N] of standardised features."""
        of_part = {name: standard[:, part] @ standard[:, part].T for name, part in self.columns.items()}
        grams = {space: torch.zeros(len(standard), len(standard)) for space in self.names}
        for space, gram in grams.items():
            for part, share in self.shares(space).items():
                gram.add_(of_part[part], alpha=share)
        return grams

    def directions(self, features: Tensor) -> Tensor:
        """Unit vectors in the widest space."""
        return F.normalize(self.standardise(features).mul_(self.column_shares(self.names[-1]).sqrt()))


def columns_of(parts: Mapping[str, int]) -> dict[str, slice]:
    columns, start = {}, 0
    for name, width in parts.items():
        columns[name], start = slice(start, start + width), start + width
    return columns
