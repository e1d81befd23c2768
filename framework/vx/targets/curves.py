"""One class against the rest: ROC curves, and the threshold that catches a given share."""

import math
from collections.abc import Sequence

import numpy as np

from vx.arrays import Array
from vx.targets.scores import OperatingPoint, Screening, interval

CURVE_POINTS = 50
# That a threshold catches its share. Aiming at the share itself would fall short half the time.
ASSURANCE = 0.8


def roc(chances: Array, is_positive: Array) -> tuple[float | None, list[list[float]]]:
    """The area under the curve, and some of its points as [1 - specificity, sensitivity]."""
    chances, is_positive = np.asarray(chances), np.asarray(is_positive)
    if is_positive.all() or not is_positive.any():
        return None, []
    _, rank = np.unique(
        -chances, return_inverse=True
    )  # Images with equal chances cross a threshold together.
    counts = np.stack([np.bincount(rank, ~is_positive), np.bincount(rank, is_positive)], 1)
    points = np.concatenate([np.zeros((1, 2)), counts.cumsum(0) / counts.sum(0)])
    area = float(np.trapezoid(points[:, 1], points[:, 0]))
    # Even steps along the curve, so that its corner is kept.
    shown = np.searchsorted(points.sum(1), np.linspace(0, 2, CURVE_POINTS)).clip(max=len(points) - 1)
    return area, points[np.unique(shown)].round(4).tolist()


def threshold_for(chances: Array, groups: int, recall: float) -> float:
    """The chance that a share `recall` of new images like these will probably reach: a tolerance limit.

    The images of a group tend to be missed together, so the groups are what is counted.
    """
    from scipy.stats import binom

    rank = int(binom.ppf(1 - ASSURANCE, groups, 1 - recall))
    return float(np.sort(np.asarray(chances))[max(0, rank * len(chances) // groups - 1)])


def groups_needed(recall: float) -> int:
    """With fewer, even the lowest chance among them gives less than that assurance."""
    return math.ceil(math.log(1 - ASSURANCE, recall))


def screen(point: OperatingPoint, chances: Array, is_other: Array, groups: Sequence[str]) -> Screening:
    """`chances` are those of being anything but the normal class."""
    chances, is_other = np.asarray(chances), np.asarray(is_other)
    is_right = (chances >= point.threshold) == is_other

    def share(rows: Array) -> tuple[float | None, list[float] | None]:
        hits, own = is_right[rows].tolist(), [groups[row] for row in np.flatnonzero(rows).tolist()]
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
