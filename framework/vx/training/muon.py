"""Muon (Jordan et al., 2024). It is written here because torch's own takes no convolutions."""

import math
from typing import Any

import torch
from torch import Tensor

# This polynomial, applied five times, takes every singular value that isn't tiny to about 1.
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
ADAMW_SIZE = 0.2  # The usual root mean square of AdamW's steps, so that both can share a rate.


class Muon(torch.optim.AdamW):
    """AdamW, except that the weight matrices of the first group take orthogonalised momentum steps."""

    def __init__(self, *arguments: Any, dtype: torch.dtype, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        for weight in group["params"]:
            if weight.grad is None or weight.ndim not in (2, 4):
                continue
            state = self.state[weight]
            if not state:  # AdamW loads no state that lacks a step.
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
            state["momentum"].lerp_(weight.grad, 1 - group["betas"][0])
            # Channels last, a convolution is a matrix without a copy.
            ahead = weight.grad.lerp_(state["momentum"], group["betas"][0]).movedim(1, -1)
            matrix = orthogonalise(ahead.flatten(1).to(self.dtype))
            size = group["lr"] * ADAMW_SIZE * math.sqrt(max(matrix.shape))
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(matrix.reshape(ahead.shape).movedim(-1, 1), alpha=size)
            weight.grad = None  # So AdamW passes it over.
        super().step()


def orthogonalise(matrix: Tensor) -> Tensor:
    """Roughly U @ V.T, where U @ S @ V.T is the matrix's singular value decomposition."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / matrix.norm().clamp_min(1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
