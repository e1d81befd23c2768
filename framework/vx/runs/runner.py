"""Running a recipe's stages in order."""

import time
from contextlib import ExitStack, closing

import torch

from vx.console import note
from vx.data.dataset import describe_counts
from vx.recipe.schema import Recipe
from vx.runs.data import Data
from vx.runs.failures import explaining_failures
from vx.runs.finish import finish
from vx.runs.folder import Run, claim
from vx.runs.inputs import recipe_to_resume, record_inputs
from vx.runs.journal import Journal, require_tensorboard
from vx.runs.leaks import check_unseen
from vx.runs.pictures import picture_encoder
from vx.runs.prepare import Saved, rehearse, set_up, start_of
from vx.runs.record import Record
from vx.runs.stages import StageFolder, train_stage
from vx.training import processes
from vx.training.hardware import keep_freed_memory


def execute(recipe: Recipe, run: Run, resume: bool) -> None:
    began = time.monotonic()
    if recipe.general.tensorboard:
        require_tensorboard()
    keep_freed_memory()
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=[]))  # The caller's random numbers stay its own.
        stack.enter_context(torch.enable_grad())
        processes.on_first(lambda: stack.enter_context(claim(run, resume)))
        given = recipe
        recipe = processes.on_first(lambda: recipe_to_resume(run, given) if run.started else given)
        record = processes.on_first(lambda: Record.read(run))
        with processes.first_goes_first():
            data = Data(recipe, record)
        if processes.on_first(lambda: run.finished):
            note(f"{run.folder} has already finished.")
            return
        if not record:
            data.splits.notes += check_unseen(recipe, data)
        note(
            describe_counts(len(data.classes), {name: len(part) for name, part in data.splits.parts.items()})
        )
        for remark in data.splits.notes:
            note(remark, "yellow")
        if resume and not processes.on_first(lambda: run.started):
            note(f"There is nothing to resume in {run.folder}, so this run starts from the beginning.")
        if len(recipe.stages) > 1:
            rehearse(recipe, data)
        _train(recipe, run, data, began)


def _train(recipe: Recipe, run: Run, data: Data, began: float) -> None:
    # The first stage is set up before anything is written, so a mistake in it leaves no folder behind.
    resuming = processes.on_first(lambda: run.started)
    first = None if resuming else set_up(recipe, data, recipe.stages[0], None)
    processes.on_first(lambda: record_inputs(run, recipe, data))
    best: dict[str | None, Saved] = {}
    summaries = []
    with closing(Journal(run.folder, began, recipe.general.tensorboard)) as journal:
        for number, stage in enumerate(recipe.stages, 1):
            folder = StageFolder(run.folder / "stages" / stage.name)
            done = processes.on_first(folder.read_finished)
            setup = first or set_up(recipe, data, stage, best.get(start_of(recipe, stage)), download=not done)
            first = None
            hardware = setup.strategy.task.hardware
            how = (
                "already finished"
                if done
                else f"{stage.strategy.name}, {hardware.device.type}, {hardware.precision}"
            )
            note(f"Stage {number} of {len(recipe.stages)}: {stage.name} ({how})", "bold")
            if setup.card.image_size != stage.train.image_size:
                note(
                    f"  Using {setup.card.image_size} px, so that the model's patches cover the whole image."
                )
            if done:
                journal.restore(done[0]["lines"])
            with explaining_failures(setup):
                record, best[stage.name] = done or train_stage(setup, data, folder, journal)
            summaries.append(record["summary"])
        embedding = picture_encoder(recipe, data, best, hardware)
        finish(run, recipe, data, setup, best[stage.name], summaries, journal, embedding)
