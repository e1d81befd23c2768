"""What `vx init --minutes` and `--small` have time for on this machine."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from vx.recipe.bundled import recipes_folder
from vx.recipe.load import default_tables, load_recipe
from vx.recipe.toml import read_tables

if TYPE_CHECKING:
    from vx.inference.hardware import Hardware

STAGE_SECONDS, READING_SECONDS = 15, 0.004  # Loading, compiling and judging a stage; reading an image for it.
SIDE_POWER = 2.2  # Time grows a little faster than the pixels, because of attention.
TRAINING_COST = 3.3  # Of a step on an image, over embedding it in torch.
COMPILED_COST = 0.6  # Of embedding on a CPU, over doing it in torch.
HELD_BACK = 0.25
TUNING_LABELS, TUNING_EPOCHS = 200, range(3, 31)  # With fewer of either, fine-tuning can't show a gain.
STUDENT_VIEWS, STUDENT_EPOCHS = 16_000, 20  # Unless minutes are given, it stops at the first of these.


@dataclass(frozen=True)
class Trial:
    name: str
    architecture: str
    image_size: int


@dataclass(frozen=True)
class Student:
    architecture: str
    image_size: int
    epochs: int


@dataclass(frozen=True)
class Plan:
    trials: Sequence[Trial] = ()
    tuning_epochs: int = 0
    seconds: float = 0
    student: Student | None = None


def plan(minutes: float, images: int, labels: int, hardware: Hardware) -> Plan:
    """The default head, each further trial at the first of its sizes that still fits, then fine-tuning."""
    default = default_tables()
    architecture, size = default["model"]["architecture"], default["stage"][0]["image_size"]
    listed = _candidates()["trial"]
    paces = {
        name: _seconds_an_image(name, size, hardware)
        for name in {architecture, *(trial["architecture"] for trial in listed)}
    }

    def cost(name: str, side: int) -> float:
        pace = paces[name] * (COMPILED_COST if hardware.device.type == "cpu" else 1)
        return STAGE_SECONDS + images * (READING_SECONDS + pace * float((side / size) ** SIDE_POWER))

    spent, trials = cost(architecture, size), []
    for trial in listed:
        name = trial["architecture"]
        if side := next((s for s in trial["image_sizes"] if spent + cost(name, s) <= 60 * minutes), None):
            trials.append(Trial(trial["name"], name, side))
            spent += cost(name, side)
    if labels < TUNING_LABELS:
        return Plan(trials, 0, spent)
    # The tuned backbone must then embed every image again.
    fixed = STAGE_SECONDS + cost(architecture, size)
    an_epoch = (1 - HELD_BACK) * labels * TRAINING_COST * paces[architecture]
    epochs = min(TUNING_EPOCHS[-1], int((60 * minutes - spent - fixed) / an_epoch))
    if epochs not in TUNING_EPOCHS:
        return Plan(trials, 0, spent)
    return Plan(trials, epochs, spent + fixed + epochs * an_epoch)


def plan_student(images: int, minutes: float | None = None, hardware: Hardware | None = None) -> Plan:
    """With `minutes`, as many epochs as fit after the teacher's and the student's first heads."""
    architecture, size = (_candidates()["student"][key] for key in ("architecture", "image_size"))
    if not (minutes and hardware):
        return Plan(student=Student(architecture, size, max(1, min(STUDENT_EPOCHS, STUDENT_VIEWS // images))))
    pace = _seconds_an_image(architecture, size, hardware)
    fixed = plan(0, images, 0, hardware).seconds + 2 * STAGE_SECONDS + images * (READING_SECONDS + pace)
    an_epoch = images * TRAINING_COST * pace
    epochs = max(1, int((60 * minutes - fixed) / an_epoch))
    return Plan(seconds=fixed + epochs * an_epoch, student=Student(architecture, size, epochs))


def _candidates() -> dict[str, Any]:
    return read_tables(recipes_folder() / "templates" / "trials.toml")


def _seconds_an_image(architecture: str, size: int, hardware: Hardware) -> float:
    """In torch. With random weights, so nothing is downloaded."""
    import torch

    from vx.inference.model import place
    from vx.inference.torch_runtime import TorchRuntime
    from vx.runs.model_file import build_model

    choice = load_recipe(default_tables(), {"model.architecture": architecture}).model
    with torch.random.fork_rng(devices=[]):
        runtime = TorchRuntime(place(build_model(choice, 1, size), hardware.device), size, hardware)
    pixels = torch.zeros(runtime.batch_size, size, size, 3, dtype=torch.uint8)
    runtime(pixels)
    began = time.perf_counter()
    runtime(pixels)
    return (time.perf_counter() - began) / len(pixels)
