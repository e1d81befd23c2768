"""The ways to score a model on held-out images. Scores are always computed in float32."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from vx.data.images import Images
from vx.data.neighbours import nearest
from vx.training.inference import embed, run_head
from vx.training.model import Model
from vx.training.task import Task

SPREAD_SAMPLE = 256


@dataclass(frozen=True)
class Accuracy:
    """Score the model's head."""

    key: ClassVar[str] = "val_accuracy"

    def logits(self, model: Model, task: Task, images: Images) -> Tensor:
        return run_head(model, embed(model, images, task.hardware.exact))

    def measure(self, model: Model, task: Task, images: Images) -> dict[str, float]:
        if not len(images):
            return {}
        logits = self.logits(model, task, images)
        return {
            **accuracies(self.key, logits, images.labels),
            "val_loss": F.cross_entropy(logits, images.labels).item(),
        }


@dataclass(frozen=True)
class Knn:
    """Score the backbone alone: the k most similar labelled images vote, weighted by exp(cosine / T)."""

    k: int = 1
    temperature: float = 0.1
    key: ClassVar[str] = "knn_accuracy"

    def vote(self, features: Tensor, bank: Tensor, labels: Tensor, classes: int) -> Tensor:
        """Log-probabilities [N, classes]."""
        similarity, found = nearest(F.normalize(features), F.normalize(bank), self.k)
        weights = (similarity / self.temperature).softmax(1)
        return (
            torch.zeros(len(features), classes).scatter_add_(1, labels[found], weights).clamp_min(1e-9).log()
        )

    def logits(self, model: Model, task: Task, images: Images) -> Tensor:
        return self._ask_labeled(model, task, embed(model, images, task.hardware.exact))

    def _ask_labeled(self, model: Model, task: Task, features: Tensor) -> Tensor:
        bank = embed(model, task.labeled, task.hardware.exact)
        return self.vote(features, bank, task.labeled.labels, len(task.classes))

    def measure(self, model: Model, task: Task, images: Images) -> dict[str, float]:
        """The accuracy if there are labels, and the spread: 0 when all images get the same features."""
        pool = task.labeled + task.unlabeled
        sample = images if len(images) > 1 else pool[:: max(1, len(pool) // SPREAD_SAMPLE)]
        features = embed(model, sample, task.hardware.exact)
        scores = {"spread": F.normalize(features).var(0, correction=0).sum().item()}
        if len(images):
            features = features if sample is images else embed(model, images, task.hardware.exact)
            scores |= accuracies(self.key, self._ask_labeled(model, task, features), images.labels)
        return scores


def accuracies(key: str, logits: Tensor, labels: Tensor) -> dict[str, float]:
    """Epochs are chosen by `val_score`, so that neither the common classes nor the rare ones are given up."""
    hits, counts = logits.argmax(1) == labels, labels.bincount()
    plain, balanced = (
        int(hits.sum()) / len(labels),
        (labels.bincount(hits.double()) / counts).nanmean().item(),
    )
    return {key: plain, "val_balanced_accuracy": balanced, "val_score": round((plain + balanced) / 2, 12)}
