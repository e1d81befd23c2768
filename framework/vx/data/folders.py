"""The one reading of a folder of images, with its labels file, for every command."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from vx.arguments import checked
from vx.data.dataset import Dataset, Sample, clean, natural
from vx.data.entries import EXCLUDED, KEPT
from vx.data.labels import Sheet, loosely, read_sheet
from vx.data.layouts import SETTING, Layout, Placed, by_split, folders_are_classes, unwrap
from vx.data.named_groups import Groups, column_for, name_groups, without_group_folder
from vx.data.scan import Parts, Scanner
from vx.data.tagging import join_copies
from vx.errors import UserError, plural, some


def class_folder(parts: Parts) -> str | None:
    return clean(parts[0]) if len(parts) > 1 else None


@dataclass(frozen=True)
class Reading:
    """A dataset, and what an editor of its labels file must know besides."""

    dataset: Dataset
    files: list[Sample]  # Every image that was found, without labels.
    sheet: Sheet | None
    excluded: list[Sample]
    folder_labels: list[dict[Sample, str]]  # For each split whose folders are classes.


@checked
def read_folder(
    root: str | os.PathLike[str],
    *,
    labels: str | os.PathLike[str] | Mapping[str, str] | None = None,
    unlabeled: str | os.PathLike[str] | None = None,
    layout: Layout = "auto",
    label_column: str | None = None,
    groups: Groups = True,
    classes: Collection[str] = (),
    label_of: Callable[[Parts], str | None] = class_folder,
    tags: bool | None = None,
) -> Dataset:
    """Read class folders, split folders of them, or any images with `labels`: a CSV file or a dict by name.

    `label_of` gets an image's path below its split folder, in parts. `classes` fixes their order.
    `tags` says whether an image may have several labels. By default, the labels file shows that.
    """
    return read_in_full(
        root,
        labels,
        unlabeled=unlabeled,
        layout=layout,
        label_column=label_column,
        groups=groups,
        classes=classes,
        label_of=label_of,
        tags=tags,
    ).dataset


def read_in_full(
    root: str | os.PathLike[str],
    labels: str | os.PathLike[str] | Mapping[str, str] | None = None,
    *,
    unlabeled: str | os.PathLike[str] | None = None,
    layout: Layout = "auto",
    label_column: str | None = None,
    groups: Groups = True,
    classes: Collection[str] = (),
    label_of: Callable[[Parts], str | None] = class_folder,
    tags: bool | None = None,
) -> Reading:
    file = Path(labels) if isinstance(labels, str | os.PathLike) else None
    found, pool, notes = _scan(Path(root), Path(unlabeled) if unlabeled else None, file)
    splits = by_split(unwrap(found, classes), layout, notes)
    splits["unlabeled"] |= pool
    samples = [*found, *pool]
    sheet = read_sheet(file, samples, label_column, column_for(groups), tags) if file else None
    rows = (
        {s: labels[s.name] for s in samples if s.name in labels}
        if isinstance(labels, Mapping)
        else _rows(sheet)
    )
    has_tags = bool(tags) or bool(sheet and sheet.has_tags)
    folders: dict[Sample, str] = {}
    copies: set[Sample] = set()
    folder_labels = []
    for split in ("train", "validation", "test") if layout != "flat" else ():
        known = [*classes, *set(folders.values()), *set(rows.values())]
        placed = unwrap(without_group_folder(splits.get(split, {}), groups), known)
        named = {sample: name for sample, parts in placed.items() if (name := label_of(parts))}
        if layout != "classes":
            named = _if_classes(named, placed, rows, known, notes)
        if tags:
            named, others = join_copies(named)
            copies.update(others)
        folder_labels.append(named)
        folders |= named
    if sheet and not folders and groups is True and (title := _lone_class_title(sheet)):
        sheet = read_sheet(sheet.table.path, samples, title, tags=tags)
        rows = _rows(sheet)
        notes.append(f"Labels come from the column '{title}', the only one.")
    notes += sheet.notes if sheet else []
    notes += _describe_mix(folders, rows)
    group_of = name_groups(groups, sheet, splits, notes)
    split_of = {sample: split for split, images in splits.items() for sample in images}
    split_of |= sheet.splits if sheet else {}
    entries = {
        sample: Sample(
            sample.name, sample.source, rows.get(sample, folders.get(sample)) or None, group_of.get(sample)
        )
        for sample in split_of
        if sample not in copies
    }
    dataset = Dataset(list(classes), [], notes=notes, target="tags" if has_tags else "one_class")
    excluded = _fill(dataset, entries, split_of, sheet, Path(root))
    dataset.classes = list(classes) or sorted(
        dataset.label_kind().tally({sample.label for sample in dataset.train}), key=natural
    )
    return Reading(dataset, samples, sheet, excluded, folder_labels)


def _fill(
    dataset: Dataset,
    entries: dict[Sample, Sample],
    split_of: dict[Sample, str],
    sheet: Sheet | None,
    root: Path,
) -> list[Sample]:
    """Put each file's labelled entry into its split, and return those that the labels file leaves out."""
    parts, excluded, unused = dataset.parts(), [], Counter[str]()
    for sample, entry in entries.items():
        split = split_of[sample]
        cells = sheet.entry(sample) if sheet and sheet.own_columns and sample in sheet.rows else None
        if cells:
            entry = replace(entry, unaided=cells.unaided, is_reviewed=cells.review == KEPT)
        if sheet and sample in sheet.predicted:
            entry = replace(entry, unaided="")
        if cells and cells.review == EXCLUDED:
            excluded.append(entry)
        elif entry.label:
            parts[split if split in ("validation", "test") else "train"].append(entry)
        elif split in ("train", "unlabeled"):
            dataset.unlabeled.append(entry)
        else:
            unused[sample.name.rpartition("/")[0] or root.name] += 1
    if unused:
        dataset.notes.append(
            f"Not used, for want of labels: {plural(unused.total(), 'image')} in {some(unused)}. If the top "
            f"folders are classes, set {SETTING}, to 'classes'."
        )
    if excluded:
        dataset.notes.append(f"Left out, as the labels file asks: {plural(len(excluded), 'image')}.")
    return excluded


def _scan(root: Path, unlabeled: Path | None, labels: Path | None) -> tuple[Placed, Placed, list[str]]:
    scanner, pool = Scanner(in_use=labels.name if labels else None), Placed()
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
    if unlabeled and not {sample.name for sample in found}.isdisjoint(sample.name for sample in pool):
        # Labels and records go by name.
        pool = {replace(s, name="/".join((f"{unlabeled.name} (unlabeled)", *p))): p for s, p in pool.items()}
    return found, pool, scanner.notes()


def _lone_class_title(sheet: Sheet) -> str | None:
    """With no other labels, a column with one of these everyday titles holds classes, and not groups."""
    if sheet.label_columns or sheet.group_column is None:
        return None
    title = sheet.table.title(sheet.group_column)
    return title if title.casefold() in ("subject", "group", "case") else None


def _rows(sheet: Sheet | None) -> dict[Sample, str]:
    """Each listed image's label, which may be blank."""
    if not sheet or not sheet.label_columns:
        return {}
    return {sample: sheet.labels.get(sample, "") for sample in sheet.rows}


def _if_classes(
    folders: dict[Sample, str], images: Placed, rows: dict[Sample, str], known: list[str], notes: list[str]
) -> dict[Sample, str]:
    """One split's would-be classes, or none if its folders are something else."""
    names = set(folders.values())
    if not names or (len(names) == 1 and min(names).casefold() not in map(str.casefold, known)):
        return {}  # A lone folder such as `images`.
    if folders.keys() <= rows.keys():
        return {}
    if folders_are_classes(folders, {sample: rows[sample] for sample in images if rows.get(sample)}):
        return folders
    notes.append(
        f"Folder names ({some(sorted(names), 3)}) aren't read as classes, since the labels file has other "
        f"ones. If they are, set {SETTING}, to 'classes'."
    )
    return {}


def _describe_mix(folders: dict[Sample, str], rows: dict[Sample, str]) -> list[str]:
    """Where labels come from both folders and a file, they must be spelt alike."""
    kept = [name for sample, name in folders.items() if sample not in rows]
    given = [label for label in rows.values() if label]
    spellings = {loosely(name): name for name in set(kept)}
    for label in set(given) - set(kept):
        if other := spellings.get(loosely(label)):
            raise UserError(
                f"The labels file has '{label}', and a folder is called '{other}'. Spell them alike."
            )
    if not kept or not rows:
        return []
    return [f"{len(kept)} labels come from folder names, and {len(given)} from the labels file."]
