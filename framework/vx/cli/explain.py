"""`vx explain`."""

from pathlib import Path

import click

import vx
from vx.cli.options import PATH, device_option, paths_argument, run_argument
from vx.console import note, plain


@click.command()
@run_argument
@paths_argument
@click.option("--out", type=PATH, default="explain.html", show_default=True)
@device_option
def explain(run: Path, paths: tuple[Path, ...], out: Path, device: str) -> None:
    """Show what in each image drove RUN's answer, and the most similar labelled images."""
    for each in vx.explain(run, paths, out=out, device=device):
        if each.error:
            note(f"Can't read {each.file}: {each.error}.", "yellow")
    click.echo(plain(out))
