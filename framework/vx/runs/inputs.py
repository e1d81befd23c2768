"""Recording what a run was given."""

from vx.files import write_text
from vx.recipe.checked import Recipe
from vx.recipe.toml import dump_recipe
from vx.runs.data import Data
from vx.runs.folder import Run
from vx.runs.record import write_record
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
    write_record(run, data.classes, data.target_name, splits, data.keys, data.pixel_range)
