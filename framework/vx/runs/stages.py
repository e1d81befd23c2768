"""Taking one stage to its end, from its checkpoint if it has one."""

import time
from dataclasses import asdict

from vx.console import note, progress
from vx.data.store import Store
from vx.inference import processes
from vx.inference.weights import copy_weights
from vx.runs.journal import Journal
from vx.runs.model_file import Saved
from vx.runs.results import StageSummary
from vx.runs.rounds import measure_round
from vx.runs.setup import Setup
from vx.runs.stage_folder import Checkpoint, FinishedStage, StageFolder

SAVING_SHARE = 0.04  # The most time that checkpoints may take. Quick epochs share one.
COLLAPSED = 1e-4


def train_stage(setup: Setup, folder: StageFolder, journal: Journal) -> FinishedStage:
    name, learner, writes = setup.stage.name, setup.learner, processes.rank() == 0
    began = _work_clock()
    checkpoint = processes.on_first(folder.read_checkpoint)
    learner.begin(checkpoint.trainer if checkpoint else None)
    state, next_save, saved_best = learner.state, 0.0, None
    if checkpoint:
        journal.restore(checkpoint.lines)
        began -= checkpoint.work_seconds
        note(f"  Resuming after epoch {state.epoch}.")
    with progress(name, learner.epochs, state.epoch) as advance:
        for line in learner.learn(advance):
            if "pseudo_labels" in line:
                truth = setup.data.hidden_labels()
                line["pseudo_labels"] = measure_round(line["pseudo_labels"], truth, setup.data.target)
            journal.add(name, line, learner.epochs)
            if writes and line["epoch"] and not learner.finished and (now := time.monotonic()) > next_save:
                if state.best_weights and saved_best != state.best_epoch:
                    folder.write_model("best", Saved(setup.card, state.best_weights))
                    saved_best = state.best_epoch
                folder.write_checkpoint(
                    Checkpoint(learner.checkpoint(), journal.of(name), _work_clock() - began)
                )
                journal.save_if_free()
                next_save = now + (time.monotonic() - now) / SAVING_SHARE
    summary = _summarise(setup, journal, _work_clock() - began)
    for remark in summary.notes:
        if remark != journal.lines[-1].get("note"):  # That one was shown when it came.
            note(f"  {remark}", "yellow")
    finished = FinishedStage(summary, journal.of(name), Saved(setup.card, state.best_weights))
    if writes:
        if summary.steps:
            folder.write_model("last", Saved(setup.card, copy_weights(setup.strategy.result())))
        journal.save_if_free()
        folder.write_finished(finished)
    learner.end()
    return finished


def _work_clock() -> float:
    """It stands still while caches are filled."""
    return time.monotonic() - Store.seconds_adding


def _summarise(setup: Setup, journal: Journal, work_seconds: float) -> StageSummary:
    learner, lines = setup.learner, journal.of(setup.stage.name)
    key, state, by_epoch = learner.scoring.key, learner.state, {line["epoch"]: line for line in lines}
    best, before = by_epoch[state.best_epoch], by_epoch.get(0, {}).get(key)
    notes = [lines[-1]["note"]] if "note" in lines[-1] else []  # One that held to the end.
    if lines[-1].get("spread", 1) < COLLAPSED:
        notes.append(
            "The encoder has collapsed: all images get nearly the same features. Lower optimizer.lr."
        )
    if state.best_epoch == 0:
        notes.append("No epoch beat the starting weights on validation, so this stage passes them on.")
    elif before is not None and best[key] <= before and not setup.card.has_head:
        notes.append("The encoder scores no better than it did before this stage.")
    if state.epoch < learner.epochs:
        notes.append(f"Stopped early, after {setup.stage.train.patience} validations with no gain.")
    earlier = journal.lines[: -len(lines)]
    return StageSummary(
        name=setup.stage.name,
        strategy=setup.stage.strategy.name,
        metric=key,
        scoring=asdict(learner.scoring),
        before=before,
        best=best.get(key),
        best_balanced=best.get("val_balanced_accuracy"),
        best_epoch=state.best_epoch,
        epochs=state.epoch,
        seconds=round(lines[-1]["seconds"] - (earlier[-1]["seconds"] if earlier else 0), 2),
        work_seconds=round(work_seconds, 2),
        steps=sum(line.get("steps", 0) for line in lines),
        used_unlabeled=learner.used_unlabeled(),
        seeded=learner.drew_numbers,
        precision=learner.hardware.precision,
        notes=notes,
    )
