"""Refusing to score weights on images that they have already learnt from."""

from pathlib import Path

from vx.data.splits import HELD_OUT
from vx.errors import UserError
from vx.recipe.schema import Recipe
from vx.runs.data import Data
from vx.runs.model_file import model_path, read_model
from vx.training.provenance import Provenance
from vx.training.weights import read_provenance


def files_of_model(recipe: Recipe) -> list[Path]:
    return [value for value in recipe.model.options.values() if isinstance(value, Path) and value.is_file()]


def check_unseen(recipe: Recipe, data: Data) -> list[str]:
    """Raise if the starting weights know held-out labels. Returns notes on those that saw only the images."""
    starts: dict[Path, Provenance] = {file: read_provenance(file) for file in files_of_model(recipe)}
    for stage in recipe.stages:
        if isinstance(stage.init, Path):
            card, _ = read_model(model_path(stage.init))
            starts[stage.init] = (
                card.provenance if card.classes == data.classes else card.provenance.of_backbone
            )
    held_out = [group for split in HELD_OUT for group in data.groups(split)]
    notes = []
    for file, provenance in starts.items():
        # Having learnt one image of a group, weights know the others too.
        known = {group for s, group in data.splits.groups.items() if provenance.knows_label(data.keys[s])}
        seen = {group for s, group in data.splits.groups.items() if provenance.has_seen(data.keys[s])}
        if count := sum(group in known for group in held_out):
            raise UserError(
                f"{file} was trained on {count} of the images that this run holds out, or on their groups, "
                "so its scores would be too high. Use the [split] that it was trained with, or make its "
                "training a stage here."
            )
        if count := sum(group in seen for group in held_out):
            notes.append(f"{file} has seen {count} held-out images, without their labels.")
    return notes
