"""What a stage keeps on disk."""

import io
import zipfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from vx.console import note
from vx.errors import UserError
from vx.files import atomic, read_json, write_json
from vx.runs.model_file import Saved, read_model, write_model
from vx.runs.results import StageSummary, parse
from vx.training.learner import Line


@dataclass(frozen=True)
class FinishedStage:
    summary: StageSummary
    lines: list[Line]
    best: Saved


@dataclass(frozen=True)
class Checkpoint:
    trainer: dict[str, Any]  # The state dicts, which only the learner reads.
    lines: list[Line]
    work_seconds: float = 0


@dataclass(frozen=True)
class StageFolder:
    path: Path

    def read_finished(self) -> FinishedStage | None:
        file = self.path / "stage.json"
        if not file.exists():
            return None
        try:
            saved = parse(dict[str, Any], read_json(file), file)
            summary, lines = (
                parse(StageSummary, saved.get("summary"), file),
                parse(list[Line], saved.get("lines"), file),
            )
            return FinishedStage(summary, lines, read_model(self.path / "best.safetensors"))
        except UserError as error:
            note(f"{error} Training that stage again.", "yellow")
            return None

    def write_finished(self, stage: FinishedStage) -> None:
        self.write_model("best", stage.best)
        write_json(self.path / "stage.json", {"summary": asdict(stage.summary), "lines": stage.lines})
        (self.path / "checkpoint.pt").unlink(missing_ok=True)

    def write_model(self, name: str, saved: Saved) -> None:
        write_model(self.path / f"{name}.safetensors", *saved)

    def read_checkpoint(self) -> Checkpoint | None:
        path = self.path / "checkpoint.pt"
        if not path.exists():
            return None
        try:
            with zipfile.ZipFile(path) as archive:  # torch.load doesn't look at the checksums.
                if archive.testzip():
                    raise zipfile.BadZipFile
            return Checkpoint(**torch.load(path, "cpu", weights_only=True))
        except Exception:  # Each kind of damage raises its own.
            note(f"{path} is damaged. Training that stage from its start.", "yellow")
            return None

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        buffer = io.BytesIO()  # Writing to a file itself, torch.save hides a full disk behind another error.
        torch.save(vars(checkpoint), buffer)
        with atomic(self.path / "checkpoint.pt") as file:
            file.write(buffer.getbuffer())
