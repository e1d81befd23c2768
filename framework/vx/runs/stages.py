"""Training one stage in its folder, from its checkpoint if it has one."""

import io
import time
import zipfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from vx.console import note, progress
from vx.data.store import Store
from vx.errors import UserError
from vx.files import atomic, read_json, write_json
from vx.runs.data import Data
from vx.runs.journal import Journal, measure_round
from vx.runs.model_file import read_model, write_model
from vx.runs.prepare import Saved, Setup
from vx.training import processes
from vx.training.loop import Line, Trainer
from vx.training.strategy import HeadStrategy, Strategy
from vx.training.weights import copy_weights

SAVING_SHARE = 0.04  # The most time that checkpoints may take. Quick epochs share one.
COLLAPSED = 1e-4


@dataclass(frozen=True)
class StageFolder:
    path: Path

    def read_finished(self) -> tuple[dict[str, Any], Saved] | None:
        """The stage's record and its best model, if it has finished."""
        if not (self.path / "stage.json").exists():
            return None
        try:
            return read_json(self.path / "stage.json"), read_model(self.path / "best.safetensors")
        except UserError as error:
            note(f"{error} Training that stage again.", "yellow")
            return None

    def read_checkpoint(self) -> dict[str, Any] | None:
        path = self.path / "checkpoint.pt"
        if not path.exists():
            return None
        try:
            with zipfile.ZipFile(path) as archive:  # torch.load doesn't look at the checksums.
                if archive.testzip():
                    raise zipfile.BadZipFile
            state: dict[str, Any] = torch.load(path, "cpu", weights_only=True)
        except Exception:  # Each kind of damage raises its own.
            note(f"{path} is damaged. Training that stage from its start.", "yellow")
            return None
        return state

    def write_checkpoint(self, state: dict[str, Any]) -> None:
        buffer = io.BytesIO()  # Writing to a file itself, torch.save hides a full disk behind another error.
        torch.save(state, buffer)
        with atomic(self.path / "checkpoint.pt") as file:
            file.write(buffer.getbuffer())


def train_stage(
    setup: Setup, data: Data, folder: StageFolder, journal: Journal
) -> tuple[dict[str, Any], Saved]:
    name, settings = setup.stage.name, setup.stage.train
    began, caching = time.monotonic(), Store.seconds_adding
    validation = data.images("validation", setup.card.image_size)
    trainer = Trainer(setup.strategy, settings, validation, setup.seed, setup.origin)
    if state := processes.on_first(folder.read_checkpoint):
        trainer.load_state_dict(state["trainer"])
        journal.restore(state["lines"])
        began -= state.get("work_seconds", 0)
        note(f"  Resuming after epoch {trainer.standing.epoch}.")
    standing, writes = trainer.standing, processes.rank() == 0
    next_save, saved_best = 0.0, None

    def work_seconds() -> float:
        """Without filling caches, which only the first of several runs has to do."""
        return round(time.monotonic() - began - (Store.seconds_adding - caching), 2)

    with progress(name, trainer.epochs, standing.epoch) as advance:
        for line in trainer.train(advance):
            if "pseudo_labels" in line:
                truth = data.hidden_labels(setup.card.image_size)
                line["pseudo_labels"] = measure_round(line["pseudo_labels"], truth, data.classes)
            journal.add(name, line, trainer.epochs)
            if writes and line["epoch"] and not trainer.finished and (now := time.monotonic()) > next_save:
                if standing.best_weights and saved_best != standing.best_epoch:
                    write_model(folder.path / "best.safetensors", setup.card, standing.best_weights)
                    saved_best = standing.best_epoch
                folder.write_checkpoint(
                    {
                        "trainer": trainer.state_dict(),
                        "lines": journal.of(name),
                        "work_seconds": work_seconds(),
                    }
                )
                journal.save_if_free()
                next_save = now + (time.monotonic() - now) / SAVING_SHARE
    lines = journal.of(name)
    record: dict[str, Any] = {"summary": summarise(setup, trainer, lines, journal), "lines": lines}
    record["summary"]["work_seconds"] = work_seconds()
    for remark in record["summary"]["notes"]:
        note(f"  {remark}", "yellow")
    if writes:
        write_model(folder.path / "best.safetensors", setup.card, standing.best_weights)
        if not isinstance(setup.strategy, HeadStrategy):
            write_model(folder.path / "last.safetensors", setup.card, copy_weights(setup.strategy.result()))
        journal.save_if_free()
        write_json(folder.path / "stage.json", record)
        (folder.path / "checkpoint.pt").unlink(missing_ok=True)
    return record, (setup.card, standing.best_weights)


def summarise(setup: Setup, trainer: Trainer, lines: list[Line], journal: Journal) -> dict[str, Any]:
    key, standing = setup.strategy.scoring.key, trainer.standing
    by_epoch = {line["epoch"]: line for line in lines}
    best, before = by_epoch[standing.best_epoch], by_epoch.get(0, {}).get(key)
    notes = [lines[-1]["note"]] if "note" in lines[-1] else []  # One that held to the end.
    if lines[-1].get("spread", 1) < COLLAPSED:
        notes.append(
            "The encoder has collapsed: all images get nearly the same features. Lower optimizer.lr."
        )
    if standing.best_epoch == 0:
        notes.append("No epoch beat the starting weights on validation, so this stage passes them on.")
    elif before is not None and best[key] <= before and not setup.card.has_head:
        notes.append("The encoder scores no better than it did before this stage.")
    if standing.epoch < trainer.epochs:
        notes.append(f"Stopped early, after {setup.stage.train.patience} validations with no gain.")
    earlier = journal.lines[: -len(lines)]
    return {
        "name": setup.stage.name,
        "strategy": setup.stage.strategy.name,
        "metric": key,
        "scoring": asdict(setup.strategy.scoring),
        "before": before,
        "best": best.get(key),
        "best_balanced": best.get("val_balanced_accuracy"),
        "best_epoch": standing.best_epoch,
        "epochs": standing.epoch,
        "seconds": round(lines[-1]["seconds"] - (earlier[-1]["seconds"] if earlier else 0), 2),
        "steps": sum(line.get("steps", 0) for line in lines),
        "used_unlabeled": _uses_unlabeled(setup.strategy),
        "seeded": setup.seeded or not isinstance(setup.strategy, HeadStrategy) or _has_drawn_numbers(),
        "precision": trainer.hardware.precision,
        "notes": notes,
    }


def _has_drawn_numbers() -> bool:
    """Since the loop last set the seed."""
    return not torch.equal(
        torch.get_rng_state(), torch.Generator().manual_seed(torch.initial_seed()).get_state()
    )


def _uses_unlabeled(strategy: Strategy) -> bool:
    pool = set(strategy.task.unlabeled.keys) - set(strategy.task.labeled.keys)
    if isinstance(strategy, HeadStrategy):
        return strategy.uses_unlabeled and bool(pool)
    return any(not pool.isdisjoint(stream.images.keys) for stream in strategy.streams())
