"""A recipe that has been checked, and its way back to plain values."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from vx.components.options import stated_settings
from vx.components.registry import Choice, WeightsSource, strategies
from vx.recipe.schema import Delivery, General, Split, Train


@dataclass(frozen=True)
class Stage:
    name: str
    strategy: Choice
    train: Train
    model: Choice
    start: str | Path | None  # An earlier stage, a run or model file, or None to start afresh.
    stated: dict[str, Any]  # Its `init` and `model`, if the recipe gives them.

    @property
    def pools_layers(self) -> bool:
        return getattr(strategies.load(self.strategy.name), "pools_layers", False)


@dataclass(frozen=True)
class Recipe:
    name: str
    general: General
    dataset: Choice
    split: Split
    model: Choice
    stages: tuple[Stage, ...]
    delivery: Delivery
    loggers: tuple[Choice, ...] = ()
    # The keys, as `--set` has them, that weren't left to their defaults.
    stated: frozenset[str] = field(default=frozenset(), compare=False)

    @property
    def candidates(self) -> list[str]:
        """The stages whose model may be delivered."""
        return list(dict.fromkeys(self.delivery.best_of)) or [self.stages[-1].name]

    def as_table(self) -> dict[str, Any]:
        """The recipe with every default filled in, as plain TOML values."""
        stages = [{"name": s.name, **s.stated, **dict(s.train), "strategy": s.strategy} for s in self.stages]
        tables = {
            "dataset": self.dataset,
            "split": self.split,
            "model": self.model,
            "delivery": self.delivery,
            "stage": stages,
        }
        logging = {choice.name: dict(choice.options) or True for choice in self.loggers}
        table: dict[str, Any] = plain_values(dict(self.general) | logging | tables)
        return table

    def choices(self) -> Iterator[Choice]:
        """Every component that decides the result."""
        yield from self.dataset.walk()
        for stage in self.stages:
            for choice in (
                stage.model,
                stage.strategy,
                stage.train.optimizer.choice,
                *stage.train.augment.extra,
            ):
                yield from choice.walk()


def plain_values(value: Any) -> Any:
    """Turn checked options into what TOML and JSON can hold. TOML has no null, so None is left out."""
    match value:
        case Choice():
            # A plugin may treat the settings that a table leaves out apart from those that it gives.
            options = {
                k: stated_settings(v) if isinstance(v, BaseModel) else v for k, v in value.options.items()
            }
            return plain_values({"name": value.name, **options})
        case WeightsSource():
            return plain_values(value.source)
        case BaseModel():
            return plain_values(dict(value))
        case dict():
            return {key: plain_values(item) for key, item in value.items() if item is not None}
        case list() | tuple():
            return [plain_values(item) for item in value]
        case Path():
            return value.as_posix()
    return str(value) if isinstance(value, str) else value
