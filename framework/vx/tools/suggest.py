"""`vx suggest`."""

import os
from dataclasses import dataclass
from pathlib import Path

from vx.arguments import checked
from vx.console import note
from vx.data.decode import check_readable, describe_unreadable
from vx.data.entries import Entry
from vx.data.folders import read_in_full
from vx.data.label_file import LabelFile, check_editable, entries_of, has_text
from vx.data.labels import Sheet, read_sheet
from vx.data.layouts import Layout
from vx.data.table import SPACE
from vx.errors import UserError
from vx.files import atomic
from vx.workspace.backbone import open_encoder
from vx.workspace.catalogue import Catalogue
from vx.workspace.workspace import Workspace


@dataclass(frozen=True)
class Suggestion:
    files: list[str]
    csv: Path


@checked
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
    tags: bool | None = None,
    device: str = "auto",
) -> Suggestion:
    """Add the `count` images most worth labelling to a CSV file, as rows with a blank label.

    `out` defaults to `labels`, or to labels.csv. Rows that it already has stay as they are.
    """
    target = Path(out or labels or "labels.csv").expanduser()
    source = Path(labels).expanduser() if labels else None
    if count < 1 or target.suffix.lower() != ".csv":
        raise UserError("Ask for one image or more, and for a file that ends in .csv.")
    first = source or (target if has_text(target) else None)
    reading = read_in_full(
        Path(folder).expanduser().absolute(), first, layout=layout, label_column=label_column, tags=tags
    )
    dataset, kind = reading.dataset, reading.dataset.label_kind()

    def read_target() -> Sheet | None:
        if not has_text(target):
            return None
        return read_sheet(target, reading.files, label_column, tags=not kind.is_exclusive)

    own = reading.sheet if first == target else read_target()
    if own:
        check_editable(own)
    if own and reading.sheet:
        _check_nothing_is_lost(reading.sheet, own)
    listed = entries_of([sheet for sheet in (reading.sheet, own) if sheet])
    catalogue = Catalogue.read(dataset.train + dataset.unlabeled, open_encoder(model, device))
    workspace = Workspace(catalogue, dataset.target)
    unreadable = {sample.name: why for sample, why in catalogue.unreadable.items()}
    check_readable(unreadable, len(unreadable) + len(catalogue.samples))
    for remark in [*dataset.notes, *describe_unreadable(unreadable)]:
        note(remark, "yellow")
    unlisted = [sample for sample in catalogue.samples if sample.name not in listed]
    if unlisted and all(sample.label for sample in unlisted):
        note("Every other image has its folder's name as a label. These are for labelling afresh.", "yellow")
        for sample in unlisted:
            workspace.label(sample, None)
    for sample in catalogue.samples:
        if sample.name in listed:
            workspace.label(sample, listed[sample.name].label)
    chosen = [sample.name for sample in workspace.next(count, seed)]
    if not chosen:
        raise UserError(f"Every image in {folder} already has a label or a row in {target}.")
    if reading.sheet and reading.sheet.table.delimiter != SPACE and not has_text(target):
        with atomic(target) as copy:  # Its other columns may hold groups and splits.
            copy.write(reading.sheet.table.path.read_bytes())
    # It is read again, since the user may have gone on labelling.
    file, wanted = (
        LabelFile(target, read_target(), label_column, kind),
        listed | dict.fromkeys(chosen, Entry()),
    )
    file.write(
        {
            name: entry
            for name, entry in wanted.items()
            if name not in file.entries or (entry.label and not file.entries[name].label)
        }
    )
    return Suggestion(chosen, target)


def _check_nothing_is_lost(source: Sheet, target: Sheet) -> None:
    if (source.groups.keys() - target.groups.keys()) or (source.splits.keys() - target.splits.keys()):
        raise UserError(
            f"{source.table.path} has groups or splits that {target.table.path} lacks. Leave out --out, or "
            "name a new file."
        )
