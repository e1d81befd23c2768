"""`vx init`."""

from pathlib import Path
from typing import Any

import click

import vx
from vx.cli.options import (
    PATH,
    device_option,
    groups_option,
    label_column_option,
    labels_option,
    layout_option,
    tags_option,
)
from vx.console import command_line, plain


@click.command()
@click.argument("folder", type=PATH)
@labels_option
@click.option("--unlabeled", type=PATH, help="A folder of more images, without labels.")
@click.option("--out", type=PATH, default="recipe.toml", show_default=True)
@click.option("--from-scratch", is_flag=True, help="Use no pretrained weights. This works offline.")
@click.option("--minutes", type=float, help="Spend about this long trying larger models and fine-tuning.")
@click.option(
    "--small", is_flag=True, help="Let the default model teach one for a phone or a production line."
)
@click.option("--normal", metavar="CLASS", help="A class, such as good parts, to answer only when sure.")
@click.option(
    "--recall", type=float, metavar="SHARE", help="The share of everything else to catch.  [default: 0.95]"
)
@layout_option
@label_column_option
@tags_option
@groups_option
@device_option
def init(
    folder: Path, labels: Path | None, unlabeled: Path | None, out: Path, from_scratch: bool, **options: Any
) -> None:
    """Write a recipe that suits FOLDER and this machine."""
    path = vx.init(
        folder, labels=labels, unlabeled=unlabeled, out=out, pretrained=not from_scratch, **options
    )
    click.echo(plain(f"Wrote {path}. Train it with: {command_line('run', path)}"))
