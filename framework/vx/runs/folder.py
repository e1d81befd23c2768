"""A run's folder: finding it and reading it."""

import html
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vx.arguments import checked
from vx.errors import UserError, did_you_mean
from vx.files import read_json, read_text
from vx.runs.results import FORMAT, SCORED, ImageRecord, ImageRow, RunResult, parse
from vx.sheets import read_csv

RUNS = Path("runs")


@dataclass(frozen=True)
class Run:
    """A run folder. `result` is its result.json."""

    folder: Path

    def __fspath__(self) -> str:
        return str(self.folder)

    def _repr_html_(self) -> str | None:
        """In a notebook, a run shows its report."""
        if not (report := self.folder / "report.html").is_file():
            return None
        page = html.escape(read_text(report))
        return f'<iframe sandbox srcdoc="{page}" style="width: 100%; height: 720px; border: 0"></iframe>'

    @property
    def started(self) -> bool:
        """Whether the folder holds a run, finished or not."""
        return (self.folder / "recipe.toml").is_file() and (
            self.finished or (self.folder / "stages").is_dir()
        )

    @property
    def finished(self) -> bool:
        """Whether the run has its result."""
        return (self.folder / "result.json").is_file()

    @property
    def result(self) -> dict[str, Any]:
        """What result.json holds."""
        return self.read_result().as_json()

    def read_result(self) -> RunResult:
        """`result`, as a typed object."""
        if not self.finished:
            raise UserError(f"{self.folder} holds no finished run. `vx list runs` shows the runs here.")
        result: dict[str, Any] = read_json(self.folder / "result.json")
        if not isinstance(result, dict) or not isinstance(result.get("format"), int):
            raise UserError(f"{self.folder / 'result.json'} wasn't written by vx.")
        if result["format"] > FORMAT:
            raise UserError(f"{self.folder} has run format {result['format']}. Upgrade to a newer vx.")
        for scores in (result.get(split) for split in SCORED):
            if isinstance(scores, dict) and result["format"] == 1:
                scores |= {"groups": scores.get("images"), "balanced_interval": None}
        return parse(RunResult, result, self.folder / "result.json")

    @checked
    def accuracy(self, split: str = "test") -> float | None:
        """The accuracy on `validation` or `test`, or None if the run had no such split."""
        if split not in SCORED:
            raise UserError(f"There is no score for '{split}'. {did_you_mean(split, SCORED)}")
        scores = self.read_result().scores().get(split)
        return scores.accuracy if scores else None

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

    def read_images(self) -> ImageRecord:
        """What images.json holds."""
        path = self.folder / "images.json"
        return parse(ImageRecord, read_json(path), path)

    def images(self) -> list[ImageRow]:
        """Each image's name, content hash, label and split."""
        return self.read_images().images

    def groups(self) -> dict[str, str]:
        """Each image's group, by its name."""
        record = self.read_images()
        return {row.name: record.groups.get(row.name, row.key) for row in record.images}

    def left_out(self) -> list[str]:
        """The names of the images that the run left out."""
        path = self.folder / "left_out.csv"
        return [row["file"] for row in read_csv(path, "file")] if path.exists() else []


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
