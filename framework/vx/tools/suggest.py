"""`vx suggest`."""

import itertools
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import torch

from vx.console import note
from vx.data.dataset import Sample, natural
from vx.data.decode import check_readable, describe_unreadable
from vx.data.folders import read_folder
from vx.data.groups import Likeness
from vx.data.hashes import digest
from vx.data.images import PixelCache
from vx.data.label_file import LabelFile, has_text, read_rows
from vx.data.labels import Sheet
from vx.data.layouts import Layout
from vx.errors import UserError
from vx.outputs import Output
from vx.pages.render import thumbnails, write_page
from vx.sheets import FORMULA, unescape
from vx.tools.backbone import open_backbone
from vx.tools.choosing import choose

PICTURE_SIDE = 384


@dataclass(frozen=True)
class Suggestion:
    files: list[str]
    csv: Path
    page: Path


def suggest(
    folder: str | os.PathLike[str],
    count: int,
    *,
    labels: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    model: str | os.PathLike[str] | None = None,
    seed: int = 0,
    layout: Layout = "auto",
    label_column: str | None = None,
    device: str = "auto",
) -> Suggestion:
    """Add the `count` images most worth labelling to a CSV file, and write a page to label them on.

    `out` defaults to `labels`, or to labels.csv. Rows that it already has stay as they are.
    """
    target, source = Path(out or labels or "labels.csv"), Path(labels) if labels else None
    if count < 1 or target.suffix.lower() != ".csv":
        raise UserError("Ask for one image or more, and for a file that ends in .csv.")
    root, sheets = (
        Path(folder).absolute(),
        [path for path in (source, target) if path and (path == source or has_text(path))],
    )
    dataset = read_folder(root, labels=next(iter(sheets), None), layout=layout, label_column=label_column)
    everything = read_folder(root, layout="flat").unlabeled if sheets else dataset.samples()
    file = LabelFile(target, everything, label_column)
    file.check()
    listed = read_rows(sheets, everything, label_column)
    samples = dataset.train + dataset.unlabeled
    backbone = open_backbone(model, device)
    pixels = PixelCache(samples, backbone.size)
    unreadable = {sample.name: why for sample, why in pixels.unreadable.items()}
    check_readable(unreadable, len(samples))
    for remark in dataset.notes + [describe_unreadable(unreadable)] * bool(unreadable):
        note(remark, "yellow")

    taken = {
        sample: listed.get(sample.name) or sample.label or ""
        for sample in pixels.keys
        if sample.label or sample.name in listed
    }
    if len(taken) == len(pixels.keys) and any(sample.name not in listed for sample in taken):
        note(
            "Every image already has its folder's name as a label. These are for labelling afresh.", "yellow"
        )
        taken = {sample: label for sample, label in taken.items() if sample.name in listed}
    candidates = _candidates(Likeness(list(pixels.keys), pixels), taken, count)
    if not candidates:
        raise UserError(f"Every image in {folder} already has a label or a row in {target}.")
    classes = sorted(set(taken.values()) - {""}, key=natural)
    numbers = {name: number for number, name in enumerate(classes)}
    given = torch.tensor([numbers.get(label, -1) for label in taken.values()], dtype=torch.long)
    features = backbone.embed(pixels, [*candidates, *taken])
    positions = choose(features[: len(candidates)], features[len(candidates) :], given, count, seed)
    chosen = [candidates[position].name for position in positions]
    file.add(listed | dict.fromkeys(chosen, ""))
    return Suggestion(chosen, target, _write_page(file.read(), classes, Path(folder)))


def _candidates(likeness: Likeness, taken: Collection[Sample], count: int) -> list[Sample]:
    """One image of each thing that has none taken. If those are too few, one of each such picture."""
    for sets in (likeness.same_thing(), likeness.same_picture()):
        candidates = [members[0] for members in sets if not any(sample in taken for sample in members)]
        if len(candidates) >= count:
            break
    return candidates


def _write_page(sheet: Sheet, classes: list[str], folder: Path) -> Path:
    """The page holds the whole sheet, so that what it saves keeps the user's other rows and columns."""
    table, path = sheet.table, sheet.table.path
    positions = {row.line: position for position, row in enumerate(table.rows)}
    waiting = [sample for sample in sheet.rows if sample not in sheet.labels]
    names = (path.with_name(f"{path.stem}{f'-{n}' if n > 1 else ''}.html") for n in itertools.count(1))
    return write_page(
        next(page for page in (Output(name, "suggest") for name in names) if page.is_free),
        "label.html",
        folder=folder.resolve().name,
        pictures=list(zip(waiting, thumbnails(waiting, PICTURE_SIDE), strict=True)),
        formula="^" + FORMULA.pattern,
        data={
            "csv": path.name,
            "key": digest(folder.resolve(), path.resolve()),
            "classes": classes,
            "header": table.header.cells if table.header else _titles(sheet),
            "rows": [[unescape(cell) for cell in row.cells] for row in table.rows],
            "column": sheet.label_columns[0],
            "waiting": [positions[sheet.rows[sample].line] for sample in waiting],
        },
    )


def _titles(sheet: Sheet) -> list[str]:
    titles = {sheet.table.file_column: "file", sheet.label_columns[0]: "label"}
    return [titles.get(column, "") for column in range(sheet.table.width)]
