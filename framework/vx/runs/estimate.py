"""A run's estimate, for a model that learnt from every label, and what to say about it."""

from collections import Counter
from dataclasses import replace

from vx.errors import some
from vx.inference.decision import Decision
from vx.inference.estimating import NEW_IMAGES, Estimate, estimate
from vx.runs.held_out import Names, OnFolds, gain, on_folds
from vx.runs.setup import Setup
from vx.targets.scores import Scores

ENOUGH_GROUPS = 5  # For a class.
WIDE, NOTABLE, WORTHWHILE = 0.2, 0.05, 0.015  # An interval, a gap between two estimates, and a gain.


def estimated(scores: Scores, found: OnFolds, decision: Decision, setup: Setup, scenes: Names) -> Scores:
    """`scores` of the labelled images, with their accuracies and intervals made into estimates."""
    plain, balanced = _estimates(found, decision)
    groups, advice = setup.data.splits.groups, []
    if unjudged := len(setup.data.splits.parts["train"]) - len(found.labels):
        advice.append(
            f"{unjudged} of the {unjudged + len(found.labels)} labels can't judge the model: "
            f"{_why_unjudged(found, setup)}."
        )
    if len(found.pool_logits):
        advice.append(
            f"On the labelled images alone it gets {scores.accuracy:.1%}, and the counts by class are of "
            "those. They may not be typical, so the estimates also use its confidence on the "
            f"{len(found.pool_logits)} others."
        )
    if scenes != groups and (by_group := on_folds(setup, groups)):
        easier, easier_balanced = _estimates(by_group, decision)
        if easier.value - plain.value > NOTABLE:
            advice.append(
                "Many images look like further shots of the same scenes. The estimate is for new scenes; on "
                f"those that it knows, expect {easier.value:.0%}. Images of more scenes would help most."
            )
        plain, balanced = plain.beside(easier), balanced.beside(easier_balanced)
    return replace(
        scores,
        accuracy=plain.value,
        interval=[plain.low, plain.high],
        balanced_accuracy=balanced.value,
        balanced_interval=[balanced.low, balanced.high],
        advice=advice + _about_labels(found, plain, setup, scenes),
    )


def _why_unjudged(found: OnFolds, setup: Setup) -> str:
    reasons = []
    if any(sample.own_label is None for sample in setup.data.splits.parts["train"]):
        reasons.append("they were taken from a model's guesses")
    if found.lone_classes:
        reasons.append("their class has no other image or group")
    if setup.card.provenance.labeled:
        reasons.append("its backbone has learnt them")
    return ", or ".join(reasons)


def _estimates(found: OnFolds, decision: Decision) -> list[Estimate]:
    return estimate(decision, found.logits, found.labels, found.groups, found.pool_logits)


def _about_labels(found: OnFolds, plain: Estimate, setup: Setup, scenes: Names) -> list[str]:
    """Whether they are too few, and whether more would help."""
    data = setup.data
    pairs = {
        (name, data.splits.groups[sample])
        for sample in data.splits.parts["train"]
        for name in data.target.classes_in(str(sample.label))
    }
    groups = Counter(name for name, _ in pairs)
    scarce = [f"{name} ({groups[name]})" for name in data.classes if groups[name] < ENOUGH_GROUPS]
    advice = []
    if plain.high - plain.low > WIDE and len(found.labels) < NEW_IMAGES / 2:
        advice.append("The labels are too few to say how good this model is.")
    if scarce:
        labelled = data.groups("train")
        unit = "labels" if len(set(labelled)) == len(labelled) else "labelled groups"
        advice.append(f"These classes have too few {unit} to learn well: {some(scarce)}.")
    halved = on_folds(setup, scenes, halved=True)
    change = gain(halved, found, data.target) if halved else None
    if change and change.value >= WORTHWHILE:
        advice.append(
            f"More labels should help: with half of them, it scores {100 * change.value:.0f} points less."
        )
    elif advice:
        advice.append("More labels should help.")
    else:
        advice.append("More labels like these would add little: half of them score about the same.")
    return advice
