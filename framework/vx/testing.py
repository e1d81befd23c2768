"""Contract checks for plugin authors. Each takes a component's name and options, and raises AssertionError.

def test_simsiam():
    vx.testing.check_strategy("simsiam", projection=64)
"""

import io
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vx.components.options import Checker
from vx.components.registry import (
    Choice,
    Registry,
    augmentations,
    datasets,
    loggers,
    losses,
    models,
    optimizers,
    strategies,
)
from vx.data.augmentation import Augmentation
from vx.data.batches import Batch
from vx.data.dataset import Sample, from_arrays
from vx.data.hashes import hash_images
from vx.data.images import Images
from vx.data.pixels import PixelCache
from vx.inference.hardware import Hardware
from vx.inference.model import Model
from vx.inference.weights import copy_weights
from vx.recipe.schema import Optimizer, Train
from vx.runs.builder import Builder
from vx.runs.data import load_dataset
from vx.runs.logger import Logger
from vx.runs.model_file import build_model
from vx.runs.setup import learner_kind
from vx.targets.one_class import OneClass
from vx.training.learner import Learner, StartingWeights
from vx.training.loop import Trainer
from vx.training.strategy import Strategy
from vx.training.task import Task

__all__ = [
    "check_augmentation",
    "check_dataset",
    "check_logger",
    "check_loss",
    "check_model",
    "check_optimizer",
    "check_strategy",
]

CLASSES = ["blue", "green", "red"]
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
        for layer in model.layers(images, model.layer_names):
            channels = layer.patches.shape[3]
            assert layer.summary.shape == (4, channels), "A layer should give a grid of patches."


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
    """It trains the model, the same way each time, resumes exactly, and uses labels only if it says so."""
    choice = _choose(strategies, name, options)
    learner, trained = _check_training(partial(_learner, choice, Optimizer.model_validate({"lr": 0.1})))
    if not learner.strategy.uses_labels:
        relabelled = _learner(choice, learner.settings.optimizer, shift=1)
        assert _equal(trained, _train(relabelled)), (
            "Its weights depend on the labels: set uses_labels = True."
        )


def check_optimizer(name: str, /, **options: Any) -> None:
    """It lowers a loss, resumes exactly, and stands still when the schedule sets its rate to zero."""
    settings = Optimizer(**_choose(optimizers, name, options).as_table())
    learner, _ = _check_training(partial(_learner, _CrossEntropy, settings))
    assert isinstance(learner, Trainer)
    strategy, stream = learner.strategy, learner.strategy.streams()[0]
    batch = next(learner.sampler.batches(stream, [0]))
    assert strategy(batch) < _learner(_CrossEntropy, settings).strategy(batch), "The loss didn't fall."
    learner.add_gradients([batch], last=True)
    before = copy_weights(strategy)
    learner.take_step(progress=0)
    assert _equal(before, copy_weights(strategy)), "Read the rate from each group's 'lr' at every step."


def check_augmentation(name: str, /, **options: Any) -> None:
    """It keeps the views' shape and range, changes some, and takes all its randomness from `draws`."""
    augmentation = augmentations.build(_choose(augmentations, name, options))
    assert isinstance(augmentation, Augmentation), "An augmentation is a subclass of vx.Augmentation."
    random = torch.Generator().manual_seed(0)
    images, draws = (
        torch.rand(64, 3, SIZE, SIZE, generator=random),
        torch.rand(64, augmentation.draws, generator=random),
    )
    views = augmentation(images.clone(), draws)
    assert views.shape == images.shape and 0 <= views.min() <= views.max() <= 1, "Keep the shape, and 0 to 1."
    assert not torch.equal(views, images), "It changed no image."
    assert torch.equal(views, augmentation(images.clone(), draws)), "Take all random numbers from `draws`."


def check_logger(name: str, /, **options: Any) -> None:
    """It takes a run's figures, also when it is built again on a resume, and draws no number from torch."""
    choice, random_state = _choose(loggers, name, options), torch.get_rng_state()
    with tempfile.TemporaryDirectory() as home:
        (folder := Path(home, "run")).mkdir()
        for epoch in (1, 2):
            logger = loggers.build(choice, folder=folder, recipe={"seed": 0, "stage": [{"name": "train"}]})
            assert isinstance(logger, Logger), "A logger is a subclass of vx.Logger."
            logger.log("train", epoch, {"loss": 1 / epoch})
            if epoch == 2:
                logger.finish({"validation": None, "test": {"accuracy": 1.0}})
            logger.close()
    assert torch.equal(random_state, torch.get_rng_state()), (
        "Drawing numbers from torch would change the run."
    )


def _check_training(make: Callable[[], Learner]) -> tuple[Learner, dict[str, Tensor]]:
    unbroken = make()
    before, after = copy_weights(unbroken.strategy.result()), _train(unbroken)
    parameters = [key for key, _ in unbroken.strategy.result().named_parameters()]
    assert any(not torch.equal(before[key], after[key]) for key in parameters), "Training changed nothing."
    assert _equal(after, _train(make())), "Draw random numbers from torch alone."
    broken = make()
    broken.begin()
    while not broken.finished:
        next(line for line in broken.learn(lambda _: None) if line["epoch"])
        torch.save(broken.checkpoint(), buffer := io.BytesIO())
        broken = make()
        broken.begin(torch.load(io.BytesIO(buffer.getvalue()), weights_only=True))
    assert _equal(after, copy_weights(broken.strategy.result())), "Resuming differs. Keep state in buffers."
    return unbroken, after


def _train(learner: Learner) -> dict[str, Tensor]:
    learner.begin()
    list(learner.learn(lambda _: None))
    return copy_weights(learner.strategy.result())


class _CrossEntropy(Strategy):
    def forward(self, batch: Batch) -> Tensor:
        return nn.functional.cross_entropy(self.model(batch.images), batch.labels)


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
    images = (noise + 130 * np.eye(3)[::-1][labels][:, None, None]).astype(np.uint8)
    return from_arrays(images, labels, CLASSES, "image")


def _learner(kind: Choice | type[Strategy], optimizer: Optimizer, shift: int = 0) -> Learner:
    """`shift` gives each image another image's label."""
    torch.manual_seed(0)
    samples, target = _samples(42), OneClass(CLASSES)
    labels = torch.from_numpy(target.encode([sample.label for sample in samples]))
    images = Images.of(PixelCache(samples, SIZE), samples, labels.roll(shift))
    augment = getattr(
        strategies.load(kind.name) if isinstance(kind, Choice) else kind, "augment", Strategy.augment
    )
    pool = images[18:].with_labels(target.encode([None] * 24))
    task = Task(target, images[:12], pool, images.keys[:12], augment, Hardware(torch.device("cpu")))
    layers = (nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    model = Model(nn.Sequential(*layers), 8, len(CLASSES), layers=["0", "2"])
    strategy = Builder({}).strategy(kind, model, task) if isinstance(kind, Choice) else kind(model, task)
    settings = Train(image_size=SIZE, batch_size=6, epochs=EPOCHS, min_steps=1, optimizer=optimizer)
    return learner_kind(strategy)(strategy, settings, images[12:18], (0,), StartingWeights())


def _equal(first: dict[str, Tensor], second: dict[str, Tensor]) -> bool:
    return all(torch.equal(first[key], second[key]) for key in first)
