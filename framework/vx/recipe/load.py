"""Reading a recipe and checking all of it."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vx.components.options import Checker, Settings
from vx.components.registry import Choice, datasets, loggers, models
from vx.errors import UserError, did_you_mean
from vx.recipe.bundled import bundled_recipes, find_recipe
from vx.recipe.checked import Recipe
from vx.recipe.migrations import migrate
from vx.recipe.overrides import Overrides, apply_overrides, flatten
from vx.recipe.schema import Augment, Delivery, General, Optimizer, Split, Train
from vx.recipe.stages import check_stages
from vx.recipe.toml import read_tables

TABLES = ("dataset", "split", "model", "train", "stage", "delivery")

SCHEMAS: dict[str, type[Settings]] = {
    "split": Split,
    "delivery": Delivery,
    "train": Train,
    "train.optimizer": Optimizer,
    "train.augment": Augment,
}
HOMES = {
    key: f"{table}.{key}"
    for table, schema in SCHEMAS.items()
    for key in schema.model_fields.keys() - {"name", "seed", "size"}
} | {key: f"train.optimizer.{key}" for key in ("lr", "weight_decay", "momentum")}

RecipeSource = str | Path | Mapping[str, Any] | Recipe


def load_recipe(source: RecipeSource, overrides: Overrides = ()) -> Recipe:
    """Check a recipe (a path, a bundled name or a dict) and raise one error that lists every problem."""
    if isinstance(source, Recipe):
        name, base, subject, tables = source.name, Path.cwd(), source.name, source.as_table()
    elif isinstance(source, Mapping):
        name, base, subject, tables = "recipe", Path.cwd(), "The recipe", copy.deepcopy(dict(source))
    else:
        path = find_recipe(source)
        name, base, subject, tables = path.stem, path.absolute().parent, str(source), read_tables(path)
    stages = tables.setdefault("stage", [{"strategy": "supervised"}])
    if not (isinstance(stages, list) and stages and all(isinstance(stage, dict) for stage in stages)):
        raise UserError(f"{subject}: start each stage with [[stage]], in double brackets.")
    migrate(tables)
    apply_overrides(tables, overrides)

    checker = Checker(base, HOMES)
    top = {key: value for key, value in tables.items() if key not in TABLES}
    logging = _check_loggers(
        checker, {key: top.pop(key) for key in list(top) if key.rpartition("/")[2] in loggers.names()}
    )
    general = checker.settings(General, top, "", [*TABLES, *loggers.names()])
    dataset = checker.component(datasets, tables.get("dataset"), "dataset")
    split = checker.settings(Split, tables.get("split", {}), "split")
    model = checker.component(models, tables.get("model"), "model")
    checked = check_stages(checker, tables.get("train", {}), stages, model)
    delivery = checker.settings(Delivery, tables.get("delivery", {}), "delivery")
    for stage in delivery.best_of if delivery else ():
        if stage not in checker.stages:
            checker.complain(
                "delivery.best_of", f"There is no stage '{stage}'. {did_you_mean(stage, checker.stages)}"
            )
    if delivery and delivery.normal is None and delivery.recall != Delivery().recall:
        checker.complain("delivery.recall", "It needs delivery.normal, the class that isn't to be caught.")
    checker.finish(subject)
    assert general and dataset and split and model and delivery
    stated = frozenset(flatten(tables))
    return Recipe(name, general, dataset, split, model, tuple(checked), delivery, logging, stated)


def default_tables() -> dict[str, Any]:
    """The bundled recipe `default`, unchecked, so that reading it imports no plugin."""
    return read_tables(bundled_recipes()["default"])


def _check_loggers(checker: Checker, keys: dict[str, Any]) -> tuple[Choice, ...]:
    """A logger is on if its name is a key at the top, with `true` or a table of its options."""
    chosen = []
    for name, value in keys.items():
        if not isinstance(value, bool | dict):
            checker.complain(name, f"Should be true, false or a table of options, not {value!r:.80}.")
        elif value is not False:
            chosen.append(checker.component(loggers, ({} if value is True else value) | {"name": name}, name))
    return tuple(choice for choice in chosen if choice)
