"""A cross-validated estimate, for a head that was fitted with nothing held out."""

from collections import Counter
from typing import cast

from torch import Tensor

from vx.console import note
from vx.errors import some
from vx.runs.data import Data
from vx.runs.prepare import Setup, build_strategy
from vx.training.heads import cross_validate
from vx.training.provenance import marks
from vx.training.strategy import HeadStrategy
from vx.training.task import Task


def estimate_by_folds(setup: Setup, data: Data, notes: list[str]) -> tuple[list[int], Tensor] | None:
    """The labelled images that can be judged, and their logits. None if no estimate would be honest."""
    strategy, task, groups = setup.strategy, setup.strategy.task, data.groups("train")
    if not isinstance(strategy, HeadStrategy):
        return None
    judged = set(groups)
    mates = (data.keys[sample] for sample, group in data.splits.groups.items() if group in judged)
    if not setup.card.provenance.labeled.isdisjoint(marks(mates)):
        _remark(
            notes, "There is no cross-validated estimate, since the backbone was trained on these labels."
        )
        return None
    labels = task.labeled.labels.tolist()
    counts = Counter(label for label, _ in set(zip(labels, groups, strict=True)))
    if lone := sorted(label for label, count in counts.items() if count == 1):
        # Without its only group, a class can't be named.
        names = some(data.classes[label] for label in lone)
        _remark(notes, f"The estimate leaves out the classes with only one label or group: {names}.")
    rows = [row for row, label in enumerate(labels) if counts[label] > 1]
    if not rows:
        return None

    def build(rest: Task) -> HeadStrategy:
        return cast(HeadStrategy, build_strategy(setup.stage, strategy.model, rest))

    return rows, cross_validate(build, task, groups, data.groups("unlabeled"))[rows]


def _remark(notes: list[str], text: str) -> None:
    notes.append(text)
    note(text, "yellow")
