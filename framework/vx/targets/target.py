"""The contract of a kind of label."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec

from torch import Tensor

from vx.errors import UserError
from vx.targets.scores import Scores

Linear = tuple[Tensor, Tensor]  # A head's weight [classes, width] and bias.


@dataclass(frozen=True)
class Target(ABC):
    """Outside a Target, a label is text and its encoding a tensor with a row for each image."""

    classes: list[str]

    @abstractmethod
    def classes_in(self, label: str) -> set[str]:
        """The classes that a label names. Splits and folds spread each of them out."""

    @abstractmethod
    def encode(self, labels: Sequence[str | None]) -> Tensor:
        """None, or a class that isn't known, is encoded as no label."""

    @abstractmethod
    def decode(self, encoded: Tensor) -> list[str]: ...

    @abstractmethod
    def is_labeled(self, encoded: Tensor) -> Tensor: ...

    @abstractmethod
    def indicators(self, encoded: Tensor) -> Tensor:
        """[N, classes]: true where an image is of a class."""

    def count(self, encoded: Tensor) -> Tensor:
        """The images of each class."""
        return self.indicators(encoded).sum(0)

    def tally(self, labels: Iterable[str | None]) -> Counter[str]:
        """The same from labels as text, also for classes that aren't known."""
        return Counter(name for label in labels if label for name in self.classes_in(label))

    def is_right(self, logits: Tensor, encoded: Tensor) -> Tensor:
        answers, _ = self.decide(self.activate(logits))
        return (self.indicators(answers) == self.indicators(encoded)).all(1)

    @abstractmethod
    def activate(self, logits: Tensor) -> Tensor:
        """Probabilities [N, classes]. This goes into the ONNX graph."""

    @abstractmethod
    def decide(self, probabilities: Tensor) -> tuple[Tensor, Tensor]:
        """The encoded answers, and the confidence [N] in each."""

    @abstractmethod
    def uncertainty(self, probabilities: Tensor) -> Tensor:
        """[N] from 0 to 1: how much a label would teach."""

    @abstractmethod
    def doubt(self, logits: Tensor, encoded: Tensor) -> Tensor:
        """[N]: the log of how many times likelier the best answer is than the given label."""

    @abstractmethod
    def loss(self, logits: Tensor, encoded: Tensor) -> float:
        """The mean over the labelled rows."""

    @abstractmethod
    def fit(self, features: Tensor, encoded: Tensor, penalty: float, balanced: bool = False) -> Linear:
        """A linear head, with this L2 penalty."""

    @abstractmethod
    def fit_temperature(self, logits: Tensor, encoded: Tensor) -> float:
        """What to divide logits by so that confidence matches accuracy."""

    @abstractmethod
    def accuracies(self, logits: Tensor, encoded: Tensor) -> tuple[float, float]:
        """Plain, and with every class counting the same. Their mean chooses a stage's best epoch."""

    @abstractmethod
    def score(self, probabilities: Tensor, encoded: Tensor, groups: Sequence[str], answers: Tensor) -> Scores:
        """Of the encoded `answers`, which a threshold may have made other than the likeliest."""


def target_named(name: str, classes: list[str]) -> Target:
    """`name` is that of a file in this package, whose TARGET is its class."""
    module = f"{__package__}.{name}"
    kind = (
        getattr(import_module(module), "TARGET", None) if name.isidentifier() and find_spec(module) else None
    )
    if kind is None:
        raise UserError(f"This vx doesn't know labels of the kind '{name}'. Upgrade to a newer vx.")
    target: Target = kind(classes)
    return target
