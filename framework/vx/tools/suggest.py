"""`vx suggest`."""

import itertools
import os
from dataclasses import dataclass
from pathlib import Path

from vx.console import note
from vx.data.decode import check_readable, describe_unreadable
from vx.data.folders import read_folder
from vx.data.hashes import digest
from vx.data.label_file import LabelFile, has_text, read_rows
from vx.data.labels import Sheet
from vx.data.layouts import Layout
from vx.errors import UserError
from vx.outputs import Output
from vx.pages.render import thumbnails, write_page
from vx.sheets import FORMULA, unescape
from vx.workspace.backbone import open_encoder
from vx.workspace.workspace import Workspace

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
    workspace = Workspace(dataset.train + dataset.unlabeled, open_encoder(model, device), dataset.target)
    unreadable = {sample.name: why for sample, why in workspace.pixels.unreadable.items()}
    check_readable(unreadable, len(unreadable) + len(workspace.samples))
    for remark in [*dataset.notes, *describe_unreadable(unreadable)]:
        note(remark, "yellow")
    unlisted = [sample for sample in workspace.samples if sample.name not in listed]
    if unlisted and all(sample.label for sample in unlisted):
        note("Every other image has its folder's name as a label. These are for labelling afresh.", "yellow")
        for sample in unlisted:
            workspace.label(sample, None)
    for sample in workspace.samples:
        if sample.name in listed:
            workspace.label(sample, listed[sample.name])
    chosen = [sample.name for sample in workspace.next(count, seed)]
    if not chosen:
        raise UserError(f"Every image in {folder} already has a label or a row in {target}.")
    file.add(listed | dict.fromkeys(chosen, ""))
    return Suggestion(chosen, target, _write_page(file.read(), workspace.target.classes, Path(folder)))


def _write_page(sheet: Sheet, classes: list[str], folder: Path) -> Path:
    """The page holds the whole sheet, so that what it saves keeps the user's other rows and columns."""
    table, path = sheet.table, sheet.table.path
    positions = {row.line: position for position, row in enumerate(table.rows)}
    waiting = [sample for sample in sheet.rows if sample not in sheet.labels]
    others = (path.with_name(f"{path.stem}-{number}.html") for number in itertools.count(2))
    names = itertools.chain([path.with_suffix(".html")], others)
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
