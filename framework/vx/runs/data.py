"""A recipe's images: decoded, split, and on one range of values."""

from torch import Tensor

from vx.components.registry import Choice, datasets
from vx.data.dataset import Dataset
from vx.data.decode import check_readable, describe_unreadable
from vx.data.depth import PixelRange
from vx.data.images import Images, PixelCache
from vx.data.splits import make_splits
from vx.errors import UserError
from vx.recipe.schema import Recipe
from vx.runs.record import Record


def load_dataset(choice: Choice) -> Dataset:
    dataset = datasets.build(choice)
    if not isinstance(dataset, Dataset):
        raise UserError(f"The dataset '{choice.name}' should return a vx.Dataset.")
    dataset.check()
    return dataset


class Data:
    """A run that has begun keeps the splits and the range of its `record`."""

    def __init__(self, recipe: Recipe, record: Record | None = None) -> None:
        dataset = load_dataset(recipe.dataset)
        first = PixelCache(dataset.samples(), max(stage.train.image_size for stage in recipe.stages))
        unreadable = {sample.name: why for sample, why in first.unreadable.items()}
        check_readable(unreadable, len(unreadable) + len(first.keys))
        self.keys, self.aliases, self.record = first.keys, dataset.aliases, record
        self.pixel_range: PixelRange
        if record:
            self.splits = record.splits_of(dataset, first, recipe.split)
            self.classes, self.pixel_range = record.classes, record.pixel_range
        else:
            self.splits = make_splits(dataset, first, recipe.split, recipe.general.seed)
            self.splits.left_out = first.unreadable | self.splits.left_out
            self.splits.notes[:0] = [
                *dataset.notes,
                *([describe_unreadable(unreadable)] if unreadable else []),
            ]
            training = self.splits.parts["train"] + self.splits.parts["unlabeled"]
            self.classes = dataset.classes
            self.pixel_range = recipe.general.pixel_range or first.range_of(training)
            self.splits.notes += first.describe_range(self.pixel_range)
        self._first = first.in_range(self.pixel_range)
        self._pixels = {first.size: self._first}
        for stage in recipe.stages:
            self._at(stage.train.image_size)

    def images(self, split: str, size: int) -> Images:
        return self._at(size).images(self.splits.parts[split], () if split == "unlabeled" else self.classes)

    def groups(self, split: str) -> list[str]:
        return [self.splits.groups[sample] for sample in self.splits.parts[split]]

    def hidden_labels(self, size: int) -> Tensor:
        """What is known of the unlabelled images' classes, to measure pseudo-labels with."""
        return self._at(size).images(self.splits.parts["unlabeled"], self.classes).labels

    def _at(self, size: int) -> PixelCache:
        if size not in self._pixels:
            self._pixels[size] = self._first.again(size, self._first.pixel_range)
        return self._pixels[size]
