"""`vx suggest`."""

from pathlib import Path
from typing import Any

import click

import vx
from vx.cli.options import (
    PATH,
    device_option,
    label_column_option,
    labels_option,
    layout_option,
    model_option,
    tags_option,
)
from vx.console import command_line, plain


@click.command()
@click.argument("folder", type=PATH)
@click.option("--count", type=click.IntRange(1), required=True, help="How many images to pick.")
@labels_option
@click.option("--out", type=PATH, help="The CSV file to write or add to.  [default: --labels, or labels.csv]")
@model_option
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0)
@layout_option
@label_column_option
@tags_option
@device_option
def suggest(
    folder: Path,
    count: int,
    labels: Path | None,
    out: Path | None,
    model: Path | None,
    seed: int,
    **options: Any,
) -> None:
    """Pick the images in FOLDER that are most worth labelling."""
    made = vx.suggest(folder, count, labels=labels, out=out, model=model, seed=seed, **options)
    reading = ["--layout", options["layout"]] if options["layout"] != "auto" else []
    if options["label_column"]:
        reading += ["--label-column", options["label_column"]]
    if options["tags"] is not None:
        reading.append("--tags" if options["tags"] else "--no-tags")
    given = (folder, "--labels", made.csv, *reading)
    click.echo(plain(f"Added {len(made.files)} images to {made.csv}."))
    click.echo(plain(f"Label them in a spreadsheet, or with: {command_line('label', *given)}"))
    click.echo(plain(f"Then: {command_line('init', *given)}"))
