"""Nearest neighbours in memory that grows linearly with the images."""

import torch
from torch import Tensor

BLOCK_VALUES = 16_000_000


def nearest(queries: Tensor, bank: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The dot products and positions [Q, k] of each query's best rows in the bank. k is clamped."""
    blocks = queries.split(max(1, BLOCK_VALUES // max(1, len(bank))))
    found = [(block @ bank.T).topk(min(k, len(bank))) for block in blocks]
    return torch.cat([top.values for top in found]), torch.cat([top.indices for top in found])
