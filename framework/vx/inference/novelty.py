"""Telling whether an image is unlike all the training images, by its Mahalanobis distance from them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from vx.arrays import Array, Floats, library_of, like
from vx.inference.folds import FOLDS
from vx.inference.spaces import LAST, columns_of

PREFIX = "novelty."  # Of its tensors in a model file.
PARTS = (LAST, "late centre", "middle centre")
# The share of a model's own kind of image that it should answer for. A few freaks may lower it this far.
KEPT, LEAST_KEPT = 0.99, 0.985
MIN_GROUPS = 15  # Fewer say too little about what is usual.
FLOOR = 3e-4  # Every direction counts as having this share of the total variance more.
MAX_RANK = 384


@dataclass(frozen=True)
class Gaussian:
    """Of one part of the features, which begins at the column `start`."""

    start: int
    centre: Floats
    axes: Floats  # [channels, rank]: each the longer, the more the training images vary along it.

    @classmethod
    def fit(cls, features: Floats, columns: slice) -> Self:
        centre = features[:, columns].mean(0)
        deviations = (features[:, columns] - centre).astype(np.float64)
        # The smaller of the two products has the same eigenvalues.
        is_wide = len(deviations) < len(centre)
        values, vectors = np.linalg.eigh(deviations @ deviations.T if is_wide else deviations.T @ deviations)
        values = values.clip(0)
        axes = deviations.T @ vectors if is_wide else vectors * values**0.5
        axes = axes / (values + FLOOR * values.sum() + 1e-12) ** 0.5
        return cls(columns.start, centre, np.ascontiguousarray(axes[:, -MAX_RANK:], np.float32))

    def distance(self, features: Array) -> Array:
        """The squared Mahalanobis distance, times a constant."""
        deviations = features[:, self.start : self.start + len(self.centre)] - like(features, self.centre)
        along_axes = deviations @ like(features, self.axes)
        return ((deviations**2).sum(1) - (along_axes**2).sum(1)).clip(1e-12)


@dataclass(frozen=True)
class Novelty:
    gaussians: Sequence[Gaussian]
    limit: float = 1.0

    @classmethod
    def fit(cls, features: Floats, parts: Mapping[str, int]) -> Self:
        return cls(
            [Gaussian.fit(features, part) for name, part in columns_of(parts).items() if name in PARTS]
        )

    def __call__(self, features: Array) -> Array:
        """[N]: above 1, an image is unknown. This goes into the ONNX graph."""
        library = library_of(features)
        logs = library.stack([library.log(each.distance(features)) for each in self.gaussians])
        return library.exp(logs.mean(0)) / self.limit

    def tensors(self) -> dict[str, Array]:
        found: dict[str, Array] = {f"{PREFIX}limit": np.array(self.limit, np.float64)}
        for each in self.gaussians:
            found |= {f"{PREFIX}{each.start}.centre": each.centre, f"{PREFIX}{each.start}.axes": each.axes}
        return found

    @classmethod
    def read(cls, tensors: Mapping[str, Array]) -> Self | None:
        if f"{PREFIX}limit" not in tensors:
            return None
        names = (key.split(".") for key in tensors if key.startswith(PREFIX))
        starts = sorted(int(name[1]) for name in names if name[-1] == "axes")
        gaussians = [
            Gaussian(n, *(np.asarray(tensors[f"{PREFIX}{n}.{part}"]) for part in ("centre", "axes")))
            for n in starts
        ]
        return cls(gaussians, tensors[f"{PREFIX}limit"].item())


def fit_novelty(
    features: Floats, parts: Mapping[str, int], groups: Sequence[str], unseen: Floats
) -> tuple[Novelty, float] | None:
    """From the training images, with the share of them that it rejects when their group is left out.

    `unseen` are features of images that the backbone never learnt from. They can only widen the limit.
    """
    if (count := len(set(groups))) < MIN_GROUPS:
        return None
    held_out = held_out_distances(features, parts, groups)
    novelty, limit = Novelty.fit(features, parts), _limit(held_out, count)
    if len(unseen) > 2:
        limit = max(limit, _limit(novelty(unseen), len(unseen)))
    return replace(novelty, limit=limit), float((held_out > limit).mean())


def held_out_distances(features: Floats, parts: Mapping[str, int], groups: Sequence[str]) -> Floats:
    """Of each image from those of the other groups."""
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
    folds, distances = (
        np.array([numbers[group] % FOLDS for group in groups]),
        np.zeros(len(groups), np.float32),
    )
    for fold in range(FOLDS):
        distances[folds == fold] = Novelty.fit(features[folds != fold], parts)(features[folds == fold])
    return distances


def _limit(distances: Floats, groups: int) -> float:
    """A log-normal prediction limit, which allows for a small sample, or else a quantile of a long tail."""
    from scipy.special import stdtrit  # Student's t quantile.

    logs = np.log(distances)
    predicted = logs.mean() + float(stdtrit(groups - 1, KEPT)) * logs.std(ddof=1) * math.sqrt(1 + 1 / groups)
    return max(float(np.quantile(distances, LEAST_KEPT, method="higher")), math.exp(predicted))
