from torch import Tensor, nn
from torch.nn import functional as F


class CosineDistance(nn.Module):
    """The squared distance between two views, once both have unit length."""

    compares = "views"

    def forward(self, predictions: Tensor, targets: Tensor) -> Tensor:
        return 2 - 2 * F.cosine_similarity(predictions.float(), targets.float()).mean()
