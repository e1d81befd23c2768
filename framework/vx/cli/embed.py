"""`vx embed`."""

import sys
from pathlib import Path

import click

import vx
from vx.cli.launch import hand_over
from vx.cli.options import PATH, device_option, devices_option, paths_argument, precision_option, run_argument
from vx.console import plain
from vx.inference.sharing import is_first


@click.command()
@run_argument
@paths_argument
@click.option("--out", type=PATH, required=True, help="A .npz or .csv file.")
@precision_option
@devices_option
@device_option
def embed(run: Path, paths: tuple[Path, ...], out: Path, precision: str, devices: int, device: str) -> None:
    """Write the features of image files and folders."""
    hand_over(sys.argv[1:], devices)
    count, width = vx.embed(run, paths, out=out, precision=precision, device=device).features.shape
    if is_first():
        click.echo(plain(f"{out}: {count} images, {width} features each"))
