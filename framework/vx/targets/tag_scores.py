"""Scores for tags: average precision, and F1 at each tag's threshold."""

from collections.abc import Mapping, Sequence

import numpy as np

from vx.arrays import Array, Floats, Mask
from vx.targets.curves import roc
from vx.targets.scores import ClassScores, Scores, TagScores, TagsScores, interval

RESAMPLES, RESAMPLED_CELLS = 400, 200_000_000


class Ranking:
    """Each tag's images, from the likeliest down."""

    def __init__(self, chances: Floats, truth: Mask) -> None:
        self.order = np.argsort(-chances, 0, kind="stable")
        self.truth, ranked = (np.take_along_axis(each, self.order, 0) for each in (truth, chances))
        # Images with equal chances cross a threshold together, at the last of them.
        self.ends = np.stack([np.searchsorted(-own, -own, "right") - 1 for own in ranked.T], 1)

    def precisions(self, counts: Array) -> Array:
        """[N, tags] in ranked order, at each image that has the tag, when each image counts so many times."""
        ranked = counts[self.order]
        at_each = (ranked * self.truth).cumsum(0) / ranked.cumsum(0).clip(1e-12)
        return np.take_along_axis(at_each, self.ends, 0) * self.truth * ranked


def precisions(chances: Floats, truth: Mask) -> Array:
    """[N, tags]. A tag's average precision is its column's sum over its number of images."""
    ranking, found = Ranking(chances, truth), np.zeros(truth.shape)
    np.put_along_axis(found, ranking.order, ranking.precisions(np.ones(len(truth))), 0)
    return found


def score_tags(
    thresholds: Mapping[str, float], chances: Floats, truth: Mask, said: Mask, groups: Sequence[str]
) -> Scores:
    ranking, count = Ranking(chances, truth), len(truth)

    def figures(counts: Array) -> Array:
        """mAP, micro F1 and macro F1. Tags that no image has are left out of the means."""
        sizes, claimed, right = (counts @ each for each in (truth, said, truth & said))
        if not (present := sizes > 0).any():
            return np.zeros(3)
        mean_ap = (ranking.precisions(counts).sum(0)[present] / sizes[present]).mean()
        f1 = 2 * right[present] / (sizes + claimed)[present]
        return np.array([mean_ap, 2 * right.sum() / (sizes + claimed).sum(), f1.mean()])

    # Groups are drawn again, with replacement. Ties bias a resample, so only the spread is used.
    names, members = np.unique(groups, return_inverse=True)
    random, turns = np.random.default_rng(0), max(20, min(RESAMPLES, RESAMPLED_CELLS // (10 * truth.size)))
    draws = (
        np.bincount(random.integers(len(names), size=len(names)), minlength=len(names)) for _ in range(turns)
    )
    values = figures(np.ones(count))
    margins = 1.96 * np.std([figures(drawn[members].astype(float)) for drawn in draws], 0) + 1 / len(names)
    ends = np.stack([values - margins, values + margins], 1).clip(0, 1).tolist()

    sizes, totals = truth.sum(0).tolist(), ranking.precisions(np.ones(count)).sum(0).tolist()
    hits = (truth == said).all(1).tolist()
    bins = (chances * 10).astype(int).clip(max=9).ravel()
    return Scores(
        accuracy=sum(hits) / count,
        interval=interval(hits, [1 / count] * count, groups),
        images=count,
        groups=len(names),
        balanced_accuracy=float(
            np.mean([(said == truth)[side].mean() for side in (truth, ~truth) if side.any()])
        ),
        balanced_interval=None,
        calibration_error=float(abs(np.bincount(bins, (chances - truth).ravel())).sum()) / truth.size,
        per_class={
            name: ClassScores.of(
                int((truth & said)[:, n].sum()),
                sizes[n],
                int(said[:, n].sum()),
                count,
                roc(chances[:, n], truth[:, n])[0],
            )
            for n, name in enumerate(thresholds)
        },
        confusion=[],
        tags=TagsScores(
            **dict(zip(("map", "micro_f1", "macro_f1"), values.tolist(), strict=True)),
            intervals=dict(zip(("map", "micro_f1", "macro_f1"), ends, strict=True)),
            per_tag={
                name: TagScores(totals[n] / sizes[n] if sizes[n] else None, sizes[n] / count, threshold)
                for n, (name, threshold) in enumerate(thresholds.items())
            },
        ),
    )
