from pathlib import Path
from typing import Literal

from pydantic import StrictBool, StrictInt

import vx


def folder(
    *,
    root: Path,
    labels: Path | None = None,
    unlabeled: Path | None = None,
    layout: Literal["auto", "classes", "splits", "flat"] = "auto",
    label_column: str | None = None,
    groups: StrictBool | StrictInt | str = True,
    tags: bool | None = None,
) -> vx.Dataset:
    """Your own images, labelled by their folders or by a CSV file.

    root: Holds class folders, train/val/test folders of them, or images in any arrangement with `labels`.
    labels: A CSV file with a column of files and one of labels. A row with a blank label is unlabelled.
    unlabeled: A folder of more images, without labels.
    layout: What the top folders are: `classes`, `splits`, or `flat` if their names mean nothing.
    label_column: The title of the column of labels, or its number from 1 if there is no header.
    groups: What must stay in one split: a column, a folder level from 1, or a pattern in file names.
    tags: Whether an image may have several labels or class folders. By default, `labels` shows.
    """
    return vx.read_folder(
        root,
        labels=labels,
        unlabeled=unlabeled,
        layout=layout,
        label_column=label_column,
        groups=groups,
        tags=tags,
    )
