"""Building a stage's optimiser, and the learning rate as a function of progress."""

import math
import re
from typing import Any

import torch
from torch import nn

from vx.components.registry import optimizers
from vx.errors import UserError
from vx.recipe.schema import Optimizer, Train
from vx.training.strategy import Strategy

PRETRAINED_FACTOR = 0.1
TABLES = re.compile(r"(pos_embed(ding)?|_token|bias_table)$")


def build_optimizer(
    strategy: Strategy, settings: Optimizer, pretrained: bool, dtype: torch.dtype
) -> torch.optim.Optimizer:
    factor = settings.backbone_factor
    if factor == "auto":
        factor = PRETRAINED_FACTOR if pretrained else 1.0
    backbone, exempt = set(strategy.model.backbone.parameters()), _exempt_from_decay(strategy)
    groups: list[dict[str, Any]] = []
    for in_backbone in (True, False):
        members = [p for p in trained_parameters(strategy) if (p in backbone) == in_backbone]
        groups.append({"params": [p for p in members if p not in exempt], "backbone": in_backbone})
        groups.append(
            {"params": [p for p in members if p in exempt], "backbone": in_backbone, "weight_decay": 0.0}
        )
    optimizer = optimizers.build(settings.choice, groups=groups, dtype=dtype)
    if not isinstance(optimizer, torch.optim.Optimizer) or any(
        "backbone" not in g for g in optimizer.param_groups
    ):
        raise UserError(
            f"'{settings.name}' should return a torch.optim.Optimizer whose groups keep their keys."
        )
    for group in optimizer.param_groups:
        group["peak_lr"] = group["lr"] * (factor if group["backbone"] else 1)
    return optimizer


def trained_parameters(strategy: Strategy) -> list[nn.Parameter]:
    """The backbone's first. Checkpoints number them in this order."""
    backbone = set(strategy.model.backbone.parameters())
    return sorted((p for p in strategy.parameters() if p.requires_grad), key=lambda p: p not in backbone)


def _exempt_from_decay(strategy: Strategy) -> set[nn.Parameter]:
    """Norms' gains, biases, tokens and position tables."""
    exempt = {p for name, p in strategy.named_parameters() if p.ndim < 2 or TABLES.search(name)}
    for module in strategy.modules():
        if callable(named := getattr(module, "no_weight_decay", None)):  # timm's convention.
            names = named()
            exempt |= {p for name, p in module.named_parameters() if name in names}
    return exempt


def optimizer_state(optimizer: torch.optim.Optimizer, strategy: Strategy) -> dict[str, Any]:
    """Numbered by `trained_parameters`, whatever the groups."""
    numbered = enumerate(trained_parameters(strategy))
    return {
        "state": {number: optimizer.state[p] for number, p in numbered if p in optimizer.state},
        "groups": [{k: v for k, v in group.items() if k != "params"} for group in optimizer.param_groups],
    }


def load_optimizer_state(optimizer: torch.optim.Optimizer, strategy: Strategy, saved: dict[str, Any]) -> None:
    grouped = (parameter for group in optimizer.param_groups for parameter in group["params"])
    places = {parameter: place for place, parameter in enumerate(grouped)}
    parameters = trained_parameters(strategy)
    state = {places[parameters[number]]: values for number, values in saved["state"].items()}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    for group, values in zip(optimizer.param_groups, saved.get("groups", ()), strict=False):
        group.update(values)


def rate_factor(progress: float, settings: Train) -> float:
    """The share of the peak rate at `progress`, from 0 to 1, through the stage."""
    if progress < settings.warmup:
        return progress / settings.warmup
    if settings.schedule == "constant":
        return 1.0
    return (1 + math.cos(math.pi * (progress - settings.warmup) / (1 - settings.warmup))) / 2
