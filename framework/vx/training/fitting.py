"""A stage that fits a head at once, on a frozen backbone's features."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import compress
from typing import cast

import numpy as np
import torch
from torch import Tensor

from vx.data.images import Images
from vx.inference.decision import Decision, linear_head
from vx.inference.folds import Folds
from vx.training.learner import Advance, Learner, Line
from vx.training.strategy import HeadStrategy, Strategy
from vx.training.task import Task


class Fitter(Learner):
    strategy: HeadStrategy
    epochs = 1
    can_cross_validate = True
    memory_settings = ("image_size",)

    def run_epoch(self, number: int, advance: Advance) -> Line:
        model, task = self.strategy.model, self.strategy.task
        images = self._rows(task)
        features = self._features
        weight, bias = self.strategy.fit(features, images.labels)
        model.head.load_state_dict({"weight": weight, "bias": bias})
        return {"loss": task.target.loss(Decision.of(model, task.target).logits(features), images.labels)}

    def used_unlabeled(self) -> bool:
        return self.strategy.uses_unlabeled and len(self.strategy.task.unlabeled) > 0

    def embed(self, images: Images) -> Tensor:
        rows = {key: row for row, key in enumerate(self._rows(self.strategy.task).keys)}
        if rows.keys() >= set(images.keys):
            return self._features[[rows[key] for key in images.keys]]
        return super().embed(images)

    def cross_validate(
        self, folds: Folds, pool_groups: Sequence[str], build: Callable[[Task], Strategy]
    ) -> Tensor:
        """Each fold gets a strategy of its own, which never sees an image of that fold's groups."""
        task, features = self.strategy.task, self._features

        @cache
        def fit(fold: int) -> Decision:
            labeled, pool = folds.teaching(fold), folds.outside(fold, pool_groups)
            rest = replace(
                task,
                labeled=task.labeled[labeled],
                unlabeled=task.unlabeled[pool],
                groups=list(compress(task.groups, labeled.tolist())),
                withheld=True,
            )
            kept = features[torch.from_numpy(np.concatenate([labeled, pool])[: len(features)])]
            return Decision(
                linear_head(*cast(HeadStrategy, build(rest)).fit(kept, self._rows(rest).labels)), task.target
            )

        labeled, pool = features.tensor_split([len(task.labeled)])
        pool_logits = Decision.of(self.strategy.model, task.target).logits(pool)
        for fold in folds.numbers:  # An unlabelled image is judged with the labelled ones of its group.
            hidden = torch.from_numpy(~folds.outside(fold, pool_groups[: len(pool)]))
            pool_logits[hidden] = fit(fold).logits(pool[hidden])
        return torch.cat([folds.logits(labeled, fit), pool_logits])

    @cached_property
    def _features(self) -> Tensor:
        return super().embed(self._rows(self.strategy.task))

    def _rows(self, task: Task) -> Images:
        return task.labeled + task.unlabeled if self.strategy.uses_unlabeled else task.labeled
