"""A stage's logits for images that it didn't learn from: held-out splits, or else folds."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from vx.arrays import Rows
from vx.data.dataset import Sample
from vx.inference.decision import Answers, Decision
from vx.inference.folds import Folds
from vx.inference.scenes import attach, find_scenes
from vx.inference.spaces import Spaces
from vx.runs.setup import Setup
from vx.targets.scores import by_group
from vx.targets.target import Target

Names = Mapping[Sample, str]  # Of each image's group or scene.


@dataclass(frozen=True)
class HeldOut(ABC):
    samples: list[Sample]
    labels: Tensor
    logits: Tensor
    groups: list[str]

    @abstractmethod
    def answers(self, decision: Decision) -> Answers: ...


@dataclass(frozen=True)
class OnSplit(HeldOut):
    features: Tensor

    def answers(self, decision: Decision) -> Answers:
        return decision.answer(self.features)


@dataclass(frozen=True)
class OnFolds(HeldOut):
    # For images whose labels came from a model, and any unlabelled ones that are embedded.
    pool_logits: Tensor
    lone_classes: list[str]
    folds: Rows  # Each image's.

    def answers(self, decision: Decision) -> Answers:
        return decision.answer_out_of_fold(self.logits, self.labels, self.folds)


def on_split(split: str, setup: Setup) -> OnSplit:
    data = setup.data
    images = data.images(split, setup.card.image_size)
    features = setup.strategy.task.embed_for_scores(setup.strategy.result(), images)
    return OnSplit(
        data.splits.parts[split], images.labels, setup.decision.logits(features), data.groups(split), features
    )


def on_folds(setup: Setup, names: Names, halved: bool = False) -> OnFolds | None:
    """None if the stage can't be cross-validated, or if its backbone has learnt all of these labels."""
    data = setup.data
    samples, model = data.splits.parts["train"], setup.strategy.model
    groups = [names[sample] for sample in samples]
    own = torch.from_numpy(data.target.encode([sample.own_label for sample in samples]))
    aided = (~data.target.is_labeled(own)).nonzero().flatten().tolist()
    folds = Folds([data.target.classes_in(str(sample.label)) for sample in samples], groups, set(aided))
    learnt = {
        group
        for sample, group in names.items()
        if not setup.card.provenance.labeled.isdisjoint(data.marks[sample])
    }
    rows = [row for row in folds.judged if groups[row] not in learnt]
    if folds.judged and len(data.target.tally(samples[row].label for row in rows)) < 2:
        data.remark(f"'{setup.stage.name}' has no estimate, since its backbone was trained on these labels.")
        return None
    if not rows:
        return None
    logits = setup.learner.cross_validate(
        folds.halved() if halved else folds,
        [names[sample] for sample in data.splits.parts["unlabeled"]],
        lambda task: setup.builder.strategy(setup.stage.strategy, model, task),
    )
    if logits is None:
        return None
    if len(rows) < len(folds.judged):
        data.remark(f"'{setup.stage.name}' is judged only on the labels that its backbone wasn't trained on.")
    return OnFolds(
        [samples[row] for row in rows],
        own[rows],
        logits[rows],
        [groups[row] for row in rows],
        torch.cat([logits[aided], logits[len(samples) :]]),
        folds.lone_classes,
        np.array([folds.fold_of[groups[row]] for row in rows]),
    )


def scenes_of(setup: Setup) -> Names:
    """The groups, joined into scenes if the stage's features can show those."""
    model, task, data = setup.strategy.result(), setup.strategy.task, setup.data
    names = data.splits.groups
    if not (model.pooled and model.frozen and setup.card.pretrained):
        return names
    features = setup.learner.embed(task.labeled + task.unlabeled).numpy()
    spaces, (labeled, pool) = Spaces.of(features, model.parts), np.split(features, [len(task.labeled)])
    scenes = find_scenes(spaces, labeled, data.target.indicators(task.labeled.labels.numpy()), task.groups)
    scene_of = dict(zip(task.groups, scenes, strict=True))
    for group, scene in zip(data.groups("unlabeled"), attach(spaces, labeled, scenes, pool), strict=True):
        if scene:
            scene_of.setdefault(group, scene)
    return {sample: scene_of.get(group, group) for sample, group in names.items()}


@dataclass(frozen=True)
class Gain:
    """In the mean of accuracy and balanced accuracy, or for tags in mAP."""

    before: float
    after: float
    error: float  # The standard error of their difference.
    images: int

    @property
    def value(self) -> float:
        return self.after - self.before


def gain(before: HeldOut, after: HeldOut, target: Target) -> Gain | None:
    """On the images that both have, if there are any."""
    rows = {sample: row for row, sample in enumerate(before.samples)}
    shared = [row for row, sample in enumerate(after.samples) if sample in rows]
    if not shared:
        return None
    labels, groups = after.labels[shared], [after.groups[row] for row in shared]
    old, weights = target.credit(before.logits[[rows[after.samples[row]] for row in shared]], labels)
    new, _ = target.credit(after.logits[shared], labels)
    start = by_group(old, weights, groups)[0]
    value, variance, typical = by_group([b - a for a, b in zip(old, new, strict=True)], weights, groups)
    # One imagined group that goes the other way keeps a few lucky ones from looking certain.
    return Gain(start, start + value, math.sqrt(variance + typical**2), len(shared))
