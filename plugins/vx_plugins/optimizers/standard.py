from typing import Any

import torch
from torch import optim

import vx

Groups = list[dict[str, Any]]


def adamw(
    groups: Groups,
    *,
    lr: vx.Positive = 1e-3,
    weight_decay: vx.NonNegative = 0.01,
    momentum: vx.Momentum = 0.9,
) -> optim.Optimizer:
    """Adam with decoupled weight decay (Loshchilov and Hutter, 2019).

    lr: The peak learning rate.
    weight_decay: Each step shrinks the weights by this times the rate.
    momentum: Adam's beta 1.
    """
    return optim.AdamW(groups, lr, (momentum, 0.999), weight_decay=weight_decay, fused=True)


def adam(
    groups: Groups, *, lr: vx.Positive = 1e-3, weight_decay: vx.NonNegative = 0.0, momentum: vx.Momentum = 0.9
) -> optim.Optimizer:
    """Adam (Kingma and Ba, 2015).

    lr: The peak learning rate.
    weight_decay: An L2 penalty.
    momentum: Adam's beta 1.
    """
    return optim.Adam(groups, lr, (momentum, 0.999), weight_decay=weight_decay, fused=True)


def sgd(
    groups: Groups,
    dtype: torch.dtype,
    *,
    lr: vx.Positive = 0.03,
    weight_decay: vx.NonNegative = 5e-4,
    momentum: vx.Momentum = 0.9,
) -> optim.Optimizer:
    """Stochastic gradient descent with momentum.

    lr: The peak learning rate.
    weight_decay: An L2 penalty.
    momentum: How much of the last step goes into the next.
    """
    # If a gradient scaler skips its first step, the fused kernel leaves the momentum uninitialised.
    return optim.SGD(groups, lr, momentum, weight_decay=weight_decay, fused=dtype != torch.float16)
