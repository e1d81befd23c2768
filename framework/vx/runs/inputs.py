"""Recording what a run was given, and refusing to resume it with anything else."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from vx.errors import UserError, some
from vx.files import write_text
from vx.recipe.load import dump_recipe, load_recipe, read_tables
from vx.recipe.schema import FORMAT, Recipe
from vx.runs.data import Data
from vx.runs.folder import Run
from vx.runs.record import Record
from vx.sheets import write_csv


def record_inputs(run: Run, recipe: Recipe, data: Data) -> None:
    """Write the run's first files, unless it has them."""
    if data.record:
        return
    if not run.started:
        (run.folder / "stages").mkdir(exist_ok=True)
        write_text(run.folder / "recipe.toml", dump_recipe(recipe))
    splits = data.splits
    rows = [
        (sample.name, split, "" if split == "unlabeled" else sample.label)
        for split, samples in splits.parts.items()
        for sample in samples
    ]
    write_csv(run.folder / "splits.csv", ("file", "split", "label"), rows)
    if splits.left_out:
        reasons = ((sample.name, why) for sample, why in splits.left_out.items())
        write_csv(run.folder / "left_out.csv", ("file", "reason"), reasons)
    Record.write(run, data.classes, splits, data.keys, data.pixel_range)


def recipe_to_resume(run: Run, recipe: Recipe) -> Recipe:
    """The recipe that the run began with, on today's device. `recipe` must not differ from it."""
    path = run.folder / "recipe.toml"
    saved, is_older = load_recipe(path), read_tables(path).get("format") != FORMAT
    before, now = (dict(_flatten(each.as_table())) for each in (saved, recipe))
    different = [key for key in before | now if before.get(key) != now.get(key)]
    # Defaults may have changed since an older release began the run.
    defaults = [
        key for key in different if is_older and "." in key and key.rpartition(".")[2] not in recipe.stated
    ]
    if changes := [key for key in different if key not in defaults and not _may_change(key)]:
        described = (f"{k} was {before.get(k, 'unset')} and is now {now.get(k, 'unset')}" for k in changes)
        raise UserError(
            f"The recipe differs from the one that {run.folder} began with: {some(described)}. "
            "Undo that to resume, or start a new run with another --out."
        )
    return replace(
        load_recipe(saved, {key: now[key] for key in different if _may_change(key)}), name=recipe.name
    )


def _may_change(key: str) -> bool:
    return key in ("device", "tensorboard") or key.split(".")[::2] == ["stage", "compile"]


def _flatten(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if key == "stage" and not prefix:
            yield "the list of stages", [stage["name"] for stage in value]
            value = {stage["name"]: stage for stage in value}
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
