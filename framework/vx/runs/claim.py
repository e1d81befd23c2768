"""Choosing a run's folder, and holding it for that run alone."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from vx.errors import UserError
from vx.files import PARTIAL
from vx.locks import Busy, holding
from vx.runs.folder import RUNS, Run

LOCK = ".lock"


def default_folder(name: str, resume: bool) -> Path:
    """A new folder runs/NAME, runs/NAME-2 and so on; or, to resume, the latest of them."""
    pattern = re.compile(rf"{re.escape(name)}(?:-(\d+))?")
    taken = {int(m[1] or 1): path for path in RUNS.glob("*") if (m := pattern.fullmatch(path.name))}
    if resume and taken:
        return taken[max(taken)]
    for number in count(max(taken, default=0) + 1):
        folder = RUNS / (name if number == 1 else f"{name}-{number}")
        with suppress(FileExistsError):  # Another run took it just now.
            _make(RUNS, exist_ok=True)
            _make(folder, exist_ok=False)
            return folder
    raise AssertionError


def _make(folder: Path, exist_ok: bool) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=exist_ok)
    except OSError as error:
        if isinstance(error, FileExistsError) and not exist_ok:
            raise
        raise UserError(f"Can't make the folder {folder}: {error.strerror}. Choose another --out.") from error


@contextmanager
def claim(run: Run, resume: bool) -> Iterator[None]:
    """Hold the folder for one run."""
    folder = run.folder
    _make(folder, exist_ok=True)
    if not run.started and not _is_empty(folder):
        raise UserError(f"{folder} isn't empty and holds no run. Choose another --out.")
    lock = ExitStack()
    try:
        lock.enter_context(holding(folder / LOCK))
    except Busy:
        raise UserError(f"Another run is using {folder}. Wait for it, or choose another --out.") from None
    except OSError as error:
        raise UserError(f"Can't write in {folder}: {error.strerror}. Choose another --out.") from error
    try:
        if run.started and not resume:
            cure = "Choose another --out" if run.finished else "Add --resume to continue it, or change --out"
            raise UserError(f"{folder} already holds a run. {cure}.")
        for partial in folder.rglob(f".{'[0-9a-f]' * 32}{PARTIAL}"):
            partial.unlink()
        yield
    finally:
        lock.close()
        if not run.started:  # A run that failed before it began leaves nothing behind.
            with suppress(OSError):
                (folder / LOCK).unlink(missing_ok=True)
                folder.rmdir()


def _is_empty(folder: Path) -> bool:
    return all(
        p.name.startswith(".") or (p.name == "stages" and not any(p.iterdir())) for p in folder.iterdir()
    )
