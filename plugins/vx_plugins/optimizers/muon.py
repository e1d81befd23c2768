import math
from typing import Any

import torch
from torch import Tensor

import vx

# This polynomial, applied five times, takes every singular value that isn't tiny to about 1.
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
ADAMW_SIZE = 0.2  # The usual root mean square of AdamW's steps, so that both can share a rate.


def muon(
    groups: list[dict[str, Any]],
    dtype: torch.dtype,
    *,
    lr: vx.Positive = 6e-3,
    weight_decay: vx.NonNegative = 0.1,
    momentum: vx.Momentum = 0.9,
) -> torch.optim.Optimizer:
    """Orthogonalised steps for weight matrices. It trains from scratch fastest.

    Jordan et al., 2024. The head, norms and biases get AdamW. torch's own Muon takes no convolutions.

    lr: The peak learning rate.
    weight_decay: Each step shrinks the weights by this times the rate.
    momentum: Also AdamW's beta 1.
    """
    for group in groups:
        group["orthogonal"] = (
            group["backbone"] and "weight_decay" not in group
        )  # Not norms, biases or tokens.
    dtype = torch.bfloat16 if dtype == torch.bfloat16 else torch.float32  # float16 would underflow.
    return Muon(groups, lr, (momentum, 0.999), weight_decay=weight_decay, fused=True, dtype=dtype)


class Muon(torch.optim.AdamW):
    """AdamW, except that the matrices of a group marked `orthogonal` take orthogonalised momentum steps."""

    def __init__(self, *arguments: Any, dtype: torch.dtype, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.dtype = dtype
        self._step_supports_amp_scaling = False  # So a gradient scaler skips an overflowed step itself.

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if group.get("orthogonal") and weight.grad is not None and weight.ndim in (2, 4):
                    self._move(weight, weight.grad, group)
                    weight.grad = None  # So AdamW passes it over.
        super().step()

    def _move(self, weight: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state, beta = self.state[weight], group["betas"][0]
        if not state:  # AdamW loads no state that lacks a step.
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        state["momentum"].lerp_(gradient, 1 - beta)
        ahead = gradient.lerp_(state["momentum"], beta).movedim(1, -1)  # Channels last, this needs no copy.
        matrix = orthogonalise(ahead.flatten(1).to(self.dtype))
        size = group["lr"] * ADAMW_SIZE * math.sqrt(max(matrix.shape))
        weight.mul_(1 - group["lr"] * group["weight_decay"])
        weight.sub_(matrix.reshape(ahead.shape).movedim(-1, 1), alpha=size)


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
