"""What a model takes to store and to run, beside its teachers."""

import time

import numpy as np

from vx.inference.hardware import Hardware
from vx.inference.model import Model
from vx.inference.torch_runtime import for_scoring, runtime_for
from vx.runs.results import Cost
from vx.runs.setup import Setup

TIMED_IMAGES = 16


def costs_of(setup: Setup) -> list[Cost]:
    """The stage's own comes first. Without a teacher there is nothing to compare."""
    teachers, hardware = setup.builder.teachers, setup.strategy.task.hardware
    if not teachers:
        return []
    return [
        _cost(setup.stage.name, setup.strategy.result(), setup.card.image_size, hardware),
        *(_cost(name, each.model, each.image_size, hardware) for name, each in teachers.items()),
    ]


def _cost(name: str, model: Model, size: int, hardware: Hardware) -> Cost:
    """In the runtime that `predict` uses."""
    runtime = runtime_for(model, size, for_scoring(model, size, hardware))
    batch = np.zeros((runtime.batch_size, size, size, 3), np.uint8)
    batches = [batch] * max(2, TIMED_IMAGES // len(batch))
    list(runtime.run(batches))
    began = time.perf_counter()
    list(runtime.run(batches))
    milliseconds = 1000 * (time.perf_counter() - began) / (len(batches) * len(batch))
    return Cost(name, sum(tensor.nbytes for tensor in model.state_dict().values()) / 1e6, milliseconds)
