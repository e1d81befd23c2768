"""Means and differences over seeds, with intervals that count both the seeds' and the images' luck."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from vx.targets.scores import Z95, by_group, interval, weights_of


@dataclass(frozen=True)
class Outcome:
    label: str
    group: str
    credit: float  # For a class, whether it is right.
    weight: float | None = None  # For tags, whose only metric is mAP.


Outcomes = Mapping[str, Outcome]  # One run's, by the image's name. All runs have the same images.


@dataclass(frozen=True)
class Spread:
    mean: float
    std: float | None
    interval: list[float]
    seeds: list[float]
    accuracy: float
    balanced_accuracy: float


def summarise(runs: Sequence[Outcomes], metric: str) -> Spread:
    scores, (hits, weights, groups) = _scores(runs, metric), _by_image(runs, runs[0], metric)
    mean, half, (low, high) = fmean(scores), _over_seeds(scores), interval(hits, weights, groups)
    return Spread(
        mean,
        stdev(scores) if len(scores) > 1 else None,
        [max(0, min(low, mean - half)), min(1, max(high, mean + half))],
        scores,
        fmean(_scores(runs, "accuracy")),
        fmean(_scores(runs, "balanced_accuracy")),
    )


def difference(first: Sequence[Outcomes], second: Sequence[Outcomes], metric: str) -> tuple[float, float]:
    """First minus second, paired by seed and image, and the half-width of its 95% interval.

    A side with one run, which no seed enters, is paired with each of the other's.
    """
    count = max(len(first), len(second))
    ours, theirs = (_scores(runs, metric) * (count // len(runs)) for runs in (first, second))
    by_seed = [a - b for a, b in zip(ours, theirs, strict=True)]
    (hits, weights, groups), (others, _, _) = (_by_image(runs, first[0], metric) for runs in (first, second))
    _, variance, typical = by_group([a - b for a, b in zip(hits, others, strict=True)], weights, groups)
    # One imagined group each way keeps a few lucky ones from looking like certainty.
    return fmean(by_seed), max(_over_seeds(by_seed), Z95 * math.sqrt(variance + 2 * typical**2))


def _scores(runs: Sequence[Outcomes], metric: str) -> list[float]:
    return [by_group(*_by_image([run], run, metric))[0] for run in runs]


def _by_image(
    runs: Sequence[Outcomes], order: Outcomes, metric: str
) -> tuple[list[float], list[float], list[str]]:
    """Each image's share of right answers over the runs, its weight and its group."""
    hits = [fmean(run[name].credit for run in runs) for name in order]
    weights = [outcome.weight for outcome in order.values() if outcome.weight is not None]
    labels, groups = [a.label for a in order.values()], [a.group for a in order.values()]
    return hits, weights or weights_of(metric, labels), groups


def _over_seeds(values: Sequence[float]) -> float:
    from scipy.stats import t

    count = len(values)
    return float(t.ppf(0.975, count - 1)) * stdev(values) / math.sqrt(count) if count > 1 else 0
