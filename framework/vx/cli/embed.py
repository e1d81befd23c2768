"""`vx embed`."""

from pathlib import Path

import click

import vx
from vx.cli.options import PATH, PRECISIONS, device_option, paths_argument, run_argument
from vx.console import plain


@click.command()
@run_argument
@paths_argument
@click.option("--out", type=PATH, required=True, help="A .npz or .csv file.")
@click.option("--precision", type=PRECISIONS, default="auto", show_default=True)
@device_option
def embed(run: Path, paths: tuple[Path, ...], out: Path, precision: str, device: str) -> None:
    """Write the features of image files and folders."""
    count, width = vx.embed(run, paths, out=out, precision=precision, device=device).features.shape
    click.echo(plain(f"{out}: {count} images, {width} features each"))
