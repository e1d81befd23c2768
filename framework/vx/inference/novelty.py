"""Telling whether an image is unlike all the training images, by its Mahalanobis distance from them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from vx.inference.folds import FOLDS
from vx.inference.pooling import LAST
from vx.inference.spaces import columns_of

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
    centre: Tensor
    axes: Tensor  # [channels, rank]: each the longer, the more the training images vary along it.

    @classmethod
    def fit(cls, features: Tensor, columns: slice) -> Self:
        centre = features[:, columns].mean(0)
        deviations = (features[:, columns] - centre).double()
        # The smaller of the two products has the same eigenvalues.
        is_wide = len(deviations) < len(centre)
        values, vectors = torch.linalg.eigh(
            deviations @ deviations.T if is_wide else deviations.T @ deviations
        )
        values = values.clamp_min(0)
        axes = deviations.T @ vectors if is_wide else vectors * values.sqrt()
        axes = axes / (values + FLOOR * values.sum() + 1e-12).sqrt()
        return cls(columns.start, centre, axes[:, -MAX_RANK:].float().contiguous())

    def distance(self, features: Tensor) -> Tensor:
        """The squared Mahalanobis distance, times a constant."""
        deviations = features[:, self.start : self.start + len(self.centre)] - self.centre
        return (deviations.square().sum(1) - (deviations @ self.axes).square().sum(1)).clamp_min(1e-12)


@dataclass(frozen=True)
class Novelty:
    gaussians: Sequence[Gaussian]
    limit: float = 1.0

    @classmethod
    def fit(cls, features: Tensor, parts: Mapping[str, int]) -> Self:
        return cls(
            [Gaussian.fit(features, part) for name, part in columns_of(parts).items() if name in PARTS]
        )

    def __call__(self, features: Tensor) -> Tensor:
        """[N]: above 1, an image is unknown. This goes into the ONNX graph."""
        return (
            torch.stack([each.distance(features).log() for each in self.gaussians]).mean(0).exp() / self.limit
        )

    def tensors(self) -> dict[str, Tensor]:
        found = {f"{PREFIX}limit": torch.tensor(self.limit, dtype=torch.float64)}
        for each in self.gaussians:
            found |= {f"{PREFIX}{each.start}.centre": each.centre, f"{PREFIX}{each.start}.axes": each.axes}
        return found

    @classmethod
    def read(cls, tensors: Mapping[str, Tensor]) -> Self | None:
        if f"{PREFIX}limit" not in tensors:
            return None
        names = (key.split(".") for key in tensors if key.startswith(PREFIX))
        starts = sorted(int(name[1]) for name in names if name[-1] == "axes")
        gaussians = [
            Gaussian(n, tensors[f"{PREFIX}{n}.centre"], tensors[f"{PREFIX}{n}.axes"]) for n in starts
        ]
        return cls(gaussians, tensors[f"{PREFIX}limit"].item())


def fit_novelty(
    features: Tensor, parts: Mapping[str, int], groups: Sequence[str], unseen: Tensor
) -> tuple[Novelty, float] | None:
    """From the training images, with the share of them that it rejects when their group is left out.

    `unseen` are features of images that the backbone never learnt from. They can only widen the limit.
    """
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
    if len(numbers) < MIN_GROUPS:
        return None
    folds, held_out = torch.tensor([numbers[group] % FOLDS for group in groups]), torch.zeros(len(groups))
    for fold in range(FOLDS):
        held_out[folds == fold] = Novelty.fit(features[folds != fold], parts)(features[folds == fold])
    novelty, limit = Novelty.fit(features, parts), _limit(held_out, len(numbers))
    if len(unseen) > 2:
        limit = max(limit, _limit(novelty(unseen), len(unseen)))
    return replace(novelty, limit=limit), (held_out > limit).float().mean().item()


def _limit(distances: Tensor, groups: int) -> float:
    """A log-normal prediction limit, which allows for a small sample, or else a quantile of a long tail."""
    from scipy.stats import t

    logs = distances.log()
    predicted = logs.mean() + float(t.ppf(KEPT, groups - 1)) * logs.std() * math.sqrt(1 + 1 / groups)
    return max(distances.quantile(LEAST_KEPT, interpolation="higher").item(), predicted.exp().item())
