"""The one reading of a folder of images, with its labels file, for every command."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from vx.data.dataset import Dataset, Sample, clean, natural
from vx.data.labels import read_sheet
from vx.data.layouts import STATE_IT, Layout, Placed, by_split, folders_are_classes, unwrap
from vx.data.named_groups import Groups, column_for, name_groups, without_group_folder
from vx.data.scan import Parts, Scanner
from vx.errors import UserError, did_you_mean, some


def class_folder(parts: Parts) -> str | None:
    return clean(parts[0]) if len(parts) > 1 else None


def read_folder(
    root: Path,
    *,
    labels: Path | Mapping[str, str] | None = None,
    unlabeled: Path | None = None,
    layout: Layout = "auto",
    label_column: str | None = None,
    groups: Groups = True,
    classes: Sequence[str] = (),
    label_of: Callable[[Parts], str | None] = class_folder,
) -> Dataset:
    """Read class folders, split folders of them, or any images with `labels`: a CSV file or a dict by name.

    `label_of` gets an image's path below its split folder, in parts. `classes` fixes their order.
    """
    if layout not in get_args(Layout):
        raise UserError(f"There is no layout '{layout}'. {did_you_mean(str(layout), get_args(Layout))}")
    found, pool, notes = _scan(root, unlabeled)
    splits = by_split(unwrap(found, classes), layout, notes)
    splits["unlabeled"] |= pool
    samples = [*found, *pool]
    sheet, rows = None, {}
    if isinstance(labels, Mapping):
        rows = {sample: labels[sample.name] for sample in samples if sample.name in labels}
    elif labels:
        sheet = read_sheet(Path(labels), samples, label_column, column_for(groups))
        rows = {sample: sheet.labels.get(sample, "") for sample in sheet.rows if sheet.label_columns}
        notes += sheet.notes

    dataset = Dataset(list(classes), [], notes=notes)
    group_of = name_groups(groups, sheet, splits, notes)
    unused: Counter[str] = Counter()
    for split, images in splits.items():
        folders = {}
        if split not in ("unlabeled", "other") and layout != "flat":
            placed = unwrap(without_group_folder(images, groups), dataset.classes)
            folders = {sample: name for sample, parts in placed.items() if (name := label_of(parts))}
        if layout != "classes" and folders:
            folders = _if_classes(folders, images, rows, dataset)
        for sample in images:
            label = rows.get(sample, folders.get(sample)) or None
            sample = replace(sample, label=label, group=group_of.get(sample))
            if label is not None:
                {"validation": dataset.validation, "test": dataset.test}.get(split, dataset.train).append(
                    sample
                )
            elif split in ("train", "unlabeled"):
                dataset.unlabeled.append(sample)
            else:
                unused[sample.name.rpartition("/")[0] or root.name] += 1
        dataset.classes = list(classes) or sorted({str(s.label) for s in dataset.train}, key=natural)
    if unused:
        notes.append(f"Not used, for want of labels: {unused.total()} images in {some(unused)}.")
    return dataset


def _scan(root: Path, unlabeled: Path | None) -> tuple[Placed, Placed, list[str]]:
    scanner = Scanner()
    pool: Placed = {}
    if unlabeled:
        pool = {
            Sample("/".join((unlabeled.name, *p)), unlabeled.joinpath(*p)): p for p in scanner.walk(unlabeled)
        }
        if not pool:
            raise UserError(" ".join([f"There are no images in {unlabeled}.", *scanner.notes()]))
    found = {Sample("/".join(parts), root.joinpath(*parts)): parts for parts in scanner.walk(root)}
    if not found:
        raise UserError(" ".join([f"There are no images in {root}.", *scanner.notes()]))
    if unlabeled and unlabeled != root and unlabeled.is_relative_to(root):
        inside = {sample.source for sample in pool}
        found = {sample: parts for sample, parts in found.items() if sample.source not in inside}
    elif pool:
        inside = {sample.source for sample in found}
        pool = {sample: parts for sample, parts in pool.items() if sample.source not in inside}
    return found, pool, scanner.notes()


def _if_classes(
    folders: dict[Sample, str], images: Placed, rows: dict[Sample, str], dataset: Dataset
) -> dict[Sample, str]:
    """One split's would-be classes, or none if its folders are something else."""
    names = set(folders.values())
    known = {name.casefold() for name in {*dataset.classes, *rows.values()}}
    if len(names) == 1 and min(names).casefold() not in known:
        return {}  # A lone folder such as `images`.
    if folders_are_classes(folders, {sample: rows[sample] for sample in images if sample in rows}):
        return folders
    if folders.keys() - rows.keys():
        dataset.notes.append(
            f"Folder names ({some(sorted(names), 3)}) aren't read as classes, since the labels file doesn't "
            f"use them. If they are, {STATE_IT}."
        )
    return {}
