from pathlib import Path

import vx


def folder(*, root: Path, labels: Path | None = None, unlabeled: Path | None = None) -> vx.Dataset:
    """Your own images, labelled by their folders or by a CSV file.

    root: Holds class folders, train/val/test folders of them, or images in any arrangement with `labels`.
    labels: A CSV file with the columns `file` and `label`. Images that it gives no label are unlabelled.
    unlabeled: A folder of more images, without labels.
    """
    return vx.read_folder(root, labels=labels, unlabeled=unlabeled)
