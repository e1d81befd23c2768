import torch
from torch import Tensor, nn
from torch.nn import functional as F

import vx


class DINO(vx.SelfSupervised):
    """Learn features without labels, by guessing from any crop how a moving average sorts the large ones.

    Caron et al., 2021: https://arxiv.org/abs/2104.14294. The stage's `augment` makes the two large crops.

    small_crops: How many further crops there are, at half the side.
    small_area: The least and the most of the image that one of those keeps.
    prototypes: The number of clusters that images are sorted into.
    temperatures: The student's and the teacher's. The teacher's is lower, which sharpens its answers.
    decay: The EMA decay: how much of the teacher each step keeps. It rises to 1.
    """

    augment = vx.Augment(crop=(0.3, 1.0), flip=0.5, jitter=(0.4, 0.4, 0.2, 0.1), grayscale=0.2)
    centre: Tensor

    def __init__(
        self,
        model: vx.Model,
        task: vx.Task,
        *,
        small_crops: vx.Count = 4,
        small_area: tuple[vx.Fraction, vx.Fraction] = (0.05, 0.3),
        prototypes: vx.Count = 512,
        temperatures: tuple[vx.Positive, vx.Positive] = (0.1, 0.04),
        decay: vx.Fraction = 0.98,
    ) -> None:
        super().__init__(model, task)
        self.temperatures, self.head = temperatures, Head(model.width, prototypes)
        small = task.augment.model_copy(update={"crop": small_area, "size": max(8, task.view_size // 2)})
        self.views = [task.augment] * 2 + [small] * small_crops
        self.teacher, self.teacher_head = vx.Averaged(model, decay), vx.Averaged(self.head, decay)
        self.register_buffer("centre", torch.zeros(prototypes))

    def streams(self) -> list[vx.Stream]:
        return [vx.Stream(self.task.labeled + self.task.unlabeled, self.views)]

    def forward(self, batch: vx.Batch) -> Tensor:
        large, small = torch.cat(batch.views[:2]), torch.cat(batch.views[2:])
        student = self.head(torch.cat([self.model.features(large), self.model.features(small)]))
        teacher = self.teacher_head(self.teacher.module.features(large))  # [2B, prototypes]
        by_view = -1, len(batch.labels)
        loss = dino_loss(
            student.unflatten(0, by_view), (teacher - self.centre).unflatten(0, by_view), *self.temperatures
        )
        self.centre.lerp_(vx.gather(teacher).mean(0), 0.1)
        return loss

    def after_step(self, progress: float) -> None:
        self.teacher.update(self.model, progress)
        self.teacher_head.update(self.head, progress)

    def result(self) -> vx.Model:
        return self.teacher.module


class Head(nn.Module):
    """Features -> their cosines with the prototypes."""

    def __init__(self, width: int, prototypes: int) -> None:
        super().__init__()
        self.projector, self.prototypes = vx.mlp(width, 512, 512, 128), nn.Linear(128, prototypes, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        return cosines(self.projector(features), self.prototypes.weight)


@vx.in_float32
def cosines(rows: Tensor, others: Tensor) -> Tensor:
    return F.normalize(rows) @ F.normalize(others).T


def dino_loss(
    student: Tensor, teacher: Tensor, student_temperature: float, teacher_temperature: float
) -> Tensor:
    """The mean cross-entropy over pairs of different views, for [views, B, K] and centred [2, B, K]."""
    targets, guesses = (
        (teacher / teacher_temperature).softmax(2),
        (student / student_temperature).log_softmax(2),
    )
    pairs = -(targets[:, None] * guesses).sum(3).mean(2)  # [2, views]
    return (pairs.sum() - pairs.diagonal().sum()) / (pairs.numel() - len(pairs))
