"""Scores, their intervals, and how they are put in words."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from vx.errors import UserError, did_you_mean, plural

Z95 = 1.959964
# Each is a weighted mean of right answers. The number is balanced accuracy's share in it.
METRICS = {"score": 0.5, "accuracy": 0.0, "balanced_accuracy": 1.0}


def check_metric(name: str) -> str:
    spelt = {"balanced": "balanced_accuracy"}.get(name, name.replace("-", "_").lower())
    if spelt not in (*METRICS, "map"):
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
    """Wilson's 95% interval, on as many independent images as these are worth."""
    mean = min(1.0, max(0.0, by_group(hits, weights, groups)[0]))
    return wilson_interval(mean, effective_size(hits, weights, groups))


def effective_size(hits: Sequence[float], weights: Sequence[float], groups: Sequence[str]) -> float:
    """The images of a group tend to be right or wrong together, so they count for fewer.

    One imagined group that goes wholly the other way keeps a faultless score from counting each of them.
    """
    mean, variance, typical = by_group(hits, weights, groups)
    return min(len(hits), (max(0.0, mean * (1 - mean)) + typical) / (variance + typical**2))


def wilson_interval(share: float, total: float) -> list[float]:
    """Unlike the normal interval, it holds for few images and near 100%."""
    centre = (share * total + Z95**2 / 2) / (total + Z95**2)
    half = Z95 * math.sqrt(total * share * (1 - share) + Z95**2 / 4) / (total + Z95**2)
    return [max(0.0, centre - half), min(1.0, centre + half)]


@dataclass(frozen=True)
class ClassScores:
    precision: float | None
    recall: float | None
    f1: float | None
    images: int
    specificity: float | None = None
    auc: float | None = None

    @classmethod
    def of(cls, right: int, images: int, claimed: int, total: int, auc: float | None) -> ClassScores:
        others = total - images
        fractions = (
            (right, claimed),
            (right, images),
            (2 * right, images + claimed),
            (others - claimed + right, others),
        )
        precision, recall, f1, specificity = (part / whole if whole else None for part, whole in fractions)
        return cls(precision, recall, f1, images, specificity, auc)


@dataclass(frozen=True)
class OperatingPoint:
    """An image isn't called `normal` once the other classes' chances add up to `threshold`."""

    normal: str
    recall: float  # What the threshold was set to catch.
    threshold: float


@dataclass(frozen=True)
class Screening(OperatingPoint):
    """How an operating point does on some images."""

    sensitivity: float | None
    sensitivity_interval: list[float] | None
    specificity: float | None
    specificity_interval: list[float] | None
    missed: int
    false_alarms: int
    auc: float | None
    roc: list[list[float]]

    def remarks(self) -> list[str]:
        remarks = []
        if self.sensitivity_interval:
            low, high = self.sensitivity_interval
            remarks.append(
                f"Sensitivity: it catches {self.sensitivity:.1%} ({low:.1%} to {high:.1%}) of all that isn't "
                f"{self.normal}, and misses {self.missed}"
            )
        if self.specificity_interval and self.specificity is not None:
            low, high = self.specificity_interval
            remarks.append(
                f"Specificity: {self.specificity:.1%} ({low:.1%} to {high:.1%}), so "
                f"{plural(self.false_alarms, 'image')} of {self.normal} would raise a false alarm"
            )
        return remarks


@dataclass(frozen=True)
class TagScores:
    average_precision: float | None
    chance: float  # The share of images that have the tag, which is what a random order scores.
    threshold: float


@dataclass(frozen=True)
class TagsScores:
    map: float
    micro_f1: float
    macro_f1: float
    intervals: dict[str, list[float]]
    per_tag: dict[str, TagScores]

    @property
    def chance(self) -> dict[str, float]:
        """What giving each tag at random, to its true share of the images, would score."""
        shares = [tag.chance for tag in self.per_tag.values() if tag.chance] or [1e-12]
        mean = sum(shares) / len(shares)
        return {"map": mean, "micro_f1": sum(x * x for x in shares) / sum(shares), "macro_f1": mean}

    def figures(self) -> list[tuple[str, float, list[float], float]]:
        """Each with its title, its interval and chance."""
        titles = {"map": "mAP", "micro_f1": "Micro F1", "macro_f1": "Macro F1"}
        return [
            (title, getattr(self, key), self.intervals[key], self.chance[key])
            for key, title in titles.items()
        ]


@dataclass(frozen=True, kw_only=True)
class Scores:
    """With `tags`, accuracy is the share of images whose tags are all right."""

    accuracy: float
    interval: list[float]
    images: int
    groups: int
    balanced_accuracy: float
    balanced_interval: list[float] | None
    calibration_error: float
    top5_accuracy: float | None = None
    per_class: dict[str, ClassScores]
    confusion: list[list[int]]  # Rows are true classes.
    auc: float | None = None  # The mean over the classes, each against the rest.
    roc: dict[str, list[list[float]]] = field(default_factory=dict)
    rejected: float | None = None  # The share that `predict` calls unknown.
    operating_point: Screening | None = None
    advice: list[str] = field(default_factory=list)
    tags: TagsScores | None = None

    @property
    def worst_class(self) -> str:
        return min(
            (name for name, row in self.per_class.items() if row.images),
            key=lambda name: self.per_class[name].recall or 0,
            default=self.largest_class,
        )

    @property
    def largest_class(self) -> str:
        return max(self.per_class, key=lambda name: self.per_class[name].images)

    @property
    def majority_accuracy(self) -> float:
        return self.per_class[self.largest_class].images / self.images

    @property
    def measure(self) -> str:
        """The word for it in a title."""
        return "scores" if self.tags else "accuracy"

    @property
    def sample(self) -> str:
        return (
            f"{self.images} images"
            if self.groups == self.images
            else f"{self.images} images in {plural(self.groups, 'group')}"
        )

    def remarks(self) -> list[str]:
        """What accuracy alone would hide."""
        worst = self.per_class[self.worst_class]
        right = round(worst.images * (worst.recall or 0))
        remarks = [
            f"Worst class: {self.worst_class}, with {right} of {worst.images} right",
            f"Always answering the largest class, {self.largest_class}: {self.majority_accuracy:.1%}",
        ]
        if self.tags:
            remarks = [f"Images whose tags are all right: {self.accuracy:.1%}"]
        if self.rejected is not None:
            remarks.append(
                f"It answers unknown for {self.rejected:.1%}; the scores use its best guess for those"
            )
        return remarks + (self.operating_point.remarks() if self.operating_point else [])

    def warnings(self) -> list[str]:
        if self.tags:
            is_luck = self.tags.intervals["map"][0] <= self.tags.chance["map"]
            return ["Its mAP is no better than chance."] if is_luck else []
        # A threshold gives up accuracy on purpose.
        if self.accuracy <= self.majority_accuracy < 1 and not self.operating_point:
            return [f"Its accuracy is no better than always answering '{self.largest_class}'."]
        if (self.per_class[self.worst_class].recall or 0) < 0.5 < self.accuracy:
            return [f"It misses most images of '{self.worst_class}'."]
        return []

    def describe(self, title: str) -> str:
        if self.tags:
            figures = [
                f"{name}: {value:.3f} (95% interval {low:.3f} to {high:.3f}; chance {chance:.3f})"
                for name, value, (low, high), chance in self.tags.figures()
            ]
            first = f"{title}, on {self.sample}"
            return "\n  ".join([first, *figures, *self.remarks(), *self.warnings(), *self.advice])
        low, high = self.interval
        balanced = f"Balanced accuracy, with every class counting the same: {self.balanced_accuracy:.1%}"
        if self.balanced_interval:
            balanced += " ({:.1%} to {:.1%})".format(*self.balanced_interval)
        first = f"{title}: {self.accuracy:.1%} (95% interval {low:.1%} to {high:.1%}, {self.sample})"
        return "\n  ".join([first, balanced, *self.remarks(), *self.warnings(), *self.advice])

    def as_json(self) -> dict[str, Any]:
        fields, worst = asdict(self), self.per_class[self.worst_class]
        if self.top5_accuracy is None:
            del fields["top5_accuracy"]
        if self.tags:
            return fields | {"tags": fields["tags"] | {"chance": self.tags.chance}}
        del fields["tags"]
        return fields | {
            "worst_class": {"name": self.worst_class, "recall": worst.recall, "images": worst.images},
            "majority": {"name": self.largest_class, "accuracy": self.majority_accuracy},
        }
