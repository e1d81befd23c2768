"""The estimate for a workspace's model, as a run would give it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vx.arrays import Array
from vx.data.dataset import Sample
from vx.inference.decision import Decision, linear_head
from vx.inference.estimating import Estimate, estimate
from vx.inference.folds import Folds
from vx.inference.scenes import find_scenes
from vx.workspace.workspace import Workspace

FEWEST = 10


@dataclass(frozen=True)
class Estimates:
    titles: tuple[str, str]
    first: Estimate
    second: Estimate
    judged: int


def estimate_from(workspace: Workspace, own: dict[Sample, str]) -> Estimates | None:
    """`own` are the labels that were given unaided. Any others would pass on the model's own opinion."""
    target, catalogue = workspace.target, workspace.catalogue
    samples = workspace.teaching(
        {s: x for s, x in own.items() if target.classes_in(x) <= set(target.classes)}
    )
    classes, groups = [target.classes_in(own[s]) for s in samples], [catalogue.groups[s] for s in samples]
    if len(Folds(classes, groups).judged) < FEWEST:
        return None
    labels, (blend, rows) = target.encode([own[s] for s in samples]), workspace.blend_for(samples)
    indicators, features = target.indicators(labels), blend.features[rows]

    def fit(is_taught: np.typing.NDArray[np.bool_]) -> Decision:
        head = blend.fit(
            rows[is_taught], indicators[is_taught], np.array(groups)[is_taught].tolist(), target.is_exclusive
        )
        return Decision(linear_head(head.weight, head.bias), target)

    whole, taught = fit(np.ones(len(samples), bool)), set(groups)
    others = [s for s in workspace.pool() if s not in own and catalogue.groups[s] not in taught]
    pool_logits = whole.logits(catalogue.features(others))

    def on_folds(names: Sequence[str]) -> list[Estimate]:
        folds = Folds(classes, names)
        if not folds.judged:
            return []
        logits, judged = folds.logits(features, lambda fold: fit(folds.teaching(fold))), folds.judged
        given = logits[judged], labels[judged], [names[row] for row in judged]
        return estimate(whole, *given, pool_logits) if target.is_exclusive else _of_tags(whole, *given)

    found, scenes = on_folds(groups), find_scenes(blend.spaces, features, indicators, groups)
    if scenes != groups and (harder := on_folds(scenes)):
        found = [hard.beside(easy) for hard, easy in zip(harder, found, strict=True)]
    titles = ("Accuracy", "Balanced accuracy") if target.is_exclusive else ("mAP", "Micro F1")
    return Estimates(titles, found[0], found[1], len(samples))


def _of_tags(decision: Decision, logits: Array, labels: Array, groups: list[str]) -> list[Estimate]:
    tags = decision.score(decision.answer_from(logits), labels, groups).tags
    assert tags
    return [Estimate(value, *interval) for _, value, interval, _ in tags.figures()[:2]]
