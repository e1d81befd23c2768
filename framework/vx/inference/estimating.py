"""What a model would score on new images, from cross-validation.

Suggested images are harder than most, so their own cross-validated score is far too low. They do show how
often the head is right at each confidence, and the unlabelled images show how confident it usually is.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vx.arrays import Array
from vx.inference.decision import Decision
from vx.targets.scores import effective_size, weights_of, wilson_interval

NEW_IMAGES = 400  # The interval is for the score on this many, whose own luck counts too.


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def beside(self, easier: Estimate) -> Estimate:
        """With the estimate for known scenes. New scenes may differ even more than the training ones do."""
        gap = max(0.0, easier.value - self.value)
        return Estimate(self.value, max(0.0, self.low - gap / 2), max(self.high, easier.high))


def estimate(
    decision: Decision, logits: Array, labels: Array, groups: Sequence[str], pool_logits: Array
) -> list[Estimate]:
    """Of accuracy and of balanced accuracy, given out-of-fold `logits` for the labelled images."""
    logits, labels, pool_logits = map(np.asarray, (logits, labels, pool_logits))
    target, count = decision.target, len(labels)
    guesses = target.indicators(decision.answer_from(np.concatenate([logits, pool_logits])).encoded)
    truth = target.indicators(labels).astype(np.float64)
    if len(pool_logits):
        temperature = target.fit_temperature(logits, labels)
        truth = np.concatenate([truth, target.activate(pool_logits / temperature)])
    right, judged = truth * guesses, target.count(labels) > 0
    values = {
        "accuracy": right.sum() / len(truth),
        "balanced_accuracy": (right.sum(0)[judged] / truth.sum(0)[judged]).mean(),
    }
    estimates, hits = [], right[:count].sum(1).tolist()
    for metric, value in values.items():
        worth = effective_size(hits, weights_of(metric, labels.tolist()), groups)
        share = min(1.0, float(value))
        estimates.append(Estimate(share, *wilson_interval(share, worth / (1 + count / NEW_IMAGES))))
    return estimates
