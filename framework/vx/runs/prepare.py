"""Building each stage's model and strategy."""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import starmap
from operator import or_
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vx.components.registry import strategies
from vx.errors import UserError
from vx.recipe.schema import Recipe, Stage
from vx.runs.data import Data
from vx.runs.leaks import files_of_model
from vx.runs.model_file import Card, build_model, describe_model, model_path, read_model
from vx.training.hardware import choose_hardware
from vx.training.loop import Origin
from vx.training.model import Model
from vx.training.provenance import Provenance, marks
from vx.training.scoring import Accuracy
from vx.training.strategy import HeadStrategy, Strategy
from vx.training.task import Task
from vx.training.trial import breaks_bfloat16, size_for_patches, try_once
from vx.training.weights import load_weights, read_provenance

Saved = tuple[Card, dict[str, Tensor]]


@dataclass(frozen=True)
class Setup:
    """A stage that is ready to train."""

    stage: Stage
    seed: tuple[int, int]
    strategy: Strategy
    origin: Origin
    card: Card
    seeded: bool  # Whether the seed entered the weights that it starts from.


def set_up(recipe: Recipe, data: Data, stage: Stage, start: Saved | None, download: bool = True) -> Setup:
    """Build a stage's model and strategy. It starts from its `init` file, else `start`, else afresh."""
    seed, size = (recipe.general.seed, recipe.stages.index(stage)), stage.train.image_size
    torch.manual_seed(int(np.random.default_rng(seed).integers(2**63)))
    model = build_model(recipe.model, len(data.classes), size)
    if isinstance(stage.init, Path):
        start = read_model(model_path(stage.init))
    # Weights that were trained with the edges cut off fit only that size.
    is_bound = (start and start[0].image_size == size) or (data.record and data.record.format == 1)
    if (whole := size_for_patches(model, size)) != size and not is_bound:
        size, model = whole, build_model(recipe.model, len(data.classes), whole)
    hardware = choose_hardware(recipe.general.device, stage.train.precision)
    inputs = try_once(model, recipe.model.name, size)
    only_fits_a_head = HeadStrategy in getattr(strategies.load(stage.strategy.name), "__mro__", ())
    if stage.train.view_size and not only_fits_a_head:
        inputs = try_once(model, recipe.model.name, stage.train.view_size, "a view_size")
    if hardware.device.type == "cpu" and any(starmap(breaks_bfloat16, inputs)):
        hardware = hardware.exact
    task = Task(
        data.classes,
        data.images("train", size),
        data.images("unlabeled", size),
        stage.train.augment,
        hardware,
        withheld=not recipe.split.use_unlabeled,
    )
    origin, provenance = Origin(pretrained=model.load_pretrained is not None), Provenance()
    if start:
        card, weights = start
        # An encoder from an earlier stage is pretrained as much as one from the hub.
        origin = Origin(card.pretrained or not card.has_head, card.has_head and card.classes == data.classes)
        provenance = card.provenance if origin.has_head else card.provenance.of_backbone
        if not origin.has_head:
            weights = weights | model.head.state_dict(prefix="head.")
        load_weights(model, weights, stage.init or "the stage before")
    elif model.load_pretrained:
        provenance = reduce(or_, map(read_provenance, files_of_model(recipe)), provenance)
        if download:
            model.load_pretrained()
    random_state = torch.get_rng_state()
    try:
        if stage.train.freeze:
            model.freeze(None if stage.train.freeze is True else stage.train.freeze)
        if stage.train.freeze_statistics:
            model.freeze_statistics()
        strategy = build_strategy(stage, model, task)
        classifies = isinstance(strategy.scoring, Accuracy)
        if classifies and int((task.class_counts > 0).sum()) < 2:
            raise UserError(
                "A classifier needs labelled images of two classes or more. Put them in a folder for each "
                "class, or list them in a CSV file (dataset.labels)."
            )
    except UserError as error:
        raise UserError(f"stage.{stage.name}: {error}") from error
    card = Card(
        classes=data.classes,
        aliases=data.aliases,
        image_size=size,
        has_head=classifies,
        pretrained=origin.pretrained,
        pixel_range=data.pixel_range,
        provenance=provenance | _learns_from(strategy, classifies),
        **describe_model(recipe.model),
    )
    seeded = not (start or model.load_pretrained) or not torch.equal(random_state, torch.get_rng_state())
    return Setup(
        stage, seed, strategy, replace(origin, has_head=origin.has_head and classifies), card, seeded
    )


def build_strategy(stage: Stage, model: Model, task: Task) -> Strategy:
    strategy = strategies.build(stage.strategy, model=model, task=task, class_counts=task.class_counts)
    if not isinstance(strategy, Strategy):
        raise UserError(f"'{stage.strategy.name}' should be a subclass of vx.Strategy.")
    return strategy


def _learns_from(strategy: Strategy, classifies: bool) -> Provenance:
    labeled, pool = marks(strategy.task.labeled.keys), marks(strategy.task.unlabeled.keys)
    if strategy.model.frozen:
        return Provenance(head=labeled if classifies else frozenset())
    if type(strategy).streams is Strategy.streams:  # It trains on the labelled images alone.
        pool = frozenset()
    return Provenance(labeled, pool, labeled) if classifies else Provenance(unlabeled=labeled | pool)


def start_of(recipe: Recipe, stage: Stage) -> str | None:
    """The name of the stage whose weights this one starts from."""
    position = recipe.stages.index(stage)
    if stage.init is not None:
        return stage.init if isinstance(stage.init, str) else None
    return recipe.stages[position - 1].name if position else None


def rehearse(recipe: Recipe, data: Data) -> None:
    """Set every stage up once, so that none fails to start after an earlier one has trained for hours."""
    saved: dict[str | None, Saved] = {}
    for stage in recipe.stages:
        setup = set_up(recipe, data, stage, saved.get(start_of(recipe, stage)), download=False)
        saved[stage.name] = setup.card, setup.strategy.result().state_dict()
