"""The recipes of a comparison: each given one, with each mix of the values that are varied."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, product
from typing import Any

import numpy as np

from vx.errors import UserError
from vx.recipe.checked import Recipe
from vx.recipe.load import RecipeSource, load_recipe
from vx.recipe.overrides import parse_value
from vx.recipe.toml import as_toml
from vx.runs.folder import Run
from vx.runs.uncertainty import Outcome, Outcomes
from vx.sheets import probability_titles, read_csv
from vx.targets.target import target_named

BUDGET = "split.labels_per_class"
Grid = Mapping[str, Sequence[Any]] | Iterable[str]


@dataclass
class Variant:
    name: str
    method: str  # The name without the number of labels.
    recipe: Recipe
    runs: list[Run] = field(default_factory=list)
    twin: Variant | None = None  # The same, on the labelled images alone.

    @property
    def used_unlabeled(self) -> bool:
        return any(stage.used_unlabeled for run in self.runs for stage in run.read_result().stages)

    @property
    def is_seeded(self) -> bool:
        """Whether another seed could give another result."""
        stages = self.runs[-1].read_result().stages
        return bool(self.recipe.split.labels_per_class) or any(stage.seeded for stage in stages)

    def outcomes(self, split: str) -> list[Outcomes]:
        return [outcomes_of(run, split) for run in self.runs]


def outcomes_of(run: Run, split: str) -> Outcomes:
    record, groups = run.read_images(), run.groups()
    target = target_named(record.target, record.classes)
    titles = [] if target.is_exclusive else probability_titles(record.classes)
    rows = read_csv(run.folder / "predictions.csv", "file", "split", "label", "predicted", *titles)
    rows = [row for row in rows if row["split"] == split]
    credits: list[tuple[float, float | None]] = [(row["label"] == row["predicted"], None) for row in rows]
    if titles and rows:
        chances = np.array([[row[title] for title in titles] for row in rows], float)
        credits = list(
            zip(*target.credit(chances, target.encode([row["label"] for row in rows])), strict=True)
        )
    return {
        row["file"]: Outcome(row["label"], groups.get(row["file"], row["file"]), *credit)
        for row, credit in zip(rows, credits, strict=True)
    }


def make_variants(sources: Sequence[RecipeSource], settings: dict[str, Any], vary: Grid) -> list[Variant]:
    """Every recipe is checked here, before any of them trains."""
    grid, variants = _parse_grid(vary), list[Variant]()
    for source, values in product(sources, product(*grid.values())):
        chosen = dict(zip(grid, values, strict=True))
        recipe = load_recipe(source, settings | chosen)
        words = {key: f"{key.rpartition('.')[2]}={_spell(value)}" for key, value in chosen.items()}
        taken = {variant.name for variant in variants}
        for copy in count(1):
            stem = recipe.name if copy == 1 else f"{recipe.name} ({copy})"
            if (name := " ".join([stem, *words.values()])) not in taken:
                break
        variants.append(
            Variant(name, " ".join([stem, *(word for key, word in words.items() if key != BUDGET)]), recipe)
        )
    return variants


def _spell(value: object) -> str:
    return value if isinstance(value, str) else as_toml(value)


def _parse_grid(vary: Grid) -> dict[str, Sequence[Any]]:
    settings = [vary] if isinstance(vary, str) else vary
    grid = dict(settings) if isinstance(settings, Mapping) else dict(map(_parse_values, settings))
    are_lists = all(isinstance(values, list | tuple | range) and values for values in grid.values())
    if "seed" in grid or not are_lists:
        raise UserError("--vary takes KEY=A,B, as in --vary train.epochs=5,10. For seeds, use --seeds.")
    return grid


def _parse_values(setting: str) -> tuple[str, list[Any]]:
    key, _, text = setting.partition("=")
    values = parse_value(f"[{text}]")  # As TOML first, since a value may hold commas of its own.
    if not isinstance(values, list):
        values = [parse_value(value.strip()) for value in text.split(",")]
    return key.strip(), values
