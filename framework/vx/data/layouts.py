"""Telling split folders from class folders and from folders that mean nothing."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Literal

from vx.data.dataset import Sample, clean
from vx.data.scan import Parts
from vx.errors import UserError, some

Layout = Literal["auto", "classes", "splits", "flat"]
Placed = dict[Sample, Parts]  # Each image with the part of its path that is still to be read.

LABELLED = ("labeled", "labelled")
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", *LABELLED), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing", "evaluation"), "test"),
    **dict.fromkeys(("unlabeled", "unlabelled"), "unlabeled"),
}
SETTING = "--layout, or dataset.layout"
FEW_ROWS = 3


def unwrap(images: Placed, classes: Collection[str]) -> Placed:
    """Step into the lone folder that unzipping adds."""
    while images:
        tops = {parts[:1] for parts in images.values()}
        holds_folders = sum(len(parts) > 2 for parts in images.values()) > len(images) / 2
        if len(tops) > 1 or not holds_folders or clean(next(iter(tops))[0]) in classes:
            break
        images = {sample: parts[1:] for sample, parts in images.items() if len(parts) > 1}
    return images


def by_split(images: Placed, layout: Layout, notes: list[str]) -> dict[str, Placed]:
    """Sort images by their split folders. 'other' is for those that no split can take."""
    splits: dict[str, Placed] = {name: {} for name in ("train", "unlabeled", "validation", "test", "other")}
    folders = {} if layout in ("classes", "flat") else _split_folders(images)
    if layout == "auto" and (lone := _is_one_of_the_classes(images, folders)):
        notes.append(f"The folder '{lone}' is no split here. If it should be, set {SETTING}, to 'splits'.")
        folders = {top: split for top, split in folders.items() if split == "unlabeled"}
    rest = "other" if "train" in folders.values() else "train"
    course_layout = False
    for sample, parts in images.items():
        split = folders.get(parts[0]) if len(parts) > 1 else None
        if split:
            parts = parts[1:]
            if split == "train" and len(parts) > 1 and parts[0].casefold().removeprefix("un") in LABELLED:
                course_layout = True
                split, parts = SPLIT_NAMES[parts[0].casefold()], parts[1:]
        splits[split or rest][sample] = parts
    # Beside training/labeled, a lone testing/00 is there only to please torchvision's loader.
    if course_layout and len({parts[0] for parts in splits["test"].values()}) == 1:
        splits["other"] |= splits.pop("test")
    return splits


def _split_folders(images: Placed) -> dict[str, str]:
    """The top folders that are named like splits, and which split each would be."""
    tops = sorted({parts[0] for parts in images.values() if len(parts) > 1})
    found = {top: SPLIT_NAMES[top.casefold()] for top in tops if top.casefold() in SPLIT_NAMES}
    # training_set beside test_set: names that are the same but for their split word.
    families: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for top in tops:
        words = re.split(r"[\W_]+", top.casefold())
        if word := next((word for word in words if word in SPLIT_NAMES), None):
            families[" ".join(other for other in words if other != word)][top] = SPLIT_NAMES[word]
    for family in families.values():
        if "train" in family.values() and len(set(family.values())) > 1:
            found |= family
    return found


def _is_one_of_the_classes(images: Placed, folders: dict[str, str]) -> str | None:
    """In bus, car, train or in exam, homework, test, the split word holds no classes: it is one."""
    named = {top: split for top, split in folders.items() if split != "unlabeled"}
    inside = [parts for parts in images.values() if len(parts) > 1]
    is_a_pair = "train" in named.values() and len(set(named.values())) > 1
    if not named or is_a_pair or all(parts[0] in folders for parts in inside):
        return None
    return next(iter(named)) if all(len(parts) == 2 for parts in inside if parts[0] in named) else None


def folders_are_classes(folders: Mapping[Sample, str], labels: Mapping[Sample, str]) -> bool:
    """Whether a labels file corrects these images' folders, or shows them to be something else.

    `folders` has each image's would-be class, and `labels` all that the file gives in this split.
    """
    names = {name.casefold() for name in folders.values()}
    given = [(folders[s].casefold(), label.casefold()) for s, label in labels.items() if s in folders]
    classes = {label.casefold() for label in labels.values()}
    are_numbered = 2 * sum(bool(re.search(r"\d", name)) for name in names) > len(
        names
    )  # Dates, cameras, patients.
    if not given:
        return not (are_numbered and classes and classes.isdisjoint(names))
    if 2 * sum(own == label for own, label in given) > len(given):
        return True
    strange = sum(label not in names for _, label in given)
    if not strange and not (all(map(str.isdecimal, names)) and len(given) > 1):
        return True
    if are_numbered and classes.isdisjoint(names):
        return False
    if not are_numbered and len(given) <= FEW_ROWS and len(classes - names) == 1:
        return True  # One more class, which no classifier could learn alone.
    if 2 * strange > len(given) > FEW_ROWS and len(classes) > 1:
        return False
    raise UserError(
        f"The folders {some(sorted(set(folders.values())), 3)} may be classes that the labels file corrects, "
        f"or not be classes at all. Say which with {SETTING}: 'classes' or 'flat'."
    )
