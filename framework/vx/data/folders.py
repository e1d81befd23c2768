"""Reading a dataset from the ways that people arrange folders."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from vx.data.dataset import Dataset, Sample, natural
from vx.data.labels import clean, read_labels
from vx.data.scan import Parts, Scanner
from vx.errors import UserError, some

LABELLED = ("labeled", "labelled")
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", *LABELLED), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing", "evaluation"), "test"),
    **dict.fromkeys(("unlabeled", "unlabelled"), "unlabeled"),
}

Placed = dict[Sample, Parts]  # Each image with the part of its path that is still to be read.


def class_folder(parts: Parts) -> str | None:
    return clean(parts[0]) if len(parts) > 1 else None


def read_folder(
    root: Path,
    *,
    labels: Path | Mapping[str, str] | None = None,
    unlabeled: Path | None = None,
    classes: Sequence[str] = (),
    label_of: Callable[[Parts], str | None] = class_folder,
) -> Dataset:
    """Read class folders, split folders of them, or any images with `labels`: a CSV file or a dict by name.

    `label_of` gets an image's path below its split folder, in parts. `classes` fixes their order.
    """
    scanner = Scanner()
    pool = [
        Sample("/".join((unlabeled.name, *parts)), unlabeled.joinpath(*parts))
        for parts in (scanner.walk(unlabeled) if unlabeled else ())
        if unlabeled
    ]
    if unlabeled and not pool:
        raise UserError(" ".join([f"There are no images in {unlabeled}.", *scanner.notes()]))
    found = {Sample("/".join(parts), root.joinpath(*parts)): parts for parts in scanner.walk(root)}
    if not found:
        raise UserError(" ".join([f"There are no images in {root}.", *scanner.notes()]))
    if unlabeled and unlabeled != root and unlabeled.is_relative_to(root):
        inside = {sample.source for sample in pool}
        found = {sample: parts for sample, parts in found.items() if sample.source not in inside}
    else:
        inside = {sample.source for sample in found}
        pool = [sample for sample in pool if sample.source not in inside]

    typed = None
    if isinstance(labels, Mapping):
        typed = {sample: labels[sample.name] for sample in [*found, *pool] if sample.name in labels}
    elif labels:
        typed = read_labels(labels, [*found, *pool])
    splits = _by_split(_unwrap(found, set(classes)), has_csv=typed is not None)
    splits["unlabeled"] |= dict.fromkeys(pool, ())
    dataset = Dataset(list(classes), [], notes=scanner.notes())
    unused: Counter[str] = Counter()
    for split, images in splits.items():
        # Beside a CSV file, class folders still label the held-out splits, and training if there is a pool.
        may_use_folders = split in ("validation", "test") or (
            split == "train" and (typed is None or bool(splits["unlabeled"]))
        )
        uses_folders = may_use_folders and (typed is None or typed.keys().isdisjoint(images))
        for sample, parts in _unwrap(images, set(dataset.classes)).items():
            label = label_of(parts) if uses_folders else (typed or {}).get(sample)
            if label is not None:
                held_out = {"validation": dataset.validation, "test": dataset.test}
                held_out.get(split, dataset.train).append(replace(sample, label=label))
            elif split in ("train", "unlabeled"):
                dataset.unlabeled.append(sample)
            else:
                unused[sample.name.rpartition("/")[0] or root.name] += 1
        dataset.classes = list(classes) or sorted({str(s.label) for s in dataset.train}, key=natural)
    unread = {splits["train"][s][0] for s in dataset.unlabeled if len(splits["train"].get(s, ())) > 1}
    if len(unread) > 1:
        dataset.notes.append(
            f"Labels come from the CSV file. Folder names ({some(sorted(unread), 3)}) aren't used."
        )
    if unused:
        dataset.notes.append(f"Not used, for want of labels: {unused.total()} images in {some(unused)}.")
    return dataset


def _unwrap(images: Placed, classes: set[str]) -> Placed:
    """Step into the lone folder that unzipping adds."""
    while images:
        tops = {parts[:1] for parts in images.values()}
        holds_folders = sum(len(parts) > 2 for parts in images.values()) > len(images) / 2
        if len(tops) > 1 or not holds_folders or clean(next(iter(tops))[0]) in classes:
            break
        images = {sample: parts[1:] for sample, parts in images.items() if len(parts) > 1}
    return images


def _split_folders(images: Placed, has_csv: bool) -> dict[str, str]:
    """Which of the top folders are splits, and which split each is."""
    tops = {parts[0] for parts in images.values() if len(parts) > 1}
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
    # In bus, car, train or in valid, invalid, the lone split word holds no classes: it is one.
    named = [top for top, split in found.items() if split != "unlabeled"]
    is_lone = len(named) == 1 and found[named[0]] != "test" and bool(tops - found.keys())
    if is_lone and not has_csv and all(len(parts) == 2 for parts in images.values() if parts[0] == named[0]):
        del found[named[0]]
    return found


def _by_split(images: Placed, has_csv: bool) -> dict[str, Placed]:
    """Sort images by their split folders. 'other' is for those that no split can take."""
    splits: dict[str, Placed] = {name: {} for name in ("train", "unlabeled", "validation", "test", "other")}
    folders = _split_folders(images, has_csv)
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
