"""Building a stage's strategy, with the other components and weights that its options name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vx.components.registry import REGISTRIES, Choice, WeightsSource, models
from vx.errors import UserError
from vx.inference.model import Model, place
from vx.inference.provenance import Provenance
from vx.inference.trained import Trained
from vx.inference.weights import read_provenance
from vx.runs.card import model_path
from vx.runs.model_file import Saved, build_model, read_model, rebuild
from vx.runs.tensors import decision_of
from vx.training.strategy import Strategy
from vx.training.task import Task


@dataclass
class Builder:
    """For one stage. It notes the provenance of all weights that it hands out."""

    earlier: Mapping[str, Saved]  # The best weights of each stage before.
    download: bool = True
    inherited: dict[str | Path, Provenance] = field(default_factory=dict)
    teachers: dict[str, Trained] = field(default_factory=dict)

    def saved(self, source: str | Path) -> Saved:
        return self.earlier[source] if isinstance(source, str) else read_model(model_path(source))

    def load_pretrained(self, model: Model, choice: Choice) -> None:
        if model.load_pretrained:
            self.inherited |= {file: read_provenance(file) for file in choice.files() if file.is_file()}
            if self.download:
                model.load_pretrained()

    def strategy(self, choice: Choice, model: Model, task: Task) -> Strategy:
        offered = {"model": model, "task": task, "class_counts": task.class_counts}
        strategy = self._option(choice, task, offered)
        if not isinstance(strategy, Strategy):
            raise UserError(f"'{choice.name}' should be a subclass of vx.Strategy.")
        return strategy

    def _option(self, value: Any, task: Task, offered: dict[str, Any]) -> Any:
        if isinstance(value, WeightsSource):
            name = value.source if isinstance(value.source, str) else value.source.name
            self.teachers[name] = self._trained(value.source, task)
            return self.teachers[name]
        if isinstance(value, Choice) and value.kind == models.kind:
            return self._model(value, task)
        if isinstance(value, Choice):
            return REGISTRIES[value.kind].build(
                value, lambda inner: self._option(inner, task, offered), **offered
            )
        return value

    def _model(self, choice: Choice, task: Task) -> Model:
        model = build_model(choice, len(task.classes), task.labeled.size)
        self.load_pretrained(model, choice)
        return model

    def _trained(self, source: str | Path | Choice, task: Task) -> Trained:
        if isinstance(source, Choice):
            model = self._model(source, task)
            if not model.load_pretrained:
                raise UserError(
                    f"The model '{source.name}' has no pretrained weights, so it has nothing to teach."
                )
            model.freeze()
            model = place(model.requires_grad_(False).eval(), task.hardware.device)
            return Trained(model, task.labeled.size, None, task.labeled.pixel_range)
        card, weights = self.saved(source)
        # What it teaches comes from its head too.
        self.inherited[source] = card.provenance | Provenance(labeled=card.provenance.head)
        model = place(rebuild(card, weights, source).requires_grad_(False), task.hardware.device)
        decision = decision_of(card, weights) if card.has_head else None
        return Trained(model, card.image_size, decision, card.pixel_range)
