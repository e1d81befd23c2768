"""What `vx init --minutes` has time for on this machine."""

import time
from dataclasses import dataclass

import torch

from vx.inference.hardware import Hardware
from vx.inference.model import place
from vx.inference.runtime import runtime_for
from vx.recipe.bundled import recipes_folder
from vx.recipe.load import default_tables, load_recipe
from vx.recipe.toml import read_tables
from vx.runs.model_file import build_model

STAGE_SECONDS, READING_SECONDS = 12, 0.004  # Loading and judging a stage; reading an image for it.
SIDE_POWER = 2.2  # Time grows a little faster than the pixels, because of attention.
TRAINING_COST = 3.3  # Of a step on an image, over embedding it.
HELD_BACK = 0.25
TUNING_LABELS, TUNING_EPOCHS = 200, range(3, 31)  # With fewer of either, fine-tuning can't show a gain.


@dataclass(frozen=True)
class Trial:
    name: str
    architecture: str
    image_size: int


@dataclass(frozen=True)
class Plan:
    trials: list[Trial]
    tuning_epochs: int
    seconds: float


def plan(minutes: float, images: int, labels: int, hardware: Hardware) -> Plan:
    """The default head, each further trial at the first of its sizes that still fits, then fine-tuning."""
    default = default_tables()
    architecture, size = default["model"]["architecture"], default["stage"][0]["image_size"]
    listed = read_tables(recipes_folder() / "templates" / "trials.toml")["trial"]
    paces = {
        name: _seconds_an_image(name, size, hardware)
        for name in {architecture, *(trial["architecture"] for trial in listed)}
    }

    def cost(name: str, side: int) -> float:
        return STAGE_SECONDS + images * (READING_SECONDS + paces[name] * float((side / size) ** SIDE_POWER))

    spent, trials = cost(architecture, size), []
    for trial in listed:
        name = trial["architecture"]
        if side := next((s for s in trial["image_sizes"] if spent + cost(name, s) <= 60 * minutes), None):
            trials.append(Trial(trial["name"], name, side))
            spent += cost(name, side)
    # The tuned backbone must then embed every image again.
    fixed = STAGE_SECONDS + cost(architecture, size)
    an_epoch = (1 - HELD_BACK) * labels * TRAINING_COST * paces[architecture]
    epochs = min(TUNING_EPOCHS[-1], int((60 * minutes - spent - fixed) / an_epoch))
    if labels < TUNING_LABELS or epochs not in TUNING_EPOCHS:
        return Plan(trials, 0, spent)
    return Plan(trials, epochs, spent + fixed + epochs * an_epoch)


def _seconds_an_image(architecture: str, size: int, hardware: Hardware) -> float:
    """With random weights, so nothing is downloaded."""
    choice = load_recipe(default_tables(), {"model.architecture": architecture}).model
    with torch.random.fork_rng(devices=[]):
        runtime = runtime_for(place(build_model(choice, 1, size), hardware.device), hardware)
    pixels = torch.zeros(runtime.batch_size(size), size, size, 3, dtype=torch.uint8)
    with runtime.session():
        runtime(pixels)
        began = time.perf_counter()
        runtime(pixels)
    return (time.perf_counter() - began) / len(pixels)
