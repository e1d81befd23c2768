"""One class against the rest: ROC curves, and the threshold that catches a given share."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from vx.targets.scores import OperatingPoint, Screening, interval

CURVE_POINTS = 50
ASSURANCE = (
    0.8  # That a threshold catches its share. Aiming at the share itself would fall short half the time.
)


def roc(chances: Tensor, is_positive: Tensor) -> tuple[float | None, list[list[float]]]:
    """The area under the curve, and some of its points as [1 - specificity, sensitivity]."""
    if is_positive.all() or not is_positive.any():
        return None, []
    _, rank = (-chances).unique(return_inverse=True)  # Images with equal chances cross a threshold together.
    counts = torch.stack([rank.bincount((~is_positive).double()), rank.bincount(is_positive.double())], 1)
    points = torch.cat([torch.zeros(1, 2), counts.cumsum(0) / counts.sum(0)])
    area = torch.trapezoid(points[:, 1], points[:, 0]).item()
    # Even steps along the curve, so that its corner is kept.
    shown = torch.searchsorted(points.sum(1), torch.linspace(0, 2, CURVE_POINTS)).clamp_max(len(points) - 1)
    return area, points[shown.unique()].round(decimals=4).tolist()


def threshold_for(chances: Tensor, groups: int, recall: float) -> float:
    """The chance that a share `recall` of new images like these will probably reach: a tolerance limit.

    The images of a group tend to be missed together, so the groups are what is counted.
    """
    from scipy.stats import binom

    rank = int(binom.ppf(1 - ASSURANCE, groups, 1 - recall))
    return chances.sort().values[max(0, rank * len(chances) // groups - 1)].item()


def groups_needed(recall: float) -> int:
    """With fewer, even the lowest chance among them gives less than that assurance."""
    return math.ceil(math.log(1 - ASSURANCE, recall))


def screen(point: OperatingPoint, chances: Tensor, is_other: Tensor, groups: Sequence[str]) -> Screening:
    """`chances` are those of being anything but the normal class."""
    is_right = (chances >= point.threshold) == is_other

    def share(rows: Tensor) -> tuple[float | None, list[float] | None]:
        hits, own = is_right[rows].tolist(), [groups[row] for row in rows.nonzero()[:, 0].tolist()]
        if not hits:
            return None, None
        return sum(hits) / len(hits), interval(hits, [1 / len(hits)] * len(hits), own)

    (sensitivity, caught), (specificity, passed) = share(is_other), share(~is_other)
    area, curve = roc(chances, is_other)
    return Screening(
        **vars(point),
        sensitivity=sensitivity,
        sensitivity_interval=caught,
        specificity=specificity,
        specificity_interval=passed,
        false_alarms=int((~is_right & ~is_other).sum()),
        missed=int((~is_right & is_other).sum()),
        auc=area,
        roc=curve,
    )
