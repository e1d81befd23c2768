from torch import Tensor, nn
from torch.nn import functional as F

import vx


class Focal(nn.Module):
    """Cross-entropy that counts easy images less (Lin et al., 2017).

    gamma: How much less: each loss is scaled by (1 - p) ** gamma, where p is the true class's probability.
    """

    compares = "labels"

    def __init__(self, *, gamma: vx.NonNegative = 2.0) -> None:
        super().__init__()
        self.gamma = gamma

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Logits [B, classes] and class numbers [B], or tags [B, classes] -> the mean loss."""
        if labels.ndim == 2:
            surprise = F.binary_cross_entropy_with_logits(logits.float(), labels.float(), reduction="none")
        else:
            surprise = F.cross_entropy(logits.float(), labels, reduction="none")
        doubt = (-(-surprise).expm1()).clamp_min(1e-12)  # At 0, a gamma below 1 has no gradient.
        return (doubt.pow(self.gamma) * surprise).sum() / len(labels)
