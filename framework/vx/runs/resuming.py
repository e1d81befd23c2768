"""Refusing to resume a run with another recipe than it began with."""

import re
from dataclasses import replace
from typing import Any

from vx.console import command_line
from vx.errors import UserError, some
from vx.recipe.checked import Recipe
from vx.recipe.load import load_recipe
from vx.recipe.overrides import flatten
from vx.recipe.schema import FORMAT
from vx.recipe.toml import read_tables
from vx.runs.folder import Run

SWITCH = re.compile(r"device|stage\.[^.]+\.compile")  # These change how a run goes, and not what it learns.


def recipe_to_resume(run: Run, recipe: Recipe) -> Recipe:
    """The recipe that the run began with, on today's device. `recipe` must not differ from it."""
    path = run.folder / "recipe.toml"
    saved, is_older = load_recipe(path), read_tables(path).get("format") != FORMAT
    before, now = _settings(saved), _settings(recipe)
    different = [key for key in before | now if before.get(key) != now.get(key)]
    changes = [key for key in different if not _may_change(key, saved, recipe)]
    if is_older:  # Defaults may have changed since.
        changes = [key for key in changes if "." not in key or _is_stated(key, recipe)]
    if changes:
        described = (f"{k} was {before.get(k, 'unset')} and is now {now.get(k, 'unset')}" for k in changes)
        raise UserError(
            f"The recipe differs from the one that {run.folder} began with: {some(described)}. Start a new "
            f"run with another --out, or go on as it was: {command_line('run', run.folder, '--resume')}"
        )
    switches = {key: value for key, value in now.items() if SWITCH.fullmatch(key)}
    return replace(load_recipe(saved, switches), name=recipe.name, loggers=recipe.loggers)


def _may_change(key: str, *recipes: Recipe) -> bool:
    logging = {logger.name for recipe in recipes for logger in recipe.loggers}
    return key.partition(".")[0] in logging or bool(SWITCH.fullmatch(key))


def _settings(recipe: Recipe) -> dict[str, Any]:
    return {"the list of stages": [stage.name for stage in recipe.stages]} | flatten(recipe.as_table())


def _is_stated(key: str, recipe: Recipe) -> bool:
    shared = re.sub(r"^stage\.[^.]+", "train", key)
    return not recipe.stated.isdisjoint(
        [key, shared, key.removesuffix(".name"), shared.removesuffix(".name")]
    )
