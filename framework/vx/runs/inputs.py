"""Recording what a run was given, and refusing to resume it with anything else."""

from collections.abc import Iterator
from typing import Any

from vx.errors import UserError, some
from vx.files import read_json, write_json, write_text
from vx.recipe.load import dump_recipe, load_recipe
from vx.recipe.schema import Recipe
from vx.runs.folder import Run
from vx.runs.prepare import Data
from vx.sheets import write_csv


def record_inputs(run: Run, recipe: Recipe, data: Data) -> None:
    """Write the run's first files. On a resume, check the images against them first."""
    if not run.started:
        (run.folder / "stages").mkdir(exist_ok=True)
        write_text(run.folder / "recipe.toml", dump_recipe(recipe))
    elif (run.folder / "images.json").exists():
        check_same_images(run, data)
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
    record = {"classes": data.classes, "images": _images(data), "arrivals": splits.arrivals}
    write_json(run.folder / "images.json", record, indent=None)


def recorded_arrivals(run: Run) -> dict[str, int] | None:
    """With these, a run's splits come out the same on a machine that has never seen its dataset."""
    path = run.folder / "images.json"
    return read_json(path)["arrivals"] if path.exists() else None


def check_same_recipe(run: Run, recipe: Recipe) -> None:
    before, now = (dict(_flatten(r.as_table())) for r in (load_recipe(run.folder / "recipe.toml"), recipe))
    changes = [
        f"{key} was {before.get(key, 'unset')} and is now {now.get(key, 'unset')}"
        for key in before | now
        if before.get(key) != now.get(key) and not _may_change(key)
    ]
    if changes:
        raise UserError(
            f"The recipe differs from the one that {run.folder} began with: {some(changes)}. "
            "Undo that to resume, or start a new run with another --out."
        )


def _may_change(key: str) -> bool:
    return key in ("device", "tensorboard") or key.split(".")[::2] == ["stage", "compile"]


def check_same_images(run: Run, data: Data) -> None:
    record = read_json(run.folder / "images.json")
    before, now = ({name: rest for name, *rest in images} for images in (record["images"], _images(data)))
    kinds = {
        "added": [name for name in now if name not in before],
        "removed": [name for name in before if name not in now],
        "changed": [name for name in now if name in before and before[name][0] != now[name][0]],
        "relabelled": [name for name in now if name in before and before[name][1] != now[name][1]],
    }
    changes = [f"{len(names)} {kind} ({some(names, 3)})" for kind, names in kinds.items() if names]
    if changes or before != now or record["classes"] != data.classes:
        raise UserError(
            f"The dataset has changed since {run.folder} began: "
            f"{'; '.join(changes) or 'its classes or splits'}. "
            "Put it back as it was, or start a new run with another --out."
        )


def _images(data: Data) -> list[list[str | None]]:
    return [
        [sample.name, data.keys[sample], None if split == "unlabeled" else sample.label, split]
        for split, samples in data.splits.parts.items()
        for sample in samples
    ]


def _flatten(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if key == "stage" and not prefix:
            yield "the list of stages", [stage["name"] for stage in value]
            value = {stage["name"]: stage for stage in value}
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
