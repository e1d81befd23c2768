from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

import vx


class CrossEntropy(nn.Module):
    """Cross-entropy, with label smoothing and class weights.

    With tags it is binary cross-entropy, summed over them.

    smoothing: The share of each label that is spread over all classes.
    class_weights: A number for each class, or `balanced` to give each class the same total weight.
    """

    compares = "labels"
    weights: Tensor | None

    def __init__(
        self,
        class_counts: Tensor,
        *,
        smoothing: vx.Fraction = 0.0,
        class_weights: list[vx.Positive] | Literal["balanced"] | None = None,
    ) -> None:
        super().__init__()
        self.smoothing = smoothing
        weights = None
        if class_weights == "balanced":
            weights = class_counts.float().mean() / class_counts.clamp_min(1)
        elif class_weights is not None:
            if len(class_weights) != len(class_counts):
                raise vx.UserError(
                    f"class_weights has {len(class_weights)} numbers for {len(class_counts)} classes."
                )
            weights = torch.tensor(class_weights, dtype=torch.float32)
        self.register_buffer("weights", weights)

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Logits [B, classes] and class numbers [B], or tags [B, classes] -> the mean loss."""
        if labels.ndim == 2:
            wanted = labels * (1 - self.smoothing) + self.smoothing / 2
            each = F.binary_cross_entropy_with_logits(
                logits.float(), wanted.float(), self.weights, reduction="none"
            )
            return each.sum(1).mean()
        return F.cross_entropy(logits.float(), labels, self.weights, label_smoothing=self.smoothing)
