"""Measuring a round of pseudo-labels, and putting it in words."""

from operator import eq
from typing import TypedDict

from torch import Tensor

from vx.errors import some
from vx.targets.target import Target


class Round(TypedDict):
    """`pseudo_labels` in a line of metrics.jsonl."""

    count: int
    of: int
    by_class: dict[str, int]
    precision: float | None  # Where the true classes are known.


def measure_round(labels: Tensor, truth: Tensor, target: Target) -> Round:
    kept = target.is_labeled(labels)
    checked = kept & target.is_labeled(truth)
    right = sum(map(eq, target.decode(labels[checked]), target.decode(truth[checked]), strict=True))
    return {
        "count": int(kept.sum()),
        "of": len(labels),
        "by_class": dict(zip(target.classes, target.count(labels).tolist(), strict=True)),
        "precision": right / int(checked.sum()) if checked.any() else None,
    }


def describe_round(found: Round) -> str:
    if not found["count"]:
        return f"No pseudo-labels: none of {found['of']} images passed the threshold."
    right = "" if found["precision"] is None else f", {found['precision']:.1%} right"
    by_class = some((f"{name}: {count}" for name, count in found["by_class"].items()), 12)
    text = f"Pseudo-labelled {found['count']} of {found['of']}{right} ({by_class})."
    name, most = max(found["by_class"].items(), key=lambda item: item[1])
    return f"{text} One class, {name}, takes nearly all of them." if most > 0.9 * found["count"] else text
