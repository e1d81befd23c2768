"""`vx suggest`."""

import csv
import io
import os
from dataclasses import dataclass
from pathlib import Path

import torch

from vx.console import note
from vx.data.copies import pictures_of
from vx.data.dataset import Dataset, Sample, natural
from vx.data.decode import check_readable, describe_unreadable
from vx.data.folders import read_folder
from vx.data.hashes import digest
from vx.data.images import PixelCache
from vx.data.labels import FileFinder, read_labels, read_sheet
from vx.errors import UserError
from vx.files import atomic, read_text
from vx.pages.render import thumbnails, write_page
from vx.sheets import FORMULA, escape, unescape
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
) -> Suggestion:
    """Add the `count` images most worth labelling to a CSV file, and write a page to label them on.

    `out` defaults to `labels`, or to labels.csv. Rows that it already has stay as they are.
    """
    target, source = Path(out or labels or "labels.csv"), Path(labels) if labels else None
    if count < 1 or target.suffix.lower() != ".csv":
        raise UserError("Ask for one image or more, and for a file that ends in .csv.")
    dataset = read_folder(Path(folder).absolute(), labels={})
    samples = dataset.train + dataset.unlabeled
    listed = _read_rows(
        dataset, [path for path in (source, target) if path and (path == source or _has_text(path))]
    )
    known = {sample: str(sample.label) for sample in dataset.train} | {
        s: label for s, label in listed.items() if label
    }
    backbone = open_backbone(model)
    pixels = PixelCache(samples, backbone.size)
    unreadable = {sample.name: why for sample, why in pixels.unreadable.items()}
    check_readable(unreadable, len(samples))
    for remark in dataset.notes + [describe_unreadable(unreadable)] * bool(unreadable):
        note(remark, "yellow")

    taken = [sample for sample in samples if sample in pixels.keys and (sample in known or sample in listed)]
    ordered = list(dict.fromkeys([*taken, *pixels.keys]))
    candidates = [
        ordered[row] for row in sorted(set(pictures_of(pixels.images(ordered)))) if row >= len(taken)
    ]
    if not candidates:
        raise UserError(f"Every image in {folder} already has a label or a row in {target}.")
    classes = sorted(set(known.values()), key=natural)
    numbers = torch.tensor([classes.index(known[s]) if s in known else -1 for s in taken], dtype=torch.long)
    features = backbone.embed(pixels.images(candidates + taken))
    positions = choose(features[: len(candidates)], features[len(candidates) :], numbers, count, seed)
    chosen = [candidates[position] for position in positions]

    # Read again, since the user may have gone on labelling while the images were embedded.
    present = _read_rows(dataset, [target] if _has_text(target) else [])
    rows = (
        listed
        | dict.fromkeys(chosen, "")
        | {s: label for s, label in present.items() if label or s not in listed}
    )
    _append(
        target, {s.name: label for s, label in rows.items() if s not in present or (label and not present[s])}
    )
    return Suggestion(
        [sample.name for sample in chosen], target, _write_page(target, samples, rows, classes, Path(folder))
    )


def _has_text(path: Path) -> bool:
    return path.exists() and bool(read_text(path).strip())


def _read_rows(dataset: Dataset, sheets: list[Path]) -> dict[Sample, str]:
    """Each image that the files list, with its label or a blank."""
    samples = [sample for part in dataset.parts().values() for sample in part]
    finder = FileFinder(samples)
    rows: dict[Sample, str] = {}
    for path in sheets:
        for row in read_sheet(path).rows:
            for sample in finder.find(row.file)[:1]:
                rows.setdefault(sample, "")
        for sample, label in read_labels(path, samples).items():
            if rows.get(sample, "") not in ("", label):
                raise UserError(f"{sample.name} is '{rows[sample]}' in {sheets[0]} but '{label}' in {path}.")
            rows[sample] = label
    return rows


def _append(path: Path, rows: dict[str, str]) -> None:
    """Add rows in the file's own layout, keeping every byte that it has."""
    if not _has_text(path):
        with atomic(path) as file:
            # Excel needs a byte-order mark to read anything but ASCII.
            file.write("file,label\n".encode("utf-8" if "".join(rows).isascii() else "utf-8-sig"))
    content, sheet, added = path.read_bytes(), read_sheet(path), io.StringIO()
    ending = "\r\n" if b"\r\n" in content else "\n"
    writer = csv.writer(added, delimiter=sheet.delimiter, lineterminator=ending)
    for row in rows.items():
        cells = dict(zip(sheet.columns, row, strict=True))
        writer.writerow(escape(cells.get(column, "")) for column in range(len(sheet.header)))
    with atomic(path) as file:
        file.write(content + (ending * (not content.endswith((b"\n", b"\r"))) + added.getvalue()).encode())


def _write_page(
    path: Path, samples: list[Sample], labels: dict[Sample, str], classes: list[str], folder: Path
) -> Path:
    """The page holds the whole sheet, so that what it saves keeps the user's other rows and columns."""
    sheet, finder = read_sheet(path), FileFinder(samples)
    row_of = {
        found[0]: number for number, row in enumerate(sheet.rows) if len(found := finder.find(row.file)) == 1
    }
    waiting = [sample for sample in row_of if not labels.get(sample)]
    return write_page(
        path.with_suffix(".html"),
        "label.html",
        folder=folder.resolve().name,
        pictures=list(zip(waiting, thumbnails(waiting, PICTURE_SIDE), strict=True)),
        formula="^" + FORMULA.pattern,
        data={
            "csv": path.name,
            "key": digest(folder.resolve(), path.resolve()),
            "classes": classes,
            "header": sheet.header,
            "rows": [[unescape(cell) for cell in row.cells] for row in sheet.rows],
            "column": sheet.columns[1],
            "waiting": [row_of[sample] for sample in waiting],
        },
    )
