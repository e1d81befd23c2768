"""A model's doubts about a dataset: labels that look wrong, and images that belong to no class."""

from dataclasses import dataclass

import numpy as np

from vx.data.dataset import Sample
from vx.inference.decision import Decision, linear_head
from vx.inference.folds import Folds
from vx.inference.novelty import MIN_GROUPS, Novelty, held_out_distances
from vx.inference.spaces import LAST
from vx.workspace.workspace import Workspace

PENALTY = 0.1
MIN_PER_CLASS = 5  # With fewer, the other images of a class say too little about one of them.
ODDS = 6  # How many times likelier than the given label another answer has to be.
MOST_USUAL = 3000  # Labelled images that are enough to know what is usual.
# A stranger's log distance is this many robust deviations above the median, within these bounds.
DEVIATIONS, EXCESS = 3.0, (0.5, 1.2)
MOST_STRANGERS = 0.03  # Of the labelled images.


@dataclass(frozen=True)
class Doubt:
    sample: Sample
    suggested: str
    confidence: float


def wrong_labels(workspace: Workspace) -> list[Doubt]:
    """Images that a head fitted on the other groups firmly disagrees with, surest first."""
    target, catalogue, given = workspace.target, workspace.catalogue, workspace.labels
    common = {name for name, size in target.tally(given.values()).items() if size >= MIN_PER_CLASS}
    samples = [
        s
        for s in catalogue.samples
        if given.get(s) and (common & target.classes_in(given[s]) or not target.is_exclusive)
    ]
    folds = Folds([target.classes_in(given[s]) for s in samples], [catalogue.groups[s] for s in samples])
    if not folds.judged:
        return []
    assert catalogue.encoder
    width = catalogue.encoder.parts[LAST]
    features = catalogue.apply(lambda features: features[:, :width], samples)
    labels, trusted = target.encode([given[sample] for sample in samples]), np.ones(len(samples), bool)

    def fit(fold: int) -> Decision:
        outside = folds.outside(fold, folds.groups)
        rows = outside & trusted if (outside & trusted).any() else outside
        return Decision(linear_head(*target.fit(features[rows], labels[rows], PENALTY, True)), target)

    for _ in range(2):  # The second heads are fitted without the first ones' suspects.
        logits = folds.logits(features, fit)
        doubt = target.doubt(logits, labels)
        trusted = doubt < np.log(ODDS)
    answers, confidence = target.decide(target.activate(logits))
    names = target.decode(answers)
    suspects = sorted((row for row in folds.judged if not trusted[row]), key=lambda row: -doubt[row])
    return [Doubt(samples[row], names[row], round(confidence[row].item(), 4)) for row in suspects]


def strangers(workspace: Workspace) -> list[Sample]:
    """Images that are unlike the labelled ones, the oddest first."""
    catalogue = workspace.catalogue
    usual = [sample for sample in catalogue.samples if workspace.labels.get(sample)][:MOST_USUAL]
    groups = [catalogue.groups[sample] for sample in usual]
    if len(set(groups)) < MIN_GROUPS:
        return []
    assert catalogue.encoder
    features, parts = catalogue.features(usual), catalogue.encoder.parts
    own = np.log(held_out_distances(features, parts, groups))
    # A few strangers among the labelled images mustn't move the limit.
    middle = np.median(own)
    limit = middle + np.clip(DEVIATIONS * 1.4826 * np.median(abs(own - middle)), *EXCESS)
    limit = max(limit, np.quantile(own, 1 - MOST_STRANGERS))
    distances = np.log(catalogue.apply(Novelty.fit(features, parts), catalogue.samples))
    found = dict(zip(catalogue.samples, distances.tolist(), strict=True))
    found |= zip(usual, own.tolist(), strict=True)
    return sorted((sample for sample in found if found[sample] > limit), key=lambda sample: -found[sample])
