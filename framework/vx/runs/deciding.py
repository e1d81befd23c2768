"""Completing a head into the decision that is delivered: calibration, "none of these" and a threshold."""

from dataclasses import replace
from itertools import compress

import numpy as np

from vx.arrays import shuffled
from vx.inference.decision import Decision
from vx.inference.novelty import MIN_GROUPS, Novelty, fit_novelty
from vx.recipe.schema import Delivery
from vx.runs.data import Data
from vx.runs.held_out import HeldOut, Names, OnSplit
from vx.runs.setup import Setup
from vx.targets.curves import groups_needed

# Enough to know what is usual. Only a fitted stage has the features already; any other pays a pass for them.
MOST_CACHED, MOST_EMBEDDED = 5000, 500


def learn_novelty(
    setup: Setup, scenes: Names, judged: HeldOut | None, used_unlabeled: bool
) -> tuple[Novelty, float] | None:
    """With the share of the training images that it would reject if they were new."""
    model, task, data = setup.strategy.result(), setup.strategy.task, setup.data
    images, samples = task.labeled, data.splits.parts["train"]
    if used_unlabeled:
        images, samples = images + task.unlabeled, samples + data.splits.parts["unlabeled"]
    rows = shuffled(len(samples))[: MOST_CACHED if setup.learner.can_cross_validate else MOST_EMBEDDED]
    provenance, unseen = setup.card.provenance, np.zeros((0, model.width), np.float32)
    # A backbone draws the images that it learnt from together, so only others show how far new ones lie.
    learnt = provenance.labeled | provenance.unlabeled
    is_new = np.array([learnt.isdisjoint(data.marks[samples[row]]) for row in rows.tolist()])
    if not is_new.all() and isinstance(judged, OnSplit):
        unseen = judged.features.numpy()
    elif not is_new.all() and provenance.labeled:
        is_aside = is_new & (is_new.cumsum(0) <= len(rows) // 3)
        if is_aside.sum() < MIN_GROUPS:
            data.remark("With no validation images, this model can't learn when to answer 'unknown'.")
            return None
        unseen, rows = setup.learner.embed(images[rows[is_aside]]).numpy(), rows[~is_aside]
    features = setup.learner.embed(images[rows]).numpy()
    for names in (scenes, data.splits.groups):  # The scenes may be too few.
        if found := fit_novelty(
            features, model.parts, [names[samples[row]] for row in rows.tolist()], unseen
        ):
            return found
    data.remark("The training images are too few for this model to learn when to answer 'unknown'.")
    return None


def complete(
    decision: Decision, settings: Delivery, judged: HeldOut | None, novelty: Novelty | None, data: Data
) -> Decision:
    decision = replace(decision, novelty=novelty)
    if judged:
        decision = decision.calibrated(judged.logits, judged.labels)
    if settings.normal is None:
        return decision
    others = 0
    if judged:
        others = len(set(compress(judged.groups, decision.is_other(judged.labels, settings.normal).tolist())))
    if not judged or not others:
        data.remark(f"No threshold is set, since no image other than '{settings.normal}' could be held out.")
        return decision
    if others < (needed := groups_needed(settings.recall)):
        data.remark(
            f"The threshold may catch less than {settings.recall:.4g}. To be sure, it needs {needed} "
            f"images or groups that aren't '{settings.normal}', and there are {others}."
        )
    return decision.catching(settings.recall, settings.normal, judged.logits, judged.labels, others)
