"""Training the default recipe from the app. It runs the same two commands that a user would."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from vx.console import PROGRESS_LINE, command_line
from vx.data.label_file import has_text
from vx.errors import UserError
from vx.runs.claim import default_folder
from vx.runs.folder import Run


@dataclass(frozen=True)
class Outcome:
    status: str = "idle"  # Or running, done or failed.
    lines: list[str] = field(default_factory=list)
    share: float | None = None  # Of the present step.
    command: str = ""


class Finishing:
    def __init__(
        self, folder: Path, labels: Path, init_options: Sequence[str], when_done: Callable[[], None]
    ) -> None:
        self._folder, self._init_options, self._when_done = folder, init_options, when_done
        self._labels, self.outcome = labels, Outcome()
        self.report: Path | None = None
        self._process: subprocess.Popen[str] | None = None

    def start(self) -> None:
        if self.outcome.status != "running":
            self.outcome = Outcome("running")
            threading.Thread(target=self._train, daemon=True).start()

    def stop(self) -> None:
        if self._process:
            self._process.terminate()

    def _train(self) -> None:
        names = (Path("recipe.toml" if n == 1 else f"recipe-{n}.toml") for n in count(1))
        recipe = next(name for name in names if not os.path.lexists(name))
        try:
            labels = ["--labels", self._labels] if has_text(self._labels) else []
            self._call("init", self._folder.absolute(), *labels, *self._init_options, "--out", recipe)
            run = Run(default_folder(recipe.stem, resume=False).absolute())
            self._call("run", recipe, "--out", run.folder)
            result, self.report = run.read_result(), run.folder / "report.html"
            lines = [scores.describe(result.title(split)) for split, scores in result.scores().items()]
            command = command_line("predict", run.folder, "NEW_IMAGES", "--out", "answers.csv")
            self.outcome = Outcome("done", lines[-1].splitlines() if lines else [], 1, command)
        except (UserError, OSError) as error:
            self.outcome = Outcome("failed", [*self.outcome.lines, str(error)])
        finally:
            self._when_done()

    def _call(self, *arguments: object) -> None:
        with subprocess.Popen(
            [sys.executable, "-m", "vx", *map(str, arguments)],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            env=os.environ | {"PYTHONIOENCODING": "utf-8"},
        ) as self._process:
            for line in map(str.rstrip, self._process.stderr or ()):
                lines = [earlier for earlier in self.outcome.lines if not PROGRESS_LINE.search(earlier)]
                share = int(found[1]) / 100 if (found := PROGRESS_LINE.search(line)) else None
                self.outcome = replace(self.outcome, lines=[*lines, line], share=share)
        if self._process.returncode:
            raise UserError(f"`vx {arguments[0]}` didn't finish.")
