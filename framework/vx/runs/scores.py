"""Intervals for scores, and how a score is put in words. Nothing here needs torch."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from vx.errors import UserError, did_you_mean

Z95 = 1.959964
# Each is a weighted mean of right answers. The number is balanced accuracy's share in it.
METRICS = {"score": 0.5, "accuracy": 0.0, "balanced_accuracy": 1.0}


def check_metric(name: str) -> str:
    spelt = {"balanced": "balanced_accuracy"}.get(name, name.replace("-", "_"))
    if spelt not in METRICS:
        raise UserError(f"There is no metric '{name}'. {did_you_mean(name, METRICS)}")
    return spelt


def weights_of(metric: str, labels: Sequence[object]) -> list[float]:
    """What each image counts for. They add up to 1."""
    counts, balance = Counter(labels), METRICS[metric]
    return [(1 - balance) / len(labels) + balance / (len(counts) * counts[label]) for label in labels]


def by_group(
    values: Sequence[float], weights: Sequence[float], groups: Sequence[str]
) -> tuple[float, float, float]:
    """A weighted mean, its variance if groups and not images are drawn, and the groups' typical weight."""
    mean = math.fsum(value * weight for value, weight in zip(values, weights, strict=True))
    excess: defaultdict[str, float] = defaultdict(float)
    totals: defaultdict[str, float] = defaultdict(float)
    for value, weight, group in zip(values, weights, groups, strict=True):
        excess[group] += weight * (value - mean)
        totals[group] += weight
    return mean, sum(x * x for x in excess.values()), sum(x * x for x in totals.values())


def interval(hits: Sequence[float], weights: Sequence[float], groups: Sequence[str]) -> list[float]:
    """Wilson's 95% interval, on as many independent images as these are worth.

    The images of a group tend to be right or wrong together. One imagined group that goes wholly the other
    way keeps a faultless score from counting each of them. With no groups, this is the plain interval.
    """
    mean, variance, typical = by_group(hits, weights, groups)
    mean = min(1.0, max(0.0, mean))
    worth = min(len(hits), (mean * (1 - mean) + typical) / (variance + typical**2))
    return wilson_interval(mean, worth)


def wilson_interval(share: float, total: float) -> list[float]:
    """Unlike the normal interval, it holds for few images and near 100%."""
    centre = (share * total + Z95**2 / 2) / (total + Z95**2)
    half = Z95 * math.sqrt(total * share * (1 - share) + Z95**2 / 4) / (total + Z95**2)
    return [max(0.0, centre - half), min(1.0, centre + half)]


def extremes(per_class: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The class that is recognised least, and what always naming the largest would score."""
    scored = {name: row for name, row in per_class.items() if row["images"]}
    worst = min(scored, key=lambda name: scored[name]["recall"])
    largest = max(scored, key=lambda name: scored[name]["images"])
    total = sum(row["images"] for row in scored.values())
    return {
        "worst_class": {"name": worst, "recall": scored[worst]["recall"], "images": scored[worst]["images"]},
        "majority": {"name": largest, "accuracy": scored[largest]["images"] / total},
    }


def describe_sample(scores: dict[str, Any]) -> str:
    images, groups = scores["images"], scores["groups"]
    return f"{images} images" if groups == images else f"{images} images in {groups} groups"


def warnings_about(scores: dict[str, Any]) -> list[str]:
    majority, worst = scores["majority"], scores["worst_class"]
    if scores["accuracy"] <= majority["accuracy"] < 1:
        return [f"Its accuracy is no better than always answering '{majority['name']}'."]
    if worst["recall"] < 0.5 < scores["accuracy"]:
        return [f"It misses most images of '{worst['name']}'."]
    return []


def describe_scores(title: str, scores: dict[str, Any]) -> str:
    (low, high), majority, worst = scores["interval"], scores["majority"], scores["worst_class"]
    balanced = f"{scores['balanced_accuracy']:.1%}"
    if bounds := scores["balanced_interval"]:
        balanced += f" ({bounds[0]:.1%} to {bounds[1]:.1%})"
    sample = describe_sample(scores)
    lines = [
        f"{title}: {scores['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}, {sample})",
        f"Balanced accuracy, with every class counting the same: {balanced}",
        f"Worst class: {worst['name']}, {worst['recall']:.1%} of {worst['images']} right",
        f"Always answering the largest class, {majority['name']}: {majority['accuracy']:.1%}",
        *warnings_about(scores),
    ]
    return "\n  ".join(lines)
