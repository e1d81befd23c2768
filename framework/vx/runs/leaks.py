"""Refusing to score weights on images that they have already learnt from."""

from collections.abc import Mapping
from pathlib import Path

from vx.data.splits import HELD_OUT
from vx.errors import UserError
from vx.inference.provenance import Provenance
from vx.runs.data import Data


def check_unseen(inherited: Mapping[str | Path, Provenance], data: Data) -> None:
    """Raise if a file of weights knows held-out labels, and note one that saw only the images."""
    files = {source: provenance for source, provenance in inherited.items() if isinstance(source, Path)}
    held_out, groups = [group for split in HELD_OUT for group in data.groups(split)], data.splits.groups
    for file, provenance in files.items():
        # Having learnt one image of a group, weights know the others too.
        known = {group for sample, group in groups.items() if provenance.knows_label(data.marks[sample])}
        seen = {group for sample, group in groups.items() if provenance.has_seen(data.marks[sample])}
        if count := sum(group in known for group in held_out):
            raise UserError(
                f"{file} was trained on {count} of the images that this run holds out, or on their groups, "
                "so its scores would be too high. Use the [split] that it was trained with, or make its "
                "training a stage here."
            )
        if count := sum(group in seen for group in held_out):
            data.remark(f"{file} has seen {count} held-out images, without their labels.")
