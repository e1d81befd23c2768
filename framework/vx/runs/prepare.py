"""From a recipe to its split, decoded images and to each stage's strategy."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import starmap
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vx.components.registry import Choice, datasets, strategies
from vx.data.dataset import Dataset
from vx.data.images import Images, PixelCache
from vx.data.splits import HELD_OUT, make_splits
from vx.errors import UserError
from vx.recipe.schema import Recipe, Stage, plain_values
from vx.runs.folder import Run
from vx.runs.model_file import Card, build_model, describe_model, model_path, read_model
from vx.training.hardware import choose_hardware
from vx.training.loop import Origin
from vx.training.scoring import Accuracy
from vx.training.strategy import HeadStrategy, Strategy
from vx.training.task import Task
from vx.training.trial import breaks_bfloat16, try_once
from vx.training.weights import load_weights

Saved = tuple[Card, dict[str, Tensor]]


def load_dataset(choice: Choice) -> Dataset:
    dataset = datasets.build(choice)
    if not isinstance(dataset, Dataset):
        raise UserError(f"The dataset '{choice.name}' should return a vx.Dataset.")
    dataset.check()
    return dataset


class Data:
    """A recipe's images, split, at each size that its stages use."""

    def __init__(self, recipe: Recipe, arrivals: Mapping[str, int] | None = None) -> None:
        dataset = load_dataset(recipe.dataset)
        samples = [sample for part in dataset.parts().values() for sample in part]
        sizes = sorted({stage.train.image_size for stage in recipe.stages}, reverse=True)
        self._pixels = {size: PixelCache(samples, size) for size in sizes}
        pixels = self._pixels[sizes[0]]
        self.keys = pixels.keys
        # A dataset is known by its first path, so that its other options can change without moving images.
        paths = (value for value in recipe.dataset.options.values() if isinstance(value, Path))
        identity = next(paths, plain_values(recipe.dataset))
        self.splits = make_splits(dataset, pixels, recipe.split, recipe.general.seed, identity, arrivals)
        self.classes, self.aliases = dataset.classes, dataset.aliases
        for stage in recipe.stages:
            if isinstance(stage.init, Path):
                self._check_unseen(model_path(stage.init))

    def _check_unseen(self, model: Path) -> None:
        """An earlier run may have trained on what this one holds out."""
        homes = (Run(folder) for folder in model.parents[:3])
        earlier = next((run for run in homes if (run.folder / "images.json").exists()), None)
        if earlier is None:
            return
        held_out = {self.keys[sample] for split in HELD_OUT for sample in self.splits.parts[split]}
        seen = held_out & earlier.hashes_in("train", "unlabeled")
        if seen & earlier.hashes_in("train") and read_model(model)[0].has_head:
            raise UserError(
                f"{model} was trained on {len(seen)} of the images that this run holds out, so its scores "
                "would be too high. Use that run's seed and [split], or make its training a stage here."
            )
        if seen:
            self.splits.notes.append(f"{model} has seen {len(seen)} held-out images, without their labels.")

    def images(self, split: str, size: int) -> Images:
        return self._pixels[size].images(
            self.splits.parts[split], () if split == "unlabeled" else self.classes
        )

    def hidden_labels(self, size: int) -> Tensor:
        """What is known of the unlabelled images' classes, to measure pseudo-labels with."""
        return self._pixels[size].images(self.splits.parts["unlabeled"], self.classes).labels


@dataclass(frozen=True)
class Setup:
    """A stage that is ready to train."""

    stage: Stage
    seed: tuple[int, int]
    strategy: Strategy
    origin: Origin
    card: Card


def set_up(recipe: Recipe, data: Data, stage: Stage, start: Saved | None, download: bool = True) -> Setup:
    """Build a stage's model and strategy. It starts from its `init` file, else `start`, else afresh."""
    seed, size = (recipe.general.seed, recipe.stages.index(stage)), stage.train.image_size
    torch.manual_seed(int(np.random.default_rng(seed).integers(2**63)))
    model = build_model(recipe.model, len(data.classes), size)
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
    if isinstance(stage.init, Path):
        start = read_model(model_path(stage.init))
    origin = Origin(pretrained=model.load_pretrained is not None)
    if start:
        card, weights = start
        origin = Origin(card.pretrained, card.has_head and card.classes == data.classes)
        if not origin.has_head:
            weights = weights | model.head.state_dict(prefix="head.")
        load_weights(model, weights, stage.init or "the stage before")
    elif model.load_pretrained and download:
        model.load_pretrained()
    try:
        if stage.train.freeze:
            model.freeze(None if stage.train.freeze is True else stage.train.freeze)
        if stage.train.freeze_statistics:
            model.freeze_statistics()
        strategy = strategies.build(stage.strategy, model=model, task=task, class_counts=task.class_counts)
        if not isinstance(strategy, Strategy):
            raise UserError(f"'{stage.strategy.name}' should be a subclass of vx.Strategy.")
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
        **describe_model(recipe.model),
    )
    return Setup(stage, seed, strategy, replace(origin, has_head=origin.has_head and classifies), card)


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
