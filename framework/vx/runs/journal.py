"""Telling of each epoch: in metrics.jsonl, in the terminal and to the loggers."""

import json
import time
from contextlib import suppress
from pathlib import Path

from vx.components.registry import loggers
from vx.console import duration, note
from vx.errors import UserError
from vx.files import write_text
from vx.inference import processes
from vx.recipe.checked import Recipe
from vx.runs.logger import Logger
from vx.runs.results import RunResult
from vx.runs.rounds import describe_round
from vx.training.learner import Line

QUIET_SECONDS = 2  # Epochs shorter than this don't all get a line in the terminal.
SHOWN = {
    "loss": "loss {:.4f}",
    "val_accuracy": "validation {:.1%}",
    "knn_accuracy": "kNN {:.1%}",
    "val_balanced_accuracy": "balanced {:.1%}",
}


class Journal:
    def __init__(self, folder: Path, recipe: Recipe, began: float) -> None:
        self.folder, self.began = folder, began
        self.lines: list[Line] = []
        self._shown = self._saved = 0.0
        chosen = recipe.loggers if processes.rank() == 0 else ()
        self._loggers: list[Logger] = [
            loggers.build(each, folder=folder, recipe=recipe.as_table()) for each in chosen
        ]

    @property
    def seconds(self) -> float:
        """Since the run began, not counting the time that it stood still."""
        return round(time.monotonic() - self.began, 2)

    def restore(self, lines: list[Line]) -> None:
        """Take back the lines of a checkpoint. Any that were written after it will come again."""
        self.lines += lines
        if lines:
            self.began = min(self.began, time.monotonic() - lines[-1]["seconds"])

    def of(self, stage: str) -> list[Line]:
        return [line for line in self.lines if line["stage"] == stage]

    def add(self, stage: str, line: Line, epochs: int) -> None:
        line = {"stage": stage, "epoch": line["epoch"], "seconds": self.seconds} | line
        if "note" in line and all(earlier.get("note") != line["note"] for earlier in self.of(stage)):
            note(f"  {line['note']}", "yellow")
        self.lines.append(line)
        if self.seconds - self._saved > 1:
            self.save_if_free()
        figures = {
            name: value for name, value in line.items() if isinstance(value, int | float) and name != "epoch"
        }
        for logger in self._loggers:
            logger.log(stage, line["epoch"], figures)
        is_due = line["epoch"] in (0, 1, epochs) or self.seconds - self._shown > QUIET_SECONDS
        follows_a_round = len(self.lines) > 1 and "pseudo_labels" in self.lines[-2]
        if "pseudo_labels" in line and line["pseudo_labels"]["of"] and (is_due or not follows_a_round):
            note(f"  {describe_round(line['pseudo_labels'])}")
        if is_due and (line["epoch"] or any(line.get(key) is not None for key in SHOWN)):
            self._shown = self.seconds
            note(f"  {self._describe(line, epochs)}")

    def save(self) -> None:
        self._saved = self.seconds
        if processes.rank() == 0:
            text = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in self.lines)
            write_text(self.folder / "metrics.jsonl", text)

    def save_if_free(self) -> None:
        with suppress(UserError):  # On Windows, a viewer may have the file open just now.
            self.save()

    def finish(self, result: RunResult) -> None:
        for logger in self._loggers:
            try:
                logger.finish(result.as_json())
            except Exception as error:  # The run is complete, whatever a logging service makes of it.
                note(f"The logger {type(logger).__name__} failed at the end: {error}", "yellow")

    def close(self) -> None:
        for logger in self._loggers:
            logger.close()

    def _describe(self, line: Line, epochs: int) -> str:
        parts = [f"epoch {line['epoch']}/{epochs}"]
        parts += [form.format(line[key]) for key, form in SHOWN.items() if line.get(key) is not None]
        first = self.of(line["stage"])[0]
        if line["epoch"] == 0:
            parts.append("(before training)")
        elif first["epoch"] < line["epoch"] < epochs:
            pace = (line["seconds"] - first["seconds"]) / (line["epoch"] - first["epoch"])
            parts.append(f"{duration(pace * (epochs - line['epoch']))} left")
        return "  ".join(parts)
