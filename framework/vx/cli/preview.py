"""`vx preview`."""

from pathlib import Path

import click

import vx
from vx.cli.options import PATH, device_option, set_option
from vx.console import plain


@click.command()
@click.argument("recipe")
@set_option
@click.option("--stage", help="Whose augmentation to show.  [default: the first]")
@click.option("--out", type=PATH, default="preview.png", show_default=True)
@device_option
def preview(recipe: str, settings: tuple[str, ...], stage: str | None, out: Path, device: str) -> None:
    """Draw training images beside their augmented views."""
    click.echo(plain(vx.preview(recipe, settings, stage=stage, out=out, device=device)))
