"""`vx cache`."""

import click

from vx import cache
from vx.cli.options import json_option, print_json
from vx.console import note, plain, print_table
from vx.files import cache_dir


@click.command("cache")
@click.argument("action", type=click.Choice(["show", "clear"]), default="show")
@json_option
def cache_(action: str, as_json: bool) -> None:
    """Show the size of the caches, or clear them."""
    if action == "clear":
        note(f"Freed {cache.shrink(0) / 1e6:,.1f} MB.")
    usage = cache.usage()
    if as_json:
        print_json({"folder": str(cache_dir()), "budget": cache.budget(), "bytes": usage})
    else:
        click.echo(plain(f"{cache_dir()} (budget {cache.budget() / 1e9:g} GB; VX_CACHE_GB changes it)"))
        print_table(("Cache", "MB"), ((kind, f"{size / 1e6:,.1f}") for kind, size in usage.items()))
