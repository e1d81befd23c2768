"""A linear head that chooses its own features, as a blend of ridge regressions.

There is one for each space and penalty, and one more for each space that goes through the unlabelled images.
Ridge regression gives its leave-one-group-out answers in closed form, and the blend is the mix that best
predicts the labels from those: stacking (Wolpert, 1992). A blend of linear heads is one linear head.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from vx.inference.scenes import find_scenes
from vx.inference.smoothing import smooth
from vx.inference.spaces import Spaces
from vx.targets.linear import ABSENT

PENALTIES = (0.03, 0.3)
SMOOTH_PENALTY, POOL_PENALTY = 0.15, 0.2  # For spreading the labels, and for the head that learns the result.
INTERCEPT = 1.0  # Added to each dot product, it stands for a bias.
RARITY = 0.35  # A label counts its class's size to minus this power: between accuracy and balanced accuracy.
EVENNESS = 1.0  # How hard the blend is pulled toward equal shares. It matters only with few labels.
SHARPNESS = 8.0  # Turns regression outputs into logits that are roughly calibrated.
MAX_GRAPH = 3000  # The unlabelled images are used only up to this many images in all.
MAX_JUDGED = 2000  # With more labels, this many choose the blend, and all of them fit it.


@dataclass(frozen=True)
class Member:
    space: str
    penalty: float
    uses_unlabeled: bool = False


@dataclass(frozen=True)
class BlendedHead:
    weight: Tensor  # [classes, width]
    bias: Tensor
    shares: dict[Member, float]

    @property
    def by_space(self) -> dict[str, float]:
        """Largest first."""
        totals: defaultdict[str, float] = defaultdict(float)
        for member, share in self.shares.items():
            totals[member.space] += share
        return dict(sorted(totals.items(), key=lambda item: -item[1]))

    @property
    def unlabeled_share(self) -> float:
        return sum(share for member, share in self.shares.items() if member.uses_unlabeled)


class Blend:
    """Some images' features [N, width], whose `parts` are a model's. What needs no labels is done once."""

    def __init__(self, features: Tensor, parts: Mapping[str, int]) -> None:
        self.features, self.spaces = features, Spaces.of(features, parts)
        self._factors: dict[str, Tensor] = {}

    @cached_property
    def smoothed(self) -> dict[str, Tensor]:
        """Each image as a unit vector in each space, averaged with its neighbours there."""
        return {space: smooth(gram) for space, gram in self._grams.items()}

    def fit(self, rows: Tensor, indicators: Tensor, groups: Sequence[str]) -> BlendedHead:
        """The labelled images' positions [n], their classes [n, classes] and their groups."""
        counts = indicators.sum(0)
        targets = indicators * counts.clamp_min(1).float() ** -RARITY
        targets /= targets.sum(1).mean().clamp_min(1e-12)
        if len(rows) > MAX_JUDGED or len(self.features) > MAX_GRAPH:
            weight, bias, shares = self._fit_many(rows, indicators, targets, groups)
        else:
            weight, bias, shares = self._fit_few(rows, indicators, targets, groups)
        weight = SHARPNESS * weight.T * self.spaces.scale
        bias = SHARPNESS * bias - weight @ self.spaces.centre
        return BlendedHead(weight, bias.masked_fill(counts == 0, ABSENT), shares)

    def _fit_few(
        self, rows: Tensor, indicators: Tensor, targets: Tensor, groups: Sequence[str]
    ) -> tuple[Tensor, Tensor, dict[Member, float]]:
        """In the dual form, where a head is a weighted sum of images."""
        blocks = _blocks(find_scenes(self.spaces, self.features[rows], indicators, groups))
        duals, held_out = {}, {}
        for space in self.spaces.names:
            kernel = self._grams[space][rows[:, None], rows]
            kernels = {Member(space, penalty): kernel for penalty in PENALTIES}
            if len(rows) < len(self.features):
                points = self.smoothed[space][rows]
                kernels[Member(space, SMOOTH_PENALTY, True)] = points @ points.T
            for member, own in kernels.items():
                duals[member], held_out[member] = ridge(own, targets, member.penalty, blocks)
        shares = _stack(held_out, targets)
        weight, bias = torch.zeros(self.features.shape[1], targets.shape[1]), torch.zeros(targets.shape[1])
        labeled = self._standard[rows]
        for member, share in shares.items():
            images, dual = labeled, duals[member]
            if member.uses_unlabeled:
                images, dual = self._standard, self._through_pool(member.space, rows, targets, dual)
            weight += share * self.spaces.column_shares(member.space)[:, None] * (dual.T @ images).T
            bias += share * INTERCEPT * dual.sum(0)
        return weight, bias, shares

    def _through_pool(self, space: str, rows: Tensor, targets: Tensor, dual: Tensor) -> Tensor:
        """A head that needs no neighbours learns the smoothed answers for all the images.

        They stay soft, so an image that is far from every label teaches nothing.
        """
        points = self.smoothed[space]
        answers = points @ (points[rows].T @ dual) + INTERCEPT * dual.sum(0)
        answers[rows] = targets
        if space not in self._factors:
            self._factors[space] = _factor(self._grams[space], POOL_PENALTY)
        # Unlike cholesky_solve, these don't copy the factor, which would take most of a refit's time.
        halfway = torch.linalg.solve_triangular(self._factors[space], answers, upper=False)
        solved: Tensor = torch.linalg.solve_triangular(self._factors[space].T, halfway, upper=True)
        return solved

    def _fit_many(
        self, rows: Tensor, indicators: Tensor, targets: Tensor, groups: Sequence[str]
    ) -> tuple[Tensor, Tensor, dict[Member, float]]:
        """In the primal form, whose cost grows linearly with the labels."""
        judged = _some_of_each(indicators, MAX_JUDGED)
        sample = Blend(self.features[rows[judged]], self._parts)
        own_groups = [groups[row] for row in judged.tolist()]
        _, _, shares = sample._fit_few(
            torch.arange(len(judged)), indicators[judged], targets[judged], own_groups
        )
        width = self.features.shape[1] + 1
        products, moments = torch.zeros(width, width).double(), torch.zeros(width, targets.shape[1]).double()
        for block, wanted in zip(rows.split(2048), targets.split(2048), strict=True):
            standard = F.pad(self.spaces.standardise(self.features[block]), (0, 1), value=1)
            products += standard.T @ standard
            moments += standard.T @ wanted
        head = torch.zeros_like(moments)
        for member, share in shares.items():
            variances = F.pad(self.spaces.column_shares(member.space), (0, 1), value=INTERCEPT)
            used = variances.nonzero()[:, 0]
            normal = products[used[:, None], used] + (member.penalty / variances[used]).diag()
            head[used] += share * torch.linalg.solve(normal, moments[used])
        return head[:-1].float(), head[-1].float(), shares

    @property
    def _parts(self) -> dict[str, int]:
        return {name: part.stop - part.start for name, part in self.spaces.columns.items()}

    @cached_property
    def _standard(self) -> Tensor:
        return self.spaces.standardise(self.features)

    @cached_property
    def _grams(self) -> dict[str, Tensor]:
        return self.spaces.grams(self._standard)


def fit_blend(
    features: Tensor, parts: Mapping[str, int], indicators: Tensor, groups: Sequence[str]
) -> BlendedHead:
    """The first n rows of `features` have these classes [n, classes] and groups. The rest are unlabelled."""
    count = len(indicators)
    room = MAX_GRAPH - count if count <= MAX_JUDGED else 0
    if len(features) > count + room:
        features = torch.cat([features[:count], features[count + shuffled(len(features) - count)[:room]]])
    return Blend(features, parts).fit(torch.arange(count), indicators, groups)


def shuffled(count: int, seed: int = 0) -> Tensor:
    return torch.randperm(count, generator=torch.Generator().manual_seed(seed))


def ridge(kernel: Tensor, targets: Tensor, penalty: float, blocks: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Each image's dual weights, and the answers for it when its whole group is left out of the fit."""
    inverse = torch.cholesky_inverse(_factor(kernel, penalty))
    dual, held_out = inverse @ targets, targets.clone()
    for block in blocks:
        held_out[block] -= torch.linalg.solve(inverse[block[:, :, None], block[:, None]], dual[block])
    return dual, held_out


def _factor(kernel: Tensor, penalty: float) -> Tensor:
    padded = kernel + INTERCEPT
    padded.diagonal().add_(penalty)
    factor: Tensor = torch.linalg.cholesky(padded)
    return factor


def _blocks(groups: Sequence[str]) -> list[Tensor]:
    """The groups' rows, as one [groups, size] for each size, so that they are solved together."""
    members: defaultdict[str, list[int]] = defaultdict(list)
    for row, group in enumerate(groups):
        members[group].append(row)
    sizes = {len(rows) for rows in members.values()}
    return [torch.tensor([rows for rows in members.values() if len(rows) == size]) for size in sizes]


def _stack(held_out: Mapping[Member, Tensor], targets: Tensor) -> dict[Member, float]:
    """Non-negative least squares. Members with no share are dropped."""
    from scipy.optimize import nnls

    answers = torch.stack(
        [(each - each.mean(1, keepdim=True)).flatten() for each in held_out.values()]
    ).double()
    products = answers @ answers.T + EVENNESS * torch.eye(len(answers))
    moments = answers @ targets.flatten().double() + EVENNESS / len(answers)
    root = torch.linalg.cholesky(products)
    shares = nnls(root.T.numpy(), torch.linalg.solve(root, moments).numpy())[0]
    if not shares.any():  # Nothing predicts the labels, as when each class has just one.
        shares += 1
    return {member: float(s / shares.sum()) for member, s in zip(held_out, shares, strict=True) if s > 0}


def _some_of_each(indicators: Tensor, count: int) -> Tensor:
    """A random sample of rows, in which the first few of each class come first."""
    order = shuffled(len(indicators))
    is_early = (indicators[order] & (indicators[order].cumsum(0, dtype=torch.int32) <= 3)).any(1)
    return torch.cat([order[is_early], order[~is_early]])[:count]
