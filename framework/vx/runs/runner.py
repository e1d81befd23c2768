"""Running a recipe's stages in order."""

import time
from contextlib import ExitStack, closing

import torch

from vx.components.registry import REGISTRIES
from vx.console import note
from vx.data.dataset import Dataset, describe_counts
from vx.errors import UserError, did_you_mean
from vx.inference import processes
from vx.inference.hardware import keep_freed_memory
from vx.recipe.checked import Recipe
from vx.runs.choosing import check_judgeable
from vx.runs.claim import claim
from vx.runs.data import Data
from vx.runs.failures import explaining_failures
from vx.runs.finish import finish
from vx.runs.folder import Run
from vx.runs.inputs import record_inputs
from vx.runs.journal import Journal
from vx.runs.model_file import Saved
from vx.runs.resuming import recipe_to_resume
from vx.runs.setup import Setup, set_up
from vx.runs.stage_folder import StageFolder
from vx.runs.stages import train_stage


def execute(given: Recipe, run: Run, resume: bool, dataset: Dataset | None = None) -> None:
    """A `dataset` takes the place of the recipe's. Such a run gets no report, so it needs no pictures."""
    began = time.monotonic()
    keep_freed_memory()
    with ExitStack() as stack:
        in_use = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
        stack.enter_context(torch.random.fork_rng(in_use))  # The caller's random numbers stay its own.
        stack.enter_context(torch.enable_grad())
        processes.on_first(lambda: stack.enter_context(claim(run, resume)))
        resuming = processes.on_first(lambda: run.started)
        recipe = processes.on_first(lambda: recipe_to_resume(run, given)) if resuming else given
        record = processes.on_first(
            lambda: run.read_images() if (run.folder / "images.json").exists() else None
        )
        with processes.first_goes_first():
            data = Data(recipe, record, dataset)
        if processes.on_first(lambda: run.finished):
            note(f"{run.folder} has already finished.")
            return
        _introduce(recipe, data)
        if resume and not resuming:
            note(f"There is nothing to resume in {run.folder}, so this run starts from the beginning.")
        # So that nothing fails to start after a stage has trained for hours.
        if len(recipe.stages) > 1 or recipe.delivery.normal is not None:
            _check_delivery(recipe, data, rehearse(recipe, data))
        # The first stage is set up before anything is written, so a mistake in it leaves no folder behind.
        first = None if resuming else set_up(recipe, data, recipe.stages[0], {})
        processes.on_first(lambda: record_inputs(run, recipe, data))
        journal = stack.enter_context(closing(Journal(run.folder, recipe, began)))
        _train(recipe, run, data, first, journal, with_pictures=dataset is None)


def rehearse(recipe: Recipe, data: Data) -> dict[str, Setup]:
    """Set every stage up, with untrained weights standing in for those of the stages before."""
    setups: dict[str, Setup] = {}
    for stage in recipe.stages:
        earlier = {
            name: Saved(each.card, each.strategy.result().state_dict()) for name, each in setups.items()
        }
        setups[stage.name] = set_up(recipe, data, stage, earlier, download=False)
    return setups


def _check_delivery(recipe: Recipe, data: Data, setups: dict[str, Setup]) -> None:
    normal = recipe.delivery.normal
    if normal is not None and not data.target.is_exclusive:
        raise UserError("delivery.normal is for classes. Each tag gets a threshold of its own.")
    if normal is not None and normal not in data.classes:
        raise UserError(
            f"delivery.normal: there is no class '{normal}'. {did_you_mean(normal, data.classes)}"
        )
    if normal is not None or len(recipe.candidates) > 1:
        for name in recipe.candidates:
            check_judgeable(setups[name], "delivery.best_of" if normal is None else "delivery.normal")


def _introduce(recipe: Recipe, data: Data) -> None:
    note(describe_counts(len(data.classes), data.sizes()))
    for remark in data.splits.notes:
        note(remark, "yellow")
    for name in {
        choice.name
        for choice in (*recipe.choices(), *recipe.loggers)
        if REGISTRIES[choice.kind].hides_built_in(choice.name)
    }:
        note(f"Using {name}, not vx's own of that name.", "yellow")


def _train(
    recipe: Recipe, run: Run, data: Data, first: Setup | None, journal: Journal, with_pictures: bool
) -> None:
    best: dict[str, Saved] = {}
    summaries, candidates = [], {}
    for number, stage in enumerate(recipe.stages, 1):
        folder = StageFolder(run.folder / "stages" / stage.name)
        done = processes.on_first(folder.read_finished)
        setup = first if first and number == 1 else set_up(recipe, data, stage, best, download=not done)
        hardware = setup.learner.hardware
        how = (
            "already finished"
            if done
            else f"{stage.strategy.name}, {hardware.device.type}, {hardware.precision}"
        )
        note(f"Stage {number} of {len(recipe.stages)}: {stage.name} ({how})", "bold")
        if setup.card.image_size != stage.train.image_size:
            note(f"  Using {setup.card.image_size} px, so that the model's patches cover the whole image.")
        if done:
            journal.restore(done.lines)
        with explaining_failures(setup):
            done = done or train_stage(setup, folder, journal)
        best[stage.name] = done.best
        summaries.append(done.summary)
        if stage.name in recipe.candidates:
            candidates[stage.name] = setup
    finish(
        run,
        recipe,
        data,
        [candidates[name] for name in recipe.candidates],
        best,
        summaries,
        journal,
        with_pictures,
    )
