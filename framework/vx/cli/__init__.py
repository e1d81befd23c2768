"""The command line. A command parses, calls one library function and prints; it imports when it runs."""

import atexit
import gc
import io
import os
import signal
import sys
from difflib import get_close_matches
from pathlib import Path
from types import FrameType
from typing import Any

import click
from rich.console import Console

import vx
from vx.cli import (
    audit,
    cache,
    check,
    compare,
    embed,
    evaluate,
    explain,
    export,
    init,
    label,
    predict,
    preview,
    report,
    run,
    show,
    suggest,
)
from vx.cli.list import list_
from vx.console import wrapped
from vx.errors import Stopped, UserError, did_you_mean

TAKE_A_RECIPE = ("run", "check", "preview", "compare")


class Commands(click.Group):
    def resolve_command(self, context: click.Context, arguments: Any) -> Any:
        name = arguments[0]
        if name not in self.commands and not name.startswith("-") and not context.resilient_parsing:
            meant = "run" if get_close_matches(name, ["train", "fit"]) else name
            raise UserError(f"There is no command '{name}'. {did_you_mean(meant, self.commands)}")
        return super().resolve_command(context, arguments)

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except click.NoSuchOption as error:
            from vx.recipe.load import HOMES

            key = error.option_name.lstrip("-").replace("-", "_")
            if key == "plugin":
                raise UserError(
                    "--plugin goes before the command, as in: vx --plugin FILE run RECIPE"
                ) from None
            if context.invoked_subcommand in TAKE_A_RECIPE and (home := (HOMES | {"seed": "seed"}).get(key)):
                raise UserError(
                    f"{error.option_name} is a recipe's setting. Write: --set {home}=VALUE"
                ) from None
            raise


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(vx.__version__, prog_name="vx")
@click.option(
    "--plugin",
    "plugins",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A Python file that registers components.",
)
def cli(plugins: tuple[Path, ...]) -> None:
    """Train image classifiers when labels are scarce.

    Start with: vx run quickstart
    """
    for path in plugins:
        from vx.components.registry import load_plugin_file

        load_plugin_file(path)


for command in (
    *(audit.audit, suggest.suggest, label.label, init.init),
    *(check.check, preview.preview, run.run, compare.compare),
    *(evaluate.evaluate, predict.predict, explain.explain, embed.embed, export.export, report.report),
    *(list_, show.show, cache.cache_),
):
    cli.add_command(command)


def _stop(number: int, _: FrameType | None) -> None:
    raise Stopped(128 + number)


def _skip_last_collection() -> None:
    if "torch" not in sys.modules:  # Its bindings would list all that is left as leaks.
        gc.freeze()


def main() -> None:
    signal.signal(signal.SIGINT, _stop)
    signal.signal(signal.SIGTERM, _stop)
    if isinstance(sys.stdout, io.TextIOWrapper):  # On Windows, a pipe would get the local code page.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # Or its idle threads keep the cores busy.
    # Libraries make many objects as they load. Looking for garbage in them is a tenth of a short command.
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)
    try:
        cli(prog_name="vx")
    except UserError as error:
        click.echo(wrapped(f"Error: {error}", Console(stderr=True)), err=True)
        sys.exit(2)
