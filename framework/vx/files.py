"""Where vx keeps things, and how it writes them without losing any."""

import errno
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import platformdirs

from vx.errors import UserError

PARTIAL = ".partial"


def data_dir() -> Path:
    """The folder of named datasets: VX_DATA, or the platform's folder for user data."""
    return Path(os.environ.get("VX_DATA") or platformdirs.user_data_dir("vx")).expanduser().absolute()


def cache_dir() -> Path:
    return Path(os.environ.get("VX_CACHE") or platformdirs.user_cache_dir("vx")).expanduser().absolute()


@contextmanager
def atomic(path: Path, mode: str = "wb", encoding: str | None = None) -> Iterator[IO[Any]]:
    """Open a file that replaces `path` only once it is complete and on disk."""
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    text: dict[str, Any] = {"encoding": encoding, "newline": "", "errors": "backslashreplace"}
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open(mode, **(text if encoding else {})) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        cure = "Choose a place that you can write to"
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            cure = "Free some space"
        elif isinstance(error, PermissionError) and path.exists():
            cure = "If another program, such as a spreadsheet, has it open, close it there"
        raise UserError(
            f"Can't write {path}: {error.strerror or error}. Nothing was overwritten. {cure}, then try again."
        ) from error


def write_text(path: Path, text: str) -> None:
    with atomic(path, "w", "utf-8") as file:
        file.write(text)


def write_json(path: Path, value: object, indent: int | None = 2) -> None:
    write_text(path, json.dumps(value, indent=indent, ensure_ascii=False) + "\n")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(
            f"{path} isn't UTF-8 text. Save it again as UTF-8 (in Excel, choose 'CSV UTF-8')."
        ) from error
    except OSError as error:
        raise UserError(f"Can't read {path}: {error.strerror}.") from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Restore it from a copy.") from error
