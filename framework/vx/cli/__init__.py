"""The command line. A command parses, calls one library function and prints; it imports when it runs."""

import io
import os
import signal
import sys
from pathlib import Path
from types import FrameType

import click

import vx
from vx.cli import looking, preparing, training, using
from vx.console import plain
from vx.errors import UserError


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(vx.__version__, prog_name="vx")
@click.option(
    "--plugin",
    "plugins",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A Python file that registers components.",
)
def cli(plugins: tuple[Path, ...]) -> None:
    """Train image classifiers when labels are scarce. Start with: vx run quickstart"""
    for path in plugins:
        from vx.components.registry import load_plugin_file

        load_plugin_file(path)


for module in (preparing, training, using, looking):
    for command in vars(module).values():
        if isinstance(command, click.Command) and command not in looking.list_.commands.values():
            cli.add_command(command)


def _stop(number: int, _: FrameType | None) -> None:
    raise SystemExit(128 + number)


def main() -> None:
    signal.signal(signal.SIGINT, _stop)
    signal.signal(signal.SIGTERM, _stop)
    if isinstance(sys.stdout, io.TextIOWrapper):  # On Windows, a pipe would get the local code page.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    try:
        cli(prog_name="vx")
    except UserError as error:
        click.echo(f"Error: {plain(error)}", err=True)
        sys.exit(2)
