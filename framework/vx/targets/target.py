"""The contract of a kind of label."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from typing import ClassVar, Self

import numpy as np

from vx.arrays import Array, library_of
from vx.errors import UserError
from vx.targets.scores import Scores

Linear = tuple[Array, Array]  # A head's weight [classes, width] and bias.


@dataclass(frozen=True)
class Target(ABC):
    """Outside a Target, a label is text and its encoding an array with a row for each image."""

    classes: list[str]
    thresholds: tuple[float, ...] = field(default=(), compare=False)  # One for each class, if they have any.
    is_exclusive: ClassVar[bool] = True  # Whether an image has just one class.

    @abstractmethod
    def classes_in(self, label: str) -> set[str]:
        """The classes that a label names. Splits and folds spread each of them out."""

    @abstractmethod
    def label_of(self, classes: Iterable[str]) -> str:
        """The label that names these."""

    @abstractmethod
    def encode(self, labels: Sequence[str | None]) -> Array:
        """None, or a class that isn't known, is encoded as no label. This array is NumPy's."""

    @abstractmethod
    def decode(self, encoded: Array) -> list[str]: ...

    @abstractmethod
    def is_labeled(self, encoded: Array) -> Array: ...

    @abstractmethod
    def indicators(self, encoded: Array) -> Array:
        """[N, classes]: true where an image is of a class."""

    def count(self, encoded: Array) -> Array:
        """The images of each class."""
        return self.indicators(encoded).sum(0)

    def tally(self, labels: Iterable[str | None]) -> Counter[str]:
        """The same from labels as text, also for classes that aren't known."""
        return Counter(name for label in labels if label for name in self.classes_in(label))

    def is_right(self, logits: Array, encoded: Array) -> Array:
        answers, _ = self.decide(self.activate(logits))
        return (self.indicators(answers) == self.indicators(encoded)).all(1)

    @abstractmethod
    def activate(self, logits: Array) -> Array:
        """Probabilities [N, classes]. This goes into the ONNX graph."""

    def logits_of(self, probabilities: Array) -> Array:
        return library_of(probabilities).log(probabilities.clip(1e-9))

    @abstractmethod
    def decide(self, probabilities: Array) -> tuple[Array, Array]:
        """The encoded answers, and the confidence [N] in each."""

    @abstractmethod
    def confidence(self, probabilities: Array, encoded: Array) -> Array:
        """[N], in these answers."""

    def with_thresholds(self, probabilities: Array, encoded: Array) -> Self:
        """The same target, with any thresholds that it learns from held-out images."""
        return self

    @abstractmethod
    def uncertainty(self, probabilities: Array) -> Array:
        """[N] from 0 to 1: how much a label would teach."""

    @abstractmethod
    def doubt(self, logits: Array, encoded: Array) -> Array:
        """[N]: the log of how many times likelier the best answer is than the given label."""

    @abstractmethod
    def cross_entropy(self, logits: Array, probabilities: Array) -> Array:
        """[N], against true `probabilities` [N, classes]. With tensors, it has a gradient."""

    def loss(self, logits: Array, encoded: Array) -> float:
        """The mean over the labelled rows."""
        known, truth = np.asarray(self.is_labeled(encoded)), np.asarray(self.indicators(encoded))
        return float(self.cross_entropy(np.asarray(logits)[known], truth[known]).mean())

    @abstractmethod
    def fit(self, features: Array, encoded: Array, penalty: float, balanced: bool = False) -> Linear:
        """A linear head, with this L2 penalty."""

    @abstractmethod
    def fit_temperature(self, logits: Array, encoded: Array) -> float:
        """What to divide logits by so that confidence matches accuracy."""

    @abstractmethod
    def accuracies(self, logits: Array, encoded: Array) -> tuple[float, float]:
        """Plain, and with every class counting the same. Their mean chooses a stage's best epoch."""

    @abstractmethod
    def credit(self, logits: Array, encoded: Array) -> tuple[list[float], list[float]]:
        """A value and a weight for each image, whose weighted mean compares one model with another."""

    @abstractmethod
    def score(self, probabilities: Array, encoded: Array, groups: Sequence[str], answers: Array) -> Scores:
        """Of the encoded `answers`, which a threshold may have made other than the likeliest."""


def target_named(name: str, classes: list[str], thresholds: Sequence[float] = ()) -> Target:
    """`name` is that of a file in this package, whose TARGET is its class."""
    module = f"{__package__}.{name}"
    kind = (
        getattr(import_module(module), "TARGET", None) if name.isidentifier() and find_spec(module) else None
    )
    if kind is None:
        raise UserError(f"This vx doesn't know labels of the kind '{name}'. Upgrade to a newer vx.")
    target: Target = kind(classes, tuple(thresholds))
    return target
