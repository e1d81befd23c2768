"""Ways of comparing images. Each is a mix of the parts of a model's features."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from vx.arrays import Floats, unit_rows

LAST = "last"  # The backbone's own features, which come first. pooling.py makes the other parts.
OBJECTS, SHAPES, DEFECTS, EVERYTHING = "last layer", "middle layers", "odd patches", "all layers"
SPACES = {
    OBJECTS: [LAST],
    "last layer and its centre": [LAST, "late centre"],
    SHAPES: ["middle centre", "deep centre", "late centre"],
    "early layers": ["early mean", "middle spread"],
    DEFECTS: ["deep odd"],
    EVERYTHING: [
        LAST,
        LAST,
        "late centre",
        "deep centre",
        "deep odd",
        "middle centre",
        "middle spread",
        "early mean",
    ],
}
SAMPLE = 4000  # Rows that are enough to measure a centre and a scale.


@dataclass(frozen=True)
class Spaces:
    """Each part is centred, and scaled to a mean squared length of 1, so that none drowns the others."""

    columns: dict[str, slice]  # Of each part.
    centre: Floats
    scale: Floats

    @classmethod
    def of(cls, features: Floats, parts: Mapping[str, int]) -> Self:
        sample, columns = features[:: len(features) // SAMPLE + 1], columns_of(parts)
        scale = sample.var(0)
        for part in columns.values():
            scale[part] = max(float(scale[part].sum()), 1e-12) ** -0.5
        return cls(columns, sample.mean(0), scale)

    @property
    def names(self) -> list[str]:
        return [name for name, parts in SPACES.items() if self.columns.keys() >= set(parts)]

    def standardise(self, features: Floats) -> Floats:
        standard = features - self.centre
        standard *= self.scale
        return standard

    def shares(self, space: str) -> dict[str, float]:
        """What each of its parts counts for in a space."""
        return {part: SPACES[space].count(part) / len(SPACES[space]) for part in SPACES[space]}

    def column_shares(self, space: str) -> Floats:
        shares = np.zeros_like(self.scale)
        for part, share in self.shares(space).items():
            shares[self.columns[part]] = share
        return shares

    def grams(self, standard: Floats) -> dict[str, Floats]:
        """For each space, the dot products [N, N] of standardised features."""
        of_part = {name: standard[:, part] @ standard[:, part].T for name, part in self.columns.items()}
        grams = {space: np.zeros((len(standard),) * 2, np.float32) for space in self.names}
        for space, gram in grams.items():
            for part, share in self.shares(space).items():
                gram += share * of_part[part]
        return grams

    def directions(self, features: Floats) -> Floats:
        """Unit vectors in the widest space."""
        return unit_rows(self.standardise(features) * np.sqrt(self.column_shares(self.names[-1])))


def columns_of(parts: Mapping[str, int]) -> dict[str, slice]:
    columns, start = {}, 0
    for name, width in parts.items():
        columns[name], start = slice(start, start + width), start + width
    return columns
