"""A recipe's images: decoded, split, and on one range of values."""

import copy
from dataclasses import replace
from typing import Self

import torch
from torch import Tensor

from vx.components.registry import Choice, datasets
from vx.console import note
from vx.data.dataset import Dataset
from vx.data.decode import check_readable, describe_unreadable
from vx.data.depth import PixelRange
from vx.data.images import Images
from vx.data.pixels import PixelCache
from vx.data.splits import classes_by_group, deal, make_splits
from vx.errors import UserError
from vx.recipe.checked import Recipe
from vx.runs.record import as_recorded, recorded_dataset, recorded_splits
from vx.runs.results import ImageRecord
from vx.targets.target import target_named

HOLD_BACK_SEED = -1  # No split has it, so the lots are drawn afresh.


def load_dataset(choice: Choice) -> Dataset:
    dataset = datasets.build(choice)
    if not isinstance(dataset, Dataset):
        raise UserError(f"The dataset '{choice.name}' should return a vx.Dataset.")
    dataset.check()
    return dataset


class Data:
    """A run that has begun keeps the splits and the range of its `record`."""

    def __init__(
        self, recipe: Recipe, record: ImageRecord | None = None, dataset: Dataset | None = None
    ) -> None:
        # Format 1 read some folders otherwise, so there the record says what is what.
        self.is_format_1 = record is not None and record.format == 1
        if record and self.is_format_1:
            dataset = recorded_dataset(recipe.dataset, record)
        dataset = dataset or load_dataset(as_recorded(recipe.dataset, record))
        first = PixelCache(dataset.samples(), max(stage.train.image_size for stage in recipe.stages))
        unreadable = {sample.name: why for sample, why in first.unreadable.items()}
        check_readable(unreadable, len(unreadable) + len(first.keys))
        self.keys, self.aliases, self.record = first.keys, dataset.aliases, record
        self.had_pool = bool(dataset.unlabeled)  # Held-out groups may yet take all of it.
        self.marks = first.marks()
        self.pixel_range: PixelRange
        if record:
            self.splits = recorded_splits(record, dataset, first, recipe.split)
            self.classes, self.pixel_range = record.classes, record.pixel_range
        else:
            self.splits = make_splits(dataset, first, recipe.split, recipe.general.seed)
            self.splits.left_out = first.unreadable | self.splits.left_out
            self.splits.notes[:0] = dataset.notes + describe_unreadable(unreadable)
            training = self.splits.parts["train"] + self.splits.parts["unlabeled"]
            self.classes = dataset.classes
            self.pixel_range = recipe.general.pixel_range or first.range_of(training)
            self.splits.notes += first.describe_range(self.pixel_range)
        self.target_name, self.target = dataset.target, target_named(dataset.target, self.classes)
        self._pixels = first.in_range(self.pixel_range)
        for stage in recipe.stages:  # Now, while other processes wait for the cache.
            self._pixels.resized(stage.train.image_size)

    def images(self, split: str, size: int) -> Images:
        samples = self.splits.parts[split]
        labels = self.target.encode([None if split == "unlabeled" else sample.label for sample in samples])
        return Images.of(self._pixels.resized(size), samples, labels)

    def groups(self, split: str) -> list[str]:
        return [self.splits.groups[sample] for sample in self.splits.parts[split]]

    def hold_back(self, share: float) -> Self:
        """The same images, without about this share of the labelled groups."""
        if not share:
            return self
        parts, groups = self.splits.parts, self.splits.groups
        dealt = deal(
            classes_by_group(parts["train"], groups, self.target),
            {"test": share, "validation": 0},
            HOLD_BACK_SEED,
        )
        rest = copy.copy(self)
        kept = {
            name: [s for s in parts[name] if dealt.get(groups[s]) != "test"]
            for name in ("train", "unlabeled")
        }
        rest.splits = replace(self.splits, parts=parts | kept)
        return rest

    def marks_of(self, split: str) -> frozenset[str]:
        return frozenset(mark for sample in self.splits.parts[split] for mark in self.marks[sample])

    def sizes(self) -> dict[str, int]:
        return {split: len(samples) for split, samples in self.splits.parts.items()}

    def hidden_labels(self) -> Tensor:
        """What is known of the unlabelled images' classes, to measure pseudo-labels with."""
        return torch.from_numpy(self.target.encode([s.label for s in self.splits.parts["unlabeled"]]))

    def remark(self, text: str) -> None:
        """Tell the user once, and keep it with the run."""
        if text not in self.splits.notes:
            self.splits.notes.append(text)
            note(text, "yellow")
