"""The runs in a folder, with their scores."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from vx.errors import UserError
from vx.runs.folder import Run


@dataclass(frozen=True)
class ListedRun:
    folder: str
    status: Literal["finished", "unfinished", "unreadable"]
    cross_validation: float | None = None
    validation: float | None = None
    test: float | None = None
    seconds: float | None = None


def list_runs(folder: Path) -> list[ListedRun]:
    """Those in a folder and up to three levels below it, oldest first."""
    recipes = [path for depth in range(4) for path in folder.glob("*/" * depth + "recipe.toml")]
    runs = [Run(path.parent) for path in sorted(recipes, key=lambda path: path.stat().st_mtime)]
    return [_listed(run) for run in runs if run.started]


def _listed(run: Run) -> ListedRun:
    if not run.finished:
        return ListedRun(str(run.folder), "unfinished")
    try:
        result = run.read_result()
    except UserError:
        return ListedRun(str(run.folder), "unreadable")
    accuracies = {split: scores.accuracy for split, scores in result.scores().items()}
    return ListedRun(str(run.folder), "finished", seconds=result.seconds, **accuracies)
