"""Scores of a classifier's answers, and calibrating its confidence."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.nn import functional as F

from vx.runs.scores import extremes, interval, weights_of

CALIBRATION_BINS = 10
MIN_CALIBRATION_IMAGES = 30


def score(
    probabilities: Tensor, labels: Tensor, classes: Sequence[str], groups: Sequence[str]
) -> dict[str, Any]:
    """Every figure for probabilities [N, classes]. Rows of `confusion` are true classes."""
    confidence, predicted = probabilities.max(1)
    hits, count = predicted == labels, len(classes)
    confusion = (labels * count + predicted).bincount(minlength=count**2).view(count, count)
    right, true, claimed = confusion.diag().double(), confusion.sum(1), confusion.sum(0)
    columns = {"precision": right / claimed, "recall": right / true, "f1": 2 * right / (true + claimed)}
    bins = (confidence * CALIBRATION_BINS).long().clamp_max(CALIBRATION_BINS - 1)
    scores = {
        "accuracy": int(hits.sum()) / len(labels),
        "interval": interval(hits.tolist(), weights_of("accuracy", labels.tolist()), groups),
        "images": len(labels),
        "groups": len(set(groups)),
        "balanced_accuracy": columns["recall"].nanmean().item(),
        "balanced_interval": interval(
            hits.tolist(), weights_of("balanced_accuracy", labels.tolist()), groups
        ),
        "calibration_error": bins.bincount(confidence - hits.float()).abs().sum().item() / len(labels),
    }
    if count > 5:
        scores["top5_accuracy"] = int((probabilities.topk(5).indices == labels[:, None]).sum()) / len(labels)
    per_class = {
        name: {key: None if values[i].isnan() else values[i].item() for key, values in columns.items()}
        | {"images": int(true[i])}
        for i, name in enumerate(classes)
    }
    return scores | extremes(per_class) | {"per_class": per_class, "confusion": confusion.tolist()}


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """What to divide logits by so that confidence matches accuracy; 1 if there are too few images."""
    if len(labels) < MIN_CALIBRATION_IMAGES:
        return 1.0
    # As in Platt scaling, allow for one unseen mistake. Otherwise a faultless split means total certainty.
    doubt = 1 / (len(labels) + 2)
    runner_up = logits.scatter(1, labels[:, None], -math.inf).argmax(1)
    # A class that had no examples can't be right at any temperature, so its images don't count.
    usable = logits.gather(1, labels[:, None])[:, 0] > logits.amax(1) - 1e3
    logits, labels, runner_up = logits[usable], labels[usable], runner_up[usable]

    def loss(temperature: float) -> float:
        scaled = (logits / temperature).log_softmax(1)
        return float((1 - doubt) * F.nll_loss(scaled, labels) + doubt * F.nll_loss(scaled, runner_up))

    return min((math.pow(10, step / 50) for step in range(-65, 66)), key=loss)
