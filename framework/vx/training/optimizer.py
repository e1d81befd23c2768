"""Optimisers, and the learning rate as a function of progress."""

import math
from typing import Any

import torch

from vx.recipe.schema import Optimizer, Train
from vx.training.muon import Muon
from vx.training.strategy import Strategy

PRETRAINED_FACTOR = 0.1


def build_optimizer(strategy: Strategy, settings: Optimizer, pretrained: bool) -> torch.optim.Optimizer:
    factor = settings.backbone_factor
    if factor == "auto":
        factor = PRETRAINED_FACTOR if pretrained else 1.0
    backbone = set(strategy.model.backbone.parameters())
    trained = [parameter for parameter in strategy.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in trained if p in backbone], "peak_lr": settings.lr * factor},
        {"params": [p for p in trained if p not in backbone], "peak_lr": settings.lr},
    ]
    if settings.name == "sgd":
        return torch.optim.SGD(
            groups, settings.lr, settings.momentum, weight_decay=settings.weight_decay, fused=True
        )
    options: dict[str, Any] = {
        "betas": (settings.momentum, 0.999),
        "weight_decay": settings.weight_decay,
        "fused": True,
    }
    if settings.name == "muon":
        groups[0]["orthogonal"] = True
        dtype = torch.bfloat16 if strategy.task.hardware.bfloat16 else torch.float32
        return Muon(groups, settings.lr, dtype=dtype, **options)
    return (torch.optim.AdamW if settings.name == "adamw" else torch.optim.Adam)(
        groups, settings.lr, **options
    )


def rate_factor(progress: float, settings: Train) -> float:
    """The share of the peak rate at `progress`, from 0 to 1, through the stage."""
    if progress < settings.warmup:
        return progress / settings.warmup
    if settings.schedule == "constant":
        return 1.0
    return (1 + math.cos(math.pi * (progress - settings.warmup) / (1 - settings.warmup))) / 2
