"""The last stage's logits for images that it didn't learn from: held-out splits, or else folds."""

from dataclasses import dataclass

from torch import Tensor

from vx.data.dataset import Sample
from vx.errors import some
from vx.inference.decision import Decision
from vx.inference.folds import Folds
from vx.inference.model import Model
from vx.runs.data import Data
from vx.runs.setup import Setup


@dataclass(frozen=True)
class HeldOut:
    samples: list[Sample]
    labels: Tensor
    logits: Tensor


def on_splits(model: Model, decision: Decision, setup: Setup, data: Data) -> dict[str, HeldOut]:
    found = {}
    for split in ("validation", "test"):
        if samples := data.splits.parts[split]:
            images = data.images(split, setup.card.image_size)
            logits = decision.logits(setup.strategy.task.exact.embed(model, images))
            found[split] = HeldOut(samples, images.labels, logits)
    return found


def on_folds(setup: Setup, data: Data) -> dict[str, HeldOut]:
    """Nothing, if the stage can't be cross-validated or no estimate would be honest."""
    samples, model = data.splits.parts["train"], setup.strategy.model
    folds = Folds([data.target.classes_in(str(sample.label)) for sample in samples], data.groups("train"))
    mates = (
        mark for s, group in data.splits.groups.items() if group in folds.fold_of for mark in data.marks[s]
    )
    if not folds.judged:
        return {}
    if not setup.card.provenance.labeled.isdisjoint(mates):
        data.remark("There is no cross-validated estimate, since the backbone was trained on these labels.")
        return {}
    logits = setup.learner.cross_validate(
        folds,
        data.groups("unlabeled"),
        lambda task: setup.builder.strategy(setup.stage.strategy, model, task),
    )
    if logits is None:
        return {}
    if folds.lone_classes:
        data.remark(
            f"The estimate leaves out the classes with only one label or group: {some(folds.lone_classes)}."
        )
    labels, rows = setup.strategy.task.labeled.labels, folds.judged
    return {"cross_validation": HeldOut([samples[row] for row in rows], labels[rows], logits[rows])}
