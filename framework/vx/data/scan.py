"""Finding the image files below a folder."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from vx.data.dataset import natural
from vx.data.formats import HINTS, SUFFIXES
from vx.errors import UserError, some

JUNK_FOLDERS = {
    "__macosx",
    "__pycache__",
    "@eadir",
    "$recycle.bin",
    "system volume information",
    "lost+found",
}
JUNK_FILES = {"thumbs.db", "desktop.ini", "license", "license.txt", "readme.md", "readme.txt"}

SORTED_MARK = ".vx-sorted"  # A file in a folder of copies that `vx predict` made among the originals.
PREVIEW_MARK = "vx preview"  # In a text chunk, right after the header of the PNG file.

Parts = tuple[str, ...]


def may_be_preview(name: str) -> bool:
    """Only such files are opened to look for the mark, so that scanning stays quick."""
    return "preview" in name.casefold()


def _is_preview(entry: os.DirEntry[str]) -> bool:
    if not may_be_preview(entry.name) or not entry.is_file():
        return False
    with suppress(OSError), Path(entry).open("rb") as file:
        return PREVIEW_MARK.encode() in file.read(80)
    return False


@dataclass
class Scanner:
    """Walks folders in natural order, through links, and remembers what it passed over."""

    in_use: str | None = None  # The name of the labels file.
    passed_over: Counter[str] = field(default_factory=Counter)
    empty_folders: list[Path] = field(default_factory=list)

    def walk(self, folder: Path, parts: Parts = (), above: tuple[Path, ...] = ()) -> Iterator[Parts]:
        """Each image's path below `folder`, in parts."""
        real = folder.resolve()
        if any(ancestor.is_relative_to(real) for ancestor in above):  # A link that leads back up.
            return
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: natural(entry.name))
        except OSError as error:
            raise UserError(f"Can't read the folder {folder}: {error.strerror}.") from error
        names = {entry.name for entry in entries}
        is_run = {"recipe.toml", "splits.csv"} <= names
        if parts and (is_run or SORTED_MARK in names):
            return
        found = False
        for entry in entries:
            if entry.name.startswith(".") or entry.name.casefold() in JUNK_FOLDERS:
                continue
            suffix = Path(entry.name).suffix.lower()
            if os.path.isdir(entry):  # noqa: PTH112  (entry.is_dir raises on a link to itself)
                for image in self.walk(Path(entry), (*parts, entry.name), (*above, real)):
                    found = True
                    yield image
            elif suffix in SUFFIXES:
                if not _is_preview(entry):
                    found = True
                    yield (*parts, entry.name)
            elif entry.name != self.in_use and entry.name.casefold() not in JUNK_FILES:
                self.passed_over[suffix or "without an extension"] += 1
        if parts and not found:
            self.empty_folders.append(folder)

    def notes(self) -> list[str]:
        notes = []
        if self.passed_over:
            kinds = some((f"{count} {kind}" for kind, count in self.passed_over.most_common()), 10)
            hints = sorted({f" {HINTS[kind]}" for kind in self.passed_over if kind in HINTS})
            notes.append(f"Passed over files that vx doesn't read as images: {kinds}.{'.'.join(hints)}")
        if self.empty_folders:
            names = some(f"{folder.parent.name}/{folder.name}" for folder in self.empty_folders)
            notes.append(f"Empty folders, with no images: {names}.")
        return notes
