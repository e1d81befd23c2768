"""A linear head that chooses its own features, as a blend of ridge regressions.

There is one for each space and penalty, and one more for each space that goes through the unlabelled images.
Ridge regression gives its leave-one-group-out answers in closed form, and the blend is the mix that best
predicts the labels from those: stacking (Wolpert, 1992). A blend of linear heads is one linear head.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg
from threadpoolctl import ThreadpoolController

from vx.arrays import Array, Floats, Mask, Rows, like, shuffled
from vx.inference.scenes import find_scenes
from vx.inference.sigmoids import fit_sigmoids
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
BLOCK = 2048
TAG_PENALTIES = (0.1, 0.6, 3.0)  # Tags tend to be noisier than classes.

# NumPy's and SciPy's BLAS threads wait for work on the same cores. In a run of small steps, one is faster.
_blas = ThreadpoolController().select(user_api="blas")


@dataclass(frozen=True)
class Member:
    space: str
    penalty: float
    uses_unlabeled: bool = False


@dataclass(frozen=True)
class BlendedHead:
    weight: Array  # [classes, width]
    bias: Array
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


@dataclass(frozen=True)
class Wanted:
    indicators: Mask
    targets: Floats
    groups: Sequence[str]
    is_exclusive: bool


@dataclass(frozen=True)
class Regression:
    weight: Floats  # [width, classes], for standardised features.
    bias: Floats
    shares: dict[Member, float]
    held_out: Floats  # Its answers for some images when their groups are left out.
    judged: Mask  # Those images' classes.


class Blend:
    """Some images' features [N, width], whose `parts` are a model's. What needs no labels is done once."""

    def __init__(self, features: Floats, parts: Mapping[str, int]) -> None:
        self.features, self.spaces = features, Spaces.of(features, parts)
        self._factors: dict[str, Floats] = {}

    @cached_property
    def smoothed(self) -> dict[str, Floats]:
        """Each image as a unit vector in each space, averaged with its neighbours there."""
        return {space: smooth(gram) for space, gram in self._grams.items()}

    def fit(
        self, rows: Rows, indicators: Mask, groups: Sequence[str], is_exclusive: bool = True
    ) -> BlendedHead:
        """The labelled images' positions [n], their classes [n, classes] and their groups.

        Unless each has just one class, the logits are for a sigmoid.
        """
        counts = indicators.sum(0)
        targets = indicators * counts.clip(1).astype(np.float32) ** -RARITY
        targets /= targets.sum(1).mean().clip(1e-12)
        is_large = len(rows) > MAX_JUDGED or len(self.features) > MAX_GRAPH
        fitted = (self._fit_many if is_large else self._fit_few)(
            rows, Wanted(indicators, targets, groups, is_exclusive)
        )
        weight, bias = SHARPNESS * fitted.weight, SHARPNESS * fitted.bias
        if not is_exclusive:
            full = targets.max(0).clip(1e-3)  # What the regression aims at for an image that has the tag.
            slopes, offsets = fit_sigmoids(fitted.held_out / full, fitted.judged)
            weight, bias = fitted.weight * slopes / full, fitted.bias * slopes / full + offsets
        weight = weight.T * self.spaces.scale
        bias -= weight @ self.spaces.centre
        bias[counts == 0] = ABSENT
        return BlendedHead(weight, bias, fitted.shares)

    def _fit_few(self, rows: Rows, wanted: Wanted) -> Regression:
        """In the dual form, where a head is a weighted sum of images."""
        blocks = _blocks(find_scenes(self.spaces, self.features[rows], wanted.indicators, wanted.groups))
        penalties = PENALTIES if wanted.is_exclusive else TAG_PENALTIES
        kernels: dict[Member, Floats] = {}
        for space in self.spaces.names:
            kernel = self._grams[space][rows[:, None], rows]
            kernels |= {Member(space, penalty): kernel for penalty in penalties}
            if len(rows) < len(self.features):
                points = self.smoothed[space][rows]
                kernels[Member(space, SMOOTH_PENALTY, True)] = points @ points.T
        with _blas.limit(limits=1):
            return self._blend(kernels, rows, wanted, blocks)

    def _blend(
        self, kernels: Mapping[Member, Floats], rows: Rows, wanted: Wanted, blocks: list[Rows]
    ) -> Regression:
        targets, duals, held_out = wanted.targets, {}, {}
        for member, kernel in kernels.items():
            duals[member], held_out[member] = ridge(kernel, targets, member.penalty, blocks)
        shares = _stack(held_out, targets, wanted.is_exclusive)
        weight = np.zeros((self.features.shape[1], targets.shape[1]), np.float32)
        bias = np.zeros_like(weight[0])
        labeled = self._standard[rows]
        for member, share in shares.items():
            images, dual = labeled, duals[member]
            if member.uses_unlabeled:
                images, dual = self._standard, self._through_pool(member.space, rows, targets, dual)
            weight += share * self.spaces.column_shares(member.space)[:, None] * (dual.T @ images).T
            bias += share * INTERCEPT * dual.sum(0)
        blended = np.sum([share * held_out[member] for member, share in shares.items()], 0)
        return Regression(weight, bias, shares, blended, wanted.indicators)

    def _through_pool(self, space: str, rows: Rows, targets: Floats, dual: Floats) -> Floats:
        """A head that needs no neighbours learns the smoothed answers for all the images.

        They stay soft, so an image that is far from every label teaches nothing.
        """
        points = self.smoothed[space]
        answers = points @ (points[rows].T @ dual) + INTERCEPT * dual.sum(0)
        answers[rows] = targets
        if space not in self._factors:
            self._factors[space] = _factor(self._grams[space], POOL_PENALTY)
        solved: Floats = linalg.cho_solve((self._factors[space], True), answers, check_finite=False)
        return solved

    def _fit_many(self, rows: Rows, wanted: Wanted) -> Regression:
        """In the primal form, whose cost grows linearly with the labels."""
        targets, judged = wanted.targets, _some_of_each(wanted.indicators, MAX_JUDGED)
        groups = [wanted.groups[row] for row in judged.tolist()]
        part = Wanted(wanted.indicators[judged], targets[judged], groups, wanted.is_exclusive)
        trial = Blend(self.features[rows[judged]], self._parts)._fit_few(np.arange(len(judged)), part)
        width = self.features.shape[1] + 1
        products, moments = np.zeros((width, width)), np.zeros((width, targets.shape[1]))
        for start in range(0, len(rows), BLOCK):
            block, own = rows[start : start + BLOCK], targets[start : start + BLOCK]
            standard = np.pad(
                self.spaces.standardise(self.features[block]), ((0, 0), (0, 1)), constant_values=1
            )
            products += standard.T @ standard
            moments += standard.T @ own
        head = np.zeros(moments.shape, np.float32)
        for member, share in trial.shares.items():
            variances = np.append(self.spaces.column_shares(member.space), INTERCEPT)
            used = np.flatnonzero(variances)
            normal = products[used[:, None], used] + np.diag(member.penalty / variances[used])
            head[used] += share * linalg.cho_solve(linalg.cho_factor(normal), moments[used])
        return replace(trial, weight=head[:-1], bias=head[-1])

    @property
    def _parts(self) -> dict[str, int]:
        return {name: part.stop - part.start for name, part in self.spaces.columns.items()}

    @cached_property
    def _standard(self) -> Floats:
        return self.spaces.standardise(self.features)

    @cached_property
    def _grams(self) -> dict[str, Floats]:
        return self.spaces.grams(self._standard)


def fit_blend(
    features: Array,
    parts: Mapping[str, int],
    indicators: Array,
    groups: Sequence[str],
    is_exclusive: bool = True,
) -> BlendedHead:
    """The first n rows of `features` have these classes [n, classes] and groups. The rest are unlabelled."""
    count, chosen = len(indicators), np.asarray(features)
    room = MAX_GRAPH - count if count <= MAX_JUDGED else 0
    if len(chosen) > count + room:
        chosen = np.concatenate([chosen[:count], chosen[count + shuffled(len(chosen) - count)[:room]]])
    head = Blend(chosen, parts).fit(np.arange(count), np.asarray(indicators), groups, is_exclusive)
    return replace(head, weight=like(features, head.weight), bias=like(features, head.bias))


def ridge(kernel: Floats, targets: Floats, penalty: float, blocks: list[Rows]) -> tuple[Floats, Floats]:
    """Each image's dual weights, and the answers for it when its whole group is left out of the fit."""
    factor = _factor(kernel, penalty)
    lower, _ = linalg.get_lapack_funcs("potri", [factor])(factor, lower=True, overwrite_c=True)
    inverse = lower + lower.T
    np.fill_diagonal(inverse, lower.diagonal())
    dual, held_out = inverse @ targets, targets.copy()
    for block in blocks:
        held_out[block] -= np.linalg.solve(inverse[block[:, :, None], block[:, None]], dual[block])
    return dual, held_out


def _factor(kernel: Floats, penalty: float) -> Floats:
    padded = kernel + INTERCEPT
    np.fill_diagonal(padded, padded.diagonal() + penalty)
    # It is symmetric, and its transpose is in the order that LAPACK works on without a copy.
    factor: Floats = linalg.cholesky(padded.T, lower=True, overwrite_a=True, check_finite=False)
    return factor


def _blocks(groups: Sequence[str]) -> list[Rows]:
    """The groups' rows, as one [groups, size] for each size, so that they are solved together."""
    members: defaultdict[str, list[int]] = defaultdict(list)
    for row, group in enumerate(groups):
        members[group].append(row)
    sizes = {len(rows) for rows in members.values()}
    return [np.array([rows for rows in members.values() if len(rows) == size]) for size in sizes]


def _stack(held_out: Mapping[Member, Floats], targets: Floats, is_exclusive: bool) -> dict[Member, float]:
    """Non-negative least squares. Members with no share are dropped."""
    from scipy.optimize import nnls

    # A class is judged against the image's other classes, and a tag against its usual value.
    if is_exclusive:
        centred = [(each - each.mean(1, keepdims=True)).ravel() for each in held_out.values()]
    else:
        centred = [(each - targets.mean(0)).ravel() for each in held_out.values()]
        targets = targets - targets.mean(0)
    answers = np.stack(centred, dtype=np.float64)
    products = answers @ answers.T + EVENNESS * np.eye(len(answers))
    moments = answers @ targets.ravel() + EVENNESS / len(answers)
    root = np.linalg.cholesky(products)
    shares = nnls(root.T, np.linalg.solve(root, moments))[0]
    if not shares.any():  # Nothing predicts the labels, as when each class has just one.
        shares += 1
    return {member: float(s / shares.sum()) for member, s in zip(held_out, shares, strict=True) if s > 0}


def _some_of_each(indicators: Mask, count: int) -> Rows:
    """A random sample of rows, in which the first few of each class come first."""
    order = shuffled(len(indicators))
    is_early = (indicators[order] & (indicators[order].cumsum(0, dtype=np.int32) <= 3)).any(1)
    return np.concatenate([order[is_early], order[~is_early]])[:count]
