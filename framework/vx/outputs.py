"""The one guard for the files that commands write: vx replaces only its own unedited output.

A receipt in the cache says which command wrote a path, and what it wrote.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from vx.cache import read_record, write_record
from vx.errors import UserError
from vx.files import atomic

RECEIPTS = "outputs"  # Not among the cache's KINDS, so clearing it keeps them.


@dataclass(frozen=True)
class Output:
    path: Path
    command: str
    owned: bool = False  # It is part of a run's folder, so it is vx's own even with no receipt.

    @property
    def is_free(self) -> bool:
        path = self._real
        if not path.exists():
            return True
        if not path.is_file():
            return False
        receipt = read_record(RECEIPTS, self._name)
        if path.stat().st_size == 0 or (receipt is None and self.owned):
            return True
        return bool(receipt) and receipt["command"] == self.command and receipt["sha256"] == _hash(path)

    def check(self) -> Output:
        """Call this before long work. Writing checks again."""
        if not self.is_free:
            raise UserError(
                f"{self.path} exists, and isn't the unedited output of `vx {self.command}`, so it is kept. "
                f"{'Move or remove it' if self.owned else 'Choose another --out, or remove it'}."
            )
        return self

    @contextmanager
    def open(self, mode: str = "wb") -> Iterator[IO[Any]]:
        self.check()
        with atomic(self._real, mode, None if "b" in mode else "utf-8") as file:
            yield file
            self.check()
        write_record(RECEIPTS, self._name, {"command": self.command, "sha256": _hash(self._real)})

    def write(self, content: bytes | str) -> Path:
        with self.open("w" if isinstance(content, str) else "wb") as file:
            file.write(content)
        return self.path

    @property
    def _real(self) -> Path:
        return Path(os.path.realpath(self.path.expanduser()))

    @property
    def _name(self) -> str:
        return hashlib.sha256(os.fsencode(self._real)).hexdigest()[:32]


def _hash(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"Can't read {path}: {error.strerror}. Choose another --out.") from error
