"""`vx predict --copy-to`: a copy of each image in a folder named after its answer."""

import filecmp
import os
import re
import shutil
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from pathlib import Path

from vx.data.decode import Source
from vx.data.scan import SORTED_MARK
from vx.errors import UserError, some
from vx.files import PARTIAL, atomic, write_text

# What a file system would obey or refuse. Windows also keeps some names for devices.
UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*\ud800-\udfff]|^\.|[. ]$')
RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
MAX_NAME_BYTES = 200


class Sorter:
    def __init__(
        self, home: Path, answers: Iterable[str], classes_in: Callable[[str], Iterable[str]]
    ) -> None:
        """`answers` are all the names that need a folder, and `classes_in` gives those of one label."""
        self._home, self._classes_in = home.expanduser().resolve(), classes_in
        self._folders = _folder_names(answers)
        self._taken: set[Path] = set()
        self._next_number: dict[Path, int] = {}
        self._counts = Counter[str]()
        self._earlier: defaultdict[str, list[Path]] = defaultdict(list)  # The files that are there, by name.
        if os.path.lexists(self._home) and not self._home.is_dir():
            raise UserError(f"--copy-to names a folder, and {home} is a file.")
        for name in self._folders.values():
            if (self._home / name).is_symlink():
                raise UserError(f"{self._home / name} is a link, so copies would land elsewhere. Remove it.")
            for partial in (self._home / name).glob(f".{'[0-9a-f]' * 32}{PARTIAL}"):
                partial.unlink()
            for file in (self._home / name).glob("*"):
                self._earlier[file.name].append(file)

    def keep_apart_from(self, inputs: Iterable[Path]) -> None:
        """Inside an input folder, the copies are marked, so that they aren't read as new images."""
        for path in inputs:
            if path.resolve() == self._home or self._is_sorted(path):
                raise UserError(
                    f"The copies would land among the images of {path}. Choose another --copy-to."
                )
            if self._home.is_relative_to(path.resolve()) and not any(self._home.glob("*")):
                write_text(
                    self._home / SORTED_MARK, "vx passes over this folder when it reads the one above.\n"
                )

    def without_copies(self, sources: Iterable[Source]) -> Iterator[Source]:
        """The folder may lie inside the one that is being sorted."""
        for source in sources:
            if not isinstance(source, Path):
                raise UserError("copy_to sorts files, so give paths and not images in memory.")
            if not self._is_sorted(source):
                yield source

    def copy(self, file: Path, label: str) -> None:
        folders = [self._folders[name] for name in self._classes_in(label)]
        try:
            for earlier in self._earlier.get(file.name, ()):
                if earlier.parent.name not in folders and filecmp.cmp(file, earlier, shallow=False):
                    raise UserError(
                        f"{file} is already in {earlier.parent}, but its answer is now '{label}'. Choose a "
                        "new --copy-to, so that no image ends up under two answers."
                    )
            for folder in folders:
                self._copy(file, self._home / folder / file.name)
        except OSError as error:
            raise UserError(
                f"Can't copy {file}: {error.strerror}. Run the command again to go on."
            ) from error
        self._counts.update(folders)

    def describe(self) -> str:
        counts = some((f"{name}: {count}" for name, count in self._counts.most_common()), 12)
        return f"Copies are in {self._home} ({counts or 'none'})."

    def _copy(self, file: Path, wanted: Path) -> None:
        for number in count(self._next_number.get(wanted, 1)):
            target = wanted if number == 1 else wanted.with_stem(f"{wanted.stem}-{number}")
            if target in self._taken:
                continue
            if not os.path.lexists(target):
                with file.open("rb") as original, atomic(target) as copy:
                    shutil.copyfileobj(original, copy)
                os.utime(target, ns=(file.stat().st_atime_ns, file.stat().st_mtime_ns))
            elif not (target.is_file() and filecmp.cmp(file, target, shallow=False)):  # Else it is done.
                continue
            self._taken.add(target)
            if number == self._next_number.get(wanted, 1):
                self._next_number[wanted] = number + 1
            return

    def _is_sorted(self, path: Path) -> bool:
        real = path.resolve()
        inside = real.relative_to(self._home).parts if real.is_relative_to(self._home) else ()
        return bool(inside) and inside[0] in self._folders.values()


def _folder_names(answers: Iterable[str]) -> dict[str, str]:
    """No two are alike, even where a file system ignores case. Names that are safe as they are come first."""
    safe = {answer: _safe(answer) for answer in answers}
    names, taken = {}, set()
    for answer in sorted(safe, key=lambda answer: safe[answer] != answer):
        choices = (safe[answer] if number == 1 else f"{safe[answer]}-{number}" for number in count(1))
        names[answer] = next(name for name in choices if _folded(name) not in taken)
        taken.add(_folded(names[answer]))
    return names


def _safe(name: str) -> str:
    short = name.encode(errors="replace")[:MAX_NAME_BYTES].decode(errors="ignore")
    safe = UNSAFE.sub("_", short)
    return f"_{safe}" if RESERVED.fullmatch(safe) else safe


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
