from torch import Tensor, nn
from torch.nn import functional as F

import vx


class Distill(vx.Strategy):
    """Learn a teacher's answers and features, on labelled and unlabelled images.

    Hinton et al., 2015: https://arxiv.org/abs/1503.02531, with FitNets' hints (Romero et al., 2015). The
    teacher looks once at each whole image. With no labels, the student learns only the features.

    teacher: An earlier stage, a run, a model file, or a table that names a pretrained model.
    temperature: Softens both sides' answers, so that the teacher's second thoughts count too.
    answer_weight: Of the teacher's answers, beside the labels. They count if it has the same classes.
    feature_weight: Of its features.
    """

    takes_tags = True
    takes_mixes = True

    def __init__(
        self,
        model: vx.Model,
        task: vx.Task,
        *,
        teacher: vx.Trained,
        temperature: vx.Positive = 2.0,
        answer_weight: vx.NonNegative = 1.0,
        feature_weight: vx.NonNegative = 2.0,
    ) -> None:
        super().__init__(model, task)
        self.teacher, self.temperature = teacher, temperature
        self.answer_weight, self.feature_weight = answer_weight, feature_weight
        self.images = task.labeled + task.unlabeled
        self.makes_head = self.uses_labels = len(task.labeled) > 0
        self.projector = nn.Linear(model.backbone_width, teacher.model.backbone_width)
        nn.init.zeros_(self.projector.weight)  # A random one's first gradients would spoil pretraining.
        self.hints: Tensor | None = None
        self.answers: Tensor | None = None

    def before_epoch(self, epoch: vx.Epoch) -> None:
        if self.hints is not None:
            return
        teacher, device = self.teacher, self.task.hardware.device
        features = self.task.embed(teacher.model, teacher.prepared(self.images))
        hints = features[:, : teacher.model.backbone_width]
        self.hints = ((hints - hints.mean(0)) / hints.var(0).mean().add(1e-12).sqrt()).to(device)
        if teacher.decision and teacher.decision.target == self.task.target:
            logits = teacher.decision.logits(features) / self.temperature
            self.answers = teacher.decision.probabilities(logits).to(device)
        elif teacher.decision and self.makes_head:
            self.note("The teacher has other classes, so only its features are learnt.")

    def streams(self) -> list[vx.Stream]:
        return [vx.Stream(self.images, [self.task.augment])]

    def forward(self, batch: vx.Batch) -> Tensor:
        features = self.model.features(batch.images)  # [B, width]
        return batch.mixed(lambda part: self.compare(features, part))

    def compare(self, features: Tensor, batch: vx.Batch) -> Tensor:
        assert self.hints is not None
        projected = self.projector(features[:, : self.model.backbone_width]).float()
        loss = self.feature_weight * F.mse_loss(projected, self.hints[batch.positions])
        self.log("feature_loss", loss)
        if not self.makes_head:
            return loss
        logits = vx.in_float32(self.model.head)(features)  # A fitted head has large weights.
        target = self.task.target
        hard: Tensor = target.cross_entropy(logits, target.indicators(batch.labels))
        is_labeled: Tensor = target.is_labeled(batch.labels)
        loss = loss + (hard * is_labeled).mean()
        if self.answers is not None:
            soft: Tensor = target.cross_entropy(logits / self.temperature, self.answers[batch.positions])
            loss = loss + self.answer_weight * self.temperature**2 * soft.mean()
        return loss
