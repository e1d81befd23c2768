"""`vx report`."""

from pathlib import Path

import click

import vx
from vx.cli.options import run_argument
from vx.console import plain


@click.command()
@run_argument
def report(run: Path) -> None:
    """Write RUN's report.html again."""
    click.echo(plain(vx.report(run)))
