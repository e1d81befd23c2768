"""A run's folder: finding it, claiming it and reading it."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from vx.errors import UserError, did_you_mean
from vx.files import PARTIAL, read_json, read_text
from vx.locks import Busy, holding
from vx.runs.scores import extremes
from vx.sheets import read_csv

FORMAT = 2
RUNS = Path("runs")
SCORED = ("cross_validation", "validation", "test")
LOCK = ".lock"


@dataclass(frozen=True)
class Run:
    """A run folder. `result` is its result.json."""

    folder: Path

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def started(self) -> bool:
        return (self.folder / "recipe.toml").is_file() and (
            self.finished or (self.folder / "stages").is_dir()
        )

    @property
    def finished(self) -> bool:
        return (self.folder / "result.json").is_file()

    @property
    def result(self) -> dict[str, Any]:
        if not self.finished:
            raise UserError(f"{self.folder} holds no finished run. `vx list runs` shows the runs here.")
        result: dict[str, Any] = read_json(self.folder / "result.json")
        if not isinstance(result, dict) or not isinstance(result.get("format"), int):
            raise UserError(f"{self.folder / 'result.json'} wasn't written by vx.")
        if result["format"] > FORMAT:
            raise UserError(f"{self.folder} has run format {result['format']}. Upgrade to a newer vx.")
        for scores in (result.get(split) for split in SCORED):
            if scores and result["format"] == 1:
                scores |= {
                    "groups": scores["images"],
                    "balanced_interval": None,
                    **extremes(scores["per_class"]),
                }
        return result

    def accuracy(self, split: str = "test") -> float | None:
        """The accuracy on `validation` or `test`, or None if the run had no such split."""
        if split not in SCORED:
            raise UserError(f"There is no score for '{split}'. {did_you_mean(split, SCORED)}")
        value: float | None = (self.result.get(split) or {}).get("accuracy")
        return value

    def metrics(self) -> list[dict[str, Any]]:
        """The lines of metrics.jsonl."""
        path = self.folder / "metrics.jsonl"
        try:
            lines = [json.loads(line) for line in read_text(path).split("\n") if line.strip()]
            if not lines or not all(map(_is_metrics_line, lines)):
                raise ValueError("it should have a stage, an epoch and its figures on each line")
        except (ValueError, RecursionError) as error:
            raise UserError(f"{path} is damaged ({error}). Restore it from a copy.") from error
        return lines

    def images_record(self) -> dict[str, Any]:
        """images.json, in the present format."""
        path = self.folder / "images.json"
        saved = read_json(path)
        try:
            older = {"format": 1, "groups": {}, "unused": [], "pixel_range": "type", "notes": []}
            rows = [(name, key, label, split) for name, key, label, split in saved["images"]]
            return {key: saved.get(key, value) for key, value in older.items()} | {
                "classes": saved["classes"],
                "images": rows,
            }
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"{path} is damaged. Restore it from a copy.") from error

    def images(self) -> list[tuple[str, str, str | None, str]]:
        """Each image's name, content hash, label and split."""
        rows: list[tuple[str, str, str | None, str]] = self.images_record()["images"]
        return rows

    def groups(self) -> dict[str, str]:
        """Each image's group, by its name."""
        record = self.images_record()
        return {name: record["groups"].get(name, key) for name, key, *_ in record["images"]}

    def left_out(self) -> list[str]:
        path = self.folder / "left_out.csv"
        return [row["file"] for row in read_csv(path, "file")] if path.exists() else []

    def hashes_in(self, *splits: str) -> set[str]:
        """The content hashes of the images in these splits."""
        return {key for _, key, _, split in self.images() if split in splits}

    def score_titles(self) -> dict[str, str]:
        """The keys of `result` that hold scores, each with its title; the most trustworthy last."""
        result = self.result
        how = "kNN accuracy" if result["scored_by"] == "knn" else "accuracy"
        titles = {
            "cross_validation": "Cross-validated estimate",
            "validation": f"Validation {how}",
            "test": f"Test {how}",
        }
        return {split: title for split, title in titles.items() if result.get(split)}


def _is_metrics_line(line: object) -> bool:
    if (
        not isinstance(line, dict)
        or not isinstance(line.get("stage"), str)
        or not isinstance(line.get("epoch"), int)
    ):
        return False
    figures = (value for key, value in line.items() if key.endswith(("loss", "accuracy")))
    return all(isinstance(value, int | float | None) for value in figures)


def open_run(path: str | os.PathLike[str]) -> Run:
    """The run in a folder, or the one that a model file lies in."""
    given = Path(path).expanduser()
    return Run(given.parent if given.is_file() else given)


def find_runs(folder: Path) -> list[Run]:
    """The runs in a folder and up to two levels below it, oldest first."""
    recipes = [path for depth in range(4) for path in folder.glob("*/" * depth + "recipe.toml")]
    runs = [Run(path.parent) for path in sorted(recipes, key=lambda path: path.stat().st_mtime)]
    return [run for run in runs if run.started]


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
