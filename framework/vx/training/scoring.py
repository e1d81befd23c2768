"""The ways to score a model on held-out images."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from vx.arrays import Array, like
from vx.data.images import Images
from vx.data.neighbours import nearest
from vx.data.precision import true_float32
from vx.inference.decision import Decision
from vx.inference.model import Model
from vx.targets.target import Target
from vx.training.task import Task

SPREAD_SAMPLE = 256


@dataclass(frozen=True)
class Accuracy:
    """Score the model's head."""

    key: ClassVar[str] = "val_accuracy"

    def decision(self, model: Model, task: Task) -> Decision:
        return Decision.of(model, task.target)

    def measure(self, model: Model, task: Task, images: Images) -> dict[str, float]:
        if not len(images):
            return {}
        logits = self.decision(model, task).logits(task.embed_for_scores(model, images))
        return _accuracies(self.key, task, logits, images) | {
            "val_loss": task.target.loss(logits, images.labels)
        }


@dataclass(frozen=True)
class Knn:
    """Score the backbone alone: the k most similar labelled images vote, weighted by exp(cosine / T)."""

    k: int = 1
    temperature: float = 0.1
    key: ClassVar[str] = "knn_accuracy"

    def vote(self, features: Array, bank: Array, indicators: Array) -> Array:
        """Probabilities [N, classes], given the classes [bank, classes] of the labelled images."""
        queries, known, classes = map(torch.as_tensor, (features, bank, indicators))
        with true_float32():
            similarity, found = nearest(F.normalize(queries), F.normalize(known), self.k)
        weights = (similarity / self.temperature).softmax(1)
        votes = F.embedding_bag(found, classes.float(), per_sample_weights=weights, mode="sum")
        return like(features, votes)

    def among(self, bank: Array, labels: Array, target: Target) -> Decision:
        indicators = target.indicators(labels)
        return Decision(lambda features: target.logits_of(self.vote(features, bank, indicators)), target)

    def decision(self, model: Model, task: Task) -> Decision:
        return self.among(task.embed_for_scores(model, task.labeled), task.labeled.labels, task.target)

    def measure(self, model: Model, task: Task, images: Images) -> dict[str, float]:
        """The accuracy if there are labels, and the spread: 0 when all images get the same features."""
        pool = task.labeled + task.unlabeled
        sample = images if len(images) > 1 else pool[:: max(1, len(pool) // SPREAD_SAMPLE)]
        features = task.embed_for_scores(model, sample)
        scores = {"spread": F.normalize(features).var(0, correction=0).sum().item()}
        if len(images):
            features = features if sample is images else task.embed_for_scores(model, images)
            scores |= _accuracies(self.key, task, self.decision(model, task).logits(features), images)
        return scores


def _accuracies(key: str, task: Task, logits: Tensor, images: Images) -> dict[str, float]:
    """Epochs are chosen by `val_score`, so that neither the common classes nor the rare ones are given up."""
    plain, balanced = task.target.accuracies(logits, images.labels)
    return {key: plain, "val_balanced_accuracy": balanced, "val_score": round((plain + balanced) / 2, 12)}
