import torch
from torch import Tensor, nn
from torch.nn import functional as F

import vx


class DINO(vx.SelfSupervised):
    """Learn features without labels, by guessing from any crop how a moving average sorts the large ones.

    Caron et al., 2021: https://arxiv.org/abs/2104.14294. The stage's `augment` makes the two large crops.
    The teacher's answers are centred by Sinkhorn-Knopp, as in DINOv2, since a running mean starts slowly.

    small_crops: How many further crops there are, at half the side.
    small_area: The least and the most of the image that one of those keeps.
    prototypes: The number of clusters that images are sorted into.
    temperatures: The student's and the teacher's. The teacher's is lower, which sharpens its answers.
    decay: The EMA decay: how much of the teacher each step keeps. It rises to 1.
    """

    augment = vx.Augment(crop=(0.3, 1.0), flip=0.5, jitter=(0.4, 0.4, 0.2, 0.1), grayscale=0.2)

    def __init__(
        self,
        model: vx.Model,
        task: vx.Task,
        *,
        small_crops: vx.Count = 2,
        small_area: tuple[vx.Fraction, vx.Fraction] = (0.05, 0.3),
        prototypes: vx.Count = 512,
        temperatures: tuple[vx.Positive, vx.Positive] = (0.1, 0.04),
        decay: vx.Fraction = 0.98,
    ) -> None:
        super().__init__(model, task)
        self.temperatures, self.head = temperatures, Head(model.width, prototypes)
        small = task.augment.model_copy(update={"crop": small_area, "size": max(8, task.view_size // 2)})
        self.views = [task.augment] * 2 + [small] * small_crops
        self.teacher = vx.Averaged(model, decay, batch_statistics=True)
        self.teacher_head = vx.Averaged(self.head, decay, batch_statistics=True)

    def streams(self) -> list[vx.Stream]:
        return [vx.Stream(self.task.labeled + self.task.unlabeled, self.views)]

    def forward(self, batch: vx.Batch) -> Tensor:
        large, small = torch.cat(batch.views[:2]), torch.cat(batch.views[2:])
        student = self.head(torch.cat([self.model.features(large), self.model.features(small)]))
        teacher = self.teacher_head(self.teacher.module.features(large))  # [2B, prototypes]
        centred = teacher - sinkhorn_centre(vx.gather(teacher), self.temperatures[1])
        by_view = -1, len(batch.labels)
        return dino_loss(student.unflatten(0, by_view), centred.unflatten(0, by_view), *self.temperatures)

    def after_step(self, progress: float) -> None:
        self.teacher.update(self.model, progress)
        self.teacher_head.update(self.head, progress)

    def result(self) -> vx.Model:
        return self.teacher.module


class Head(nn.Module):
    """Features -> their cosines with the prototypes."""

    def __init__(self, width: int, prototypes: int) -> None:
        super().__init__()
        self.projector = vx.mlp(width, 512, 128).append(nn.BatchNorm1d(128, affine=False))
        # Long vectors, so that a step turns them little.
        self.prototypes = nn.Parameter(torch.randn(prototypes, 128))

    def forward(self, features: Tensor) -> Tensor:
        return cosines(self.projector(features), self.prototypes)


@vx.in_float32
def cosines(rows: Tensor, others: Tensor) -> Tensor:
    return F.normalize(rows) @ F.normalize(others).T


def sinkhorn_centre(scores: Tensor, temperature: float, rounds: int = 3) -> Tensor:
    """What to subtract from scores [B, K], so that their softmax uses every prototype about as much."""
    centre = scores.new_zeros(scores.shape[1])
    answers = scores / temperature
    for _ in range(rounds):
        centre = centre + temperature * answers.logsumexp(0)
        answers = ((scores - centre) / temperature).log_softmax(1)
    return centre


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
