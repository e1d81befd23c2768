import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

import vx


class SelfTraining(vx.Strategy):
    """Label the unlabelled images that the model is sure of, and train on them too.

    Pseudo-labelling (Lee, 2013), with a limit for each class as in Zou et al., 2018, so that none takes over.

    loss: Compares logits with labels and pseudo-labels.
    every: Epochs between rounds. Each round labels all the images afresh.
    gate: The validation accuracy that a round waits for. Without a validation split it waits `every` epochs.
    threshold: The least confidence of a pseudo-label.
    share: The limit at the stage's start and end: a class gets at most this times its fair share of images.
    """

    pseudo_labels: Tensor
    last_round: Tensor

    def __init__(
        self,
        model: vx.Model,
        task: vx.Task,
        *,
        loss: nn.Module = vx.loss("cross_entropy"),
        every: vx.Count = 3,
        gate: vx.Fraction = 0.6,
        threshold: vx.Fraction = 0.99,
        share: tuple[vx.Positive, vx.Positive] = (0.5, 1.0),
    ) -> None:
        super().__init__(model, task)
        task.require_unlabeled()
        self.loss, self.every, self.gate, self.threshold, self.share = loss, every, gate, threshold, share
        self.register_buffer("pseudo_labels", torch.full((len(task.unlabeled),), -1))
        self.register_buffer("last_round", torch.tensor(-every))

    def before_epoch(self, epoch: vx.Epoch) -> None:
        ready = epoch.number > self.every if epoch.score is None else epoch.score >= self.gate
        if epoch.number - self.last_round < self.every:
            return
        if ready:
            first, last = self.share
            probabilities = self.task.predict(self.model, self.task.unlabeled)
            self.pseudo_labels.copy_(self.choose(probabilities, first + (last - first) * epoch.progress))
            self.last_round.fill_(epoch.number)
            self.log_pseudo_labels(self.pseudo_labels)
        elif epoch.score is not None and self.last_round < 0:
            self.note(f"No pseudo-labels until validation accuracy reaches the gate of {self.gate:.0%}.")

    def choose(self, probabilities: Tensor, share: float) -> Tensor:
        """Each class's most confident images, above the threshold and within its limit; -1 for the rest."""
        confidence, predicted = probabilities.max(1)
        limits = share * len(predicted) * self.task.class_counts / len(self.task.labeled)
        labels = torch.full_like(predicted, -1)
        for label, limit in enumerate(limits.tolist()):
            candidates = ((predicted == label) & (confidence >= self.threshold)).nonzero()[:, 0]
            ranked = candidates[confidence[candidates].argsort(descending=True, stable=True)]
            labels[ranked[: math.ceil(limit)]] = label
        return labels

    def streams(self) -> list[vx.Stream]:
        guessed = self.task.unlabeled.with_labels(self.pseudo_labels)[self.pseudo_labels >= 0]
        return [vx.Stream(self.task.labeled + guessed, [self.task.augment])]

    def forward(self, batch: vx.Batch) -> Tensor:
        logits = self.model(batch.images)
        guessed = batch.positions >= len(self.task.labeled)
        each = F.cross_entropy(logits, batch.labels, reduction="none")
        for name, chosen in (("train", ~guessed), ("pseudo", guessed)):
            self.log(f"{name}_loss", each, where=chosen)
            self.log(f"{name}_accuracy", logits.argmax(1) == batch.labels, where=chosen)
        loss: Tensor = self.loss(logits, batch.labels)
        return loss
