import torch
from torch import Tensor, nn
from torch.nn import functional as F

import vx


class NTXent(nn.Module):
    """SimCLR's loss: each view must pick its twin out of the batch.

    temperature: What cosine similarities are divided by. Lower values stress the hardest negatives.
    """

    compares = "views"

    def __init__(self, *, temperature: vx.Positive = 0.5) -> None:
        super().__init__()
        self.temperature = temperature

    @vx.in_float32
    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        """Projections [B, D] of two views -> the mean loss. Negatives come from all devices."""
        views = F.normalize(torch.cat([vx.gather(first), vx.gather(second)]))
        logits = (views @ views.T / self.temperature).fill_diagonal_(-torch.inf)
        twins = torch.arange(len(views), device=views.device).roll(len(views) // 2)
        return F.cross_entropy(logits, twins)
