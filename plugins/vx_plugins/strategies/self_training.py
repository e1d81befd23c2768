import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

import vx


class SelfTraining(vx.Strategy):
    """Label the unlabelled images that the model is sure of, and train on them too.

    Pseudo-labelling (Lee, 2013), choosing within each class (Zou et al., 2018) so that none takes over.

    loss: Compares logits with labels and pseudo-labels.
    every: Epochs between rounds. Each round labels all the images afresh.
    gate: The validation accuracy that a round waits for. Without a validation split it waits `every` epochs.
    threshold: A confidence that a pseudo-label must also exceed.
    share: Of the images given each class, the surest share that is kept, at the stage's start and end.
    cap: No class gets more than this times its fair share of the images, judging by the labels.
    neighbours: Average each image's probabilities with those of this many similar images.
    """

    pseudo_labels: Tensor
    last_round: Tensor

    def __init__(
        self,
        model: vx.Model,
        task: vx.Task,
        *,
        loss: nn.Module = vx.loss("cross_entropy"),
        every: vx.Count = 2,
        gate: vx.Fraction = 0.6,
        threshold: vx.Fraction = 0.0,
        share: tuple[vx.Fraction, vx.Fraction] = (0.5, 0.9),
        cap: vx.Positive = 1.25,
        neighbours: vx.Count | None = None,
    ) -> None:
        super().__init__(model, task)
        task.require_unlabeled()
        self.loss, self.every, self.gate, self.threshold = loss, every, gate, threshold
        self.share, self.cap, self.neighbours = share, cap, neighbours
        self.register_buffer("pseudo_labels", torch.full((len(task.unlabeled),), -1))
        self.register_buffer("last_round", torch.tensor(-every))

    def before_epoch(self, epoch: vx.Epoch) -> None:
        if epoch.number - self.last_round < self.every or not len(self.task.unlabeled):
            return
        ready = (epoch.score or 0) >= self.gate if epoch.has_validation else epoch.number > self.every
        if ready:
            first, last = self.share
            self.pseudo_labels.copy_(self.choose(self.guess(), first + (last - first) * epoch.progress))
            self.last_round.fill_(epoch.number)
            self.log_pseudo_labels(self.pseudo_labels)
        elif epoch.score is not None and self.last_round < 0:
            self.note(f"No pseudo-labels until validation accuracy reaches the gate of {self.gate:.0%}.")

    def guess(self) -> Tensor:
        """Probabilities [unlabelled, classes]."""
        features, probabilities = self.task.predict(self.model, self.task.unlabeled)
        if not self.neighbours:
            return probabilities
        features = F.normalize(features - features.mean(0))
        _, similar = vx.nearest(features, features, self.neighbours + 1)  # The nearest is the image itself.
        return (probabilities + F.embedding_bag(similar[:, 1:], probabilities, mode="mean")) / 2

    def choose(self, probabilities: Tensor, share: float) -> Tensor:
        """The class of each image that is kept, and -1 for the rest."""
        confidence, predicted = probabilities.max(1)
        caps = self.cap * len(predicted) * self.task.class_counts / len(self.task.labeled)
        labels = torch.full_like(predicted, -1)
        for label, cap in enumerate(caps.tolist()):
            members = (predicted == label).nonzero()[:, 0]
            ranked = members[confidence[members].argsort(descending=True, stable=True)]
            labels[ranked[: math.ceil(min(share * len(members), cap))]] = label
        return labels.where(confidence > self.threshold, -1)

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
