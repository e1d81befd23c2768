"""What a dataset plugin returns."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vx.errors import UserError, did_you_mean
from vx.targets.target import Target, target_named

Pixels = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Sample:
    """One image: a file, or a uint8 array of shape [H, W] or [H, W, 3].

    Images with the same `group`, such as one patient's, are never split apart.
    `unaided` is the label that a person gave without a model's help, if that differs: "" for none.
    """

    name: str
    source: Path | Pixels
    label: str | None = None
    group: str | None = None
    unaided: str | None = None
    is_reviewed: bool = False  # A person has seen what an audit found in it, and kept it.

    @property
    def own_label(self) -> str | None:
        """The only kind of label that can judge a model."""
        return self.label if self.unaided is None else self.unaided or None


@dataclass
class Dataset:
    """Class names and lists of images.

    vx cuts an empty `validation` or `test` from `train`. Labels in `unlabeled` only measure
    pseudo-labels: no strategy sees them. `notes` are shown to the user and kept with the run.
    `aliases` are other names that folders give the classes, for `vx evaluate`; "" means no class.
    """

    classes: list[str]
    train: list[Sample]
    validation: list[Sample] = field(default_factory=list)
    test: list[Sample] = field(default_factory=list)
    unlabeled: list[Sample] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    aliases: dict[str, str] = field(default_factory=dict)
    target: str = "one_class"  # The kind of label.

    def parts(self) -> dict[str, list[Sample]]:
        return {
            "train": self.train,
            "validation": self.validation,
            "test": self.test,
            "unlabeled": self.unlabeled,
        }

    def samples(self) -> list[Sample]:
        return [sample for part in self.parts().values() for sample in part]

    def label_kind(self) -> Target:
        return target_named(self.target, self.classes)

    def check(self) -> None:
        if not any(self.parts().values()):
            raise UserError("The dataset has no images.")
        known = set(self.classes)
        if len(known) < len(self.classes):
            raise UserError("The dataset lists a class twice.")
        target = self.label_kind()
        for split, samples in self.parts().items():
            for sample in samples:
                if split == "unlabeled" and sample.label is None:
                    continue
                for name in target.classes_in(str(sample.label)) - known:
                    raise UserError(
                        f"{sample.name} in the {split} split has the class '{name}', which training lacks. "
                        f"{did_you_mean(name, known)}"
                    )


def from_arrays(
    images: Iterable[Pixels], labels: Iterable[int], classes: Sequence[str], prefix: str
) -> list[Sample]:
    """Samples named `prefix/0`, `prefix/1` and so on. A negative label means none."""
    return [
        Sample(f"{prefix}/{index}", image, classes[label] if label >= 0 else None)
        for index, (image, label) in enumerate(zip(images, labels, strict=True))
    ]


def describe_counts(classes: int, sizes: Mapping[str, int]) -> str:
    words = {"train": "labelled", "unlabeled": "unlabelled", "validation": "validation", "test": "test"}
    counts = ", ".join(f"{sizes[split]} {word}" for split, word in words.items())
    return f"{classes or 'No'} classes; images: {counts}."


def natural(text: str) -> tuple[list[int | str], str]:
    """A sort key that puts 2 before 10."""
    parts = re.split(r"(\d{1,100})", text.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], text


def clean(text: str) -> str:
    """One spelling for text that looks the same."""
    return " ".join(re.sub("[\0\u200b\ufeff]", "", unicodedata.normalize("NFC", text)).split())
