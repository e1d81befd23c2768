"""Contract checks for plugin authors. Each takes a component's name and options, and raises AssertionError.

def test_byol():
    vx.testing.check_strategy("byol", decay=0.9)
"""

import io
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vx.components.options import Checker
from vx.components.registry import Choice, Registry, datasets, losses, models, strategies
from vx.data.dataset import Sample, from_arrays
from vx.data.hashes import hash_images
from vx.data.images import PixelCache
from vx.recipe.schema import Train
from vx.runs.data import load_dataset
from vx.runs.model_file import build_model
from vx.training.hardware import Hardware
from vx.training.loop import Origin, Trainer
from vx.training.model import Model
from vx.training.strategy import Strategy
from vx.training.task import Task
from vx.training.weights import copy_weights

__all__ = ["check_dataset", "check_loss", "check_model", "check_strategy"]

CLASSES = ["red", "green", "blue"]
SIZE = 16
EPOCHS = 5


def check_dataset(name: str, /, **options: Any) -> None:
    """Its labels are among its classes, its names are unique, its images open, and it never varies."""
    choice = _choose(datasets, name, options)
    first, second = ([s for part in load_dataset(choice).parts().values() for s in part] for _ in range(2))
    assert len({sample.name for sample in first}) == len(first), "Two images have the same name."
    assert [(s.name, s.label) for s in first] == [(s.name, s.label) for s in second], "Two loads differ."
    some = slice(None, None, len(first) // 200 + 1)
    assert not (bad := PixelCache(first[some], SIZE).unreadable), f"Unreadable: {set(bad.values())}"
    assert hash_images(first[some]) == hash_images(second[some]), "Two loads give different pixels."


def check_model(name: str, /, *, image_size: int = 32, **options: Any) -> None:
    """Its shapes are as declared, all of it learns, and its state_dict is all that it needs."""
    choice = _choose(models, name, options)
    model, twin = (build_model(choice, len(CLASSES), image_size) for _ in range(2))
    images = torch.rand(4, 3, image_size, image_size)
    assert model.features(images).shape == (4, model.width), "The backbone should give [batch, width]."
    model(images).square().sum().backward()
    idle = [key for key, p in model.named_parameters() if p.requires_grad and p.grad is None]
    assert not idle, f"These parameters get no gradient: {idle}"
    twin.load_state_dict(model.state_dict())
    with torch.no_grad():
        logits = model.eval()(images)
        assert torch.equal(logits, twin.eval()(images)), "Some state is outside the state_dict."
        assert torch.allclose(logits[:1], model(images[:1]), atol=1e-3), "Answers depend on the batch."


def check_loss(name: str, /, **options: Any) -> None:
    """It gives one finite number with a gradient, in bfloat16 too, and prefers right answers."""
    loss = losses.build(_choose(losses, name, options), class_counts=torch.tensor([2, 2, 2]))
    compares = getattr(loss, "compares", None)
    assert compares in ("labels", "views"), "Set the class attribute `compares` to 'labels' or 'views'."
    labels = torch.arange(6) % 3
    right = 3 * (torch.eye(3)[labels] if compares == "labels" else torch.eye(6))
    target = labels if compares == "labels" else right
    assert loss(right, target) < loss(right.roll(1, 0), target), "Right answers should cost less."
    for dtype in (torch.float32, torch.bfloat16):
        outputs = right.roll(1, 0).to(dtype).requires_grad_()
        with torch.autocast("cpu", torch.bfloat16, enabled=dtype is torch.bfloat16):
            value = loss(outputs, target)
        assert value.ndim == 0 and value.isfinite(), "The loss should be one finite number."
        (gradient,) = torch.autograd.grad(value, outputs)
        assert gradient.isfinite().all() and gradient.any(), "The gradient should be finite and not zero."


def check_strategy(name: str, /, **options: Any) -> None:
    """It trains the model, the same way each time, and resumes exactly after any epoch."""
    choice = _choose(strategies, name, options)
    unbroken = _trainer(choice)
    before = copy_weights(unbroken.strategy.result())
    list(unbroken.train(lambda _: None))
    after = copy_weights(unbroken.strategy.result())
    parameters = [key for key, _ in unbroken.strategy.result().named_parameters()]
    assert any(not torch.equal(before[key], after[key]) for key in parameters), "Training changed nothing."

    again = _trainer(choice)
    list(again.train(lambda _: None))
    assert _equal(after, copy_weights(again.strategy.result())), "Draw random numbers from torch alone."

    broken = _trainer(choice)
    while not broken.finished:
        list(islice((line for line in broken.train(lambda _: None) if line["epoch"]), 1))
        torch.save(broken.state_dict(), buffer := io.BytesIO())
        broken = _trainer(choice)
        broken.load_state_dict(torch.load(io.BytesIO(buffer.getvalue()), weights_only=True))
    assert _equal(after, copy_weights(broken.strategy.result())), "Resuming differs. Keep state in buffers."


def _choose(registry: Registry, name: str, options: dict[str, Any]) -> Choice:
    checker = Checker(Path.cwd())
    choice = checker.component(registry, {"name": name, **options}, name)
    checker.finish(f"The {registry.singular}")
    assert choice
    assert registry.summary(registry.find(name)), "Give it a docstring: its first line is shown in listings."
    return choice


def _samples(count: int) -> list[Sample]:
    labels = np.arange(count) % len(CLASSES)
    noise = np.random.default_rng(0).integers(0, 120, (count, SIZE, SIZE, 3))
    images = (noise + 130 * np.eye(3)[labels][:, None, None]).astype(np.uint8)
    return from_arrays(images, labels, CLASSES, "image")


def _trainer(choice: Choice) -> Trainer:
    torch.manual_seed(0)
    samples = _samples(42)
    pixels = PixelCache(samples, SIZE)
    augment = getattr(strategies.load(choice.name), "augment", Strategy.augment)
    labeled, validation = pixels.images(samples[:12], CLASSES), pixels.images(samples[12:18], CLASSES)
    task = Task(CLASSES, labeled, pixels.images(samples[18:]), augment, Hardware(torch.device("cpu")))
    layers = (nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    model = Model(nn.Sequential(*layers), 8, len(CLASSES))
    strategy = strategies.build(choice, model=model, task=task, class_counts=task.class_counts)
    assert isinstance(strategy, Strategy), "A strategy is a subclass of vx.Strategy."
    settings = Train.model_validate(
        {"image_size": SIZE, "batch_size": 6, "epochs": EPOCHS, "min_steps": 1, "optimizer": {"lr": 0.1}}
    )
    return Trainer(strategy, settings, validation, (0,), Origin())


def _equal(first: dict[str, Tensor], second: dict[str, Tensor]) -> bool:
    return all(torch.equal(first[key], second[key]) for key in first)
