"""Making a stage ready to learn: its model, its starting weights, its strategy and its card."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_

import numpy as np
import torch

from vx.errors import UserError
from vx.inference.decision import Decision
from vx.inference.hardware import choose_hardware
from vx.inference.model import Model
from vx.inference.provenance import Provenance
from vx.inference.torch_runtime import for_scoring
from vx.inference.weights import load_weights
from vx.recipe.checked import Recipe, Stage
from vx.recipe.stages import TAGS_NOT_TAKEN
from vx.runs.builder import Builder
from vx.runs.card import Card
from vx.runs.data import Data
from vx.runs.leaks import check_unseen
from vx.runs.model_file import Saved, build_model, describe_model, of_network
from vx.training.dry_run import check_size, size_for_patches
from vx.training.fitting import Fitter
from vx.training.learner import Learner, StartingWeights
from vx.training.loop import Trainer
from vx.training.strategy import HeadStrategy, Strategy
from vx.training.task import Task


@dataclass(frozen=True)
class Setup:
    stage: Stage
    learner: Learner
    card: Card
    builder: Builder
    data: Data  # Without what the stage holds back.

    @property
    def strategy(self) -> Strategy:
        return self.learner.strategy

    @cached_property
    def decision(self) -> Decision:
        """Once the stage has its final weights: its head, or else a vote of the labelled images."""
        return self.learner.scoring.decision(self.strategy.result(), self.strategy.task)


def learner_kind(strategy: Strategy) -> type[Learner]:
    return Fitter if isinstance(strategy, HeadStrategy) else Trainer


def set_up(
    recipe: Recipe, data: Data, stage: Stage, earlier: Mapping[str, Saved], download: bool = True
) -> Setup:
    """`earlier` has the stages before. Without `download`, pretrained weights aren't loaded."""
    seed, builder = (recipe.general.seed, recipe.stages.index(stage)), Builder(earlier, download)
    torch.manual_seed(int(np.random.default_rng(seed).integers(2**63)))
    hardware = choose_hardware(recipe.general.device, stage.train.precision)
    data = data.hold_back(stage.train.hold_back)
    try:
        saved = builder.saved(stage.start) if stage.start else None
        model, size = _build(stage, data, saved)
        start = _load(model, stage, data, saved, builder)
        task = Task(
            data.target,
            data.images("train", size),
            data.images("unlabeled", size),
            data.groups("train"),
            stage.train.augment,
            hardware,
            withheld=data.had_pool or not recipe.split.use_unlabeled,
            stage_view_size=stage.train.view_size,
        )
        random_state = torch.get_rng_state()
        strategy = builder.strategy(stage.strategy, model, task)
        has_random_weights = not saved and not start.pretrained
        strategy_drew_numbers = not torch.equal(random_state, torch.get_rng_state())
        if strategy.uses_labels and not (strategy.takes_tags or data.target.is_exclusive):
            raise UserError(TAGS_NOT_TAKEN)
        if strategy.uses_labels and int((task.class_counts > 0).sum()) < 2:
            raise UserError(
                "This strategy needs labelled images of two classes or more. Put them in a folder for each "
                "class, or list them in a CSV file (dataset.labels)."
            )
        if stage.train.freeze_statistics == "auto" and model.load_pretrained and strategy.uses_labels:
            model.freeze_statistics()  # Fine-tuning on few images gains several points from this.
        start = replace(start, has_head=start.has_head and strategy.makes_head)
        learner = learner_kind(strategy)(strategy, stage.train, data.images("validation", size), seed, start)
        learner.drew_numbers |= has_random_weights or strategy_drew_numbers
    except UserError as error:
        raise UserError(f"stage.{stage.name}: {error}") from error
    if not data.is_format_1:  # Such a run passed the guard of its own day.
        check_unseen(builder.inherited, data)
    card = Card(
        classes=data.classes,
        target=data.target_name,
        aliases=data.aliases,
        image_size=size,
        precision=for_scoring(model, size, hardware).precision,
        pooled=model.pooled,
        has_head=strategy.makes_head,
        pretrained=start.pretrained,
        pixel_range=data.pixel_range,
        provenance=reduce(or_, builder.inherited.values(), _learns_from(strategy, data)),
        **describe_model(stage.model),
    )
    return Setup(stage, learner, card, builder, data)


def _build(stage: Stage, data: Data, saved: Saved | None) -> tuple[Model, int]:
    size = stage.train.image_size
    model = build_model(stage.model, len(data.classes), size)
    # Weights that were trained with the edges cut off fit only that size.
    is_bound = (saved and saved.card.image_size == size) or data.is_format_1
    if (whole := size_for_patches(model, size)) != size and not is_bound:
        size, model = whole, build_model(stage.model, len(data.classes), whole)
    check_size(model, size)
    # A head that goes on learning needs the features that it was made for.
    if stage.pools_layers or (saved and saved.card.pooled and _may_keep_head(saved.card, stage, data)):
        model.pool_layers(size)
    return model, size


def _may_keep_head(card: Card, stage: Stage, data: Data) -> bool:
    """A head knows the labels that a stage with `hold_back` mustn't learn from."""
    return card.classes == data.classes and card.target == data.target_name and not stage.train.hold_back


def _load(model: Model, stage: Stage, data: Data, saved: Saved | None, builder: Builder) -> StartingWeights:
    start = StartingWeights(pretrained=model.load_pretrained is not None)
    if saved and stage.start:
        card, weights = saved.card, of_network(saved.weights)
        head_fits = card.has_head and card.pooled == model.pooled and _may_keep_head(card, stage, data)
        # An encoder from an earlier stage is pretrained as much as one from the hub.
        start = StartingWeights(card.pretrained or not card.has_head, head_fits)
        builder.inherited[stage.start] = card.provenance if start.has_head else card.provenance.of_backbone
        if not start.has_head:
            weights = weights | model.head.state_dict(prefix="head.")
        load_weights(model, weights, stage.start)
    else:
        builder.load_pretrained(model, stage.model)
    if stage.train.freeze:
        model.freeze(None if stage.train.freeze is True else stage.train.freeze)
    if stage.train.freeze_statistics is True:
        model.freeze_statistics()
    return start


def _learns_from(strategy: Strategy, data: Data) -> Provenance:
    labeled, pool = data.marks_of("train"), data.marks_of("unlabeled")
    taught = labeled if strategy.uses_labels else frozenset()
    if strategy.model.frozen:
        return Provenance(head=taught)
    if type(strategy).streams is Strategy.streams:  # Any other may take up the pool in a later epoch.
        pool = frozenset()
    return Provenance(labeled=taught, unlabeled=labeled | pool)
