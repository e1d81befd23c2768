"""Commands that look things up."""

from pathlib import Path
from typing import Any

import click

from vx import cache
from vx.cli.options import PATH, json_option, percent, print_json
from vx.components.registry import REGISTRIES
from vx.console import duration, note, plain, print_table, wrapped
from vx.errors import UserError
from vx.files import cache_dir
from vx.recipe.bundled import bundled_recipes, describe
from vx.runs.folder import RUNS, SCORED, Run, find_runs


@click.group("list")
def list_() -> None:
    """List plugins, recipes or runs."""


@list_.command()
@json_option
def plugins(as_json: bool) -> None:
    """The installed datasets, models, losses and strategies."""
    rows = [
        {
            "kind": kind,
            "name": e.name,
            "package": e.package,
            "version": e.version,
            "summary": registry.summary(e),
        }
        for kind, registry in REGISTRIES.items()
        for e in registry.entries()
    ]
    if as_json:
        print_json(rows)
    else:
        cells = ((f"{row['kind']}/{row['name']}", row["package"], row["summary"]) for row in rows)
        print_table(("Plugin", "Package", "Summary"), cells)


@list_.command()
@json_option
def recipes(as_json: bool) -> None:
    """The bundled recipes."""
    rows = [
        {"name": name, "summary": describe(path), "path": str(path)}
        for name, path in bundled_recipes().items()
    ]
    if as_json:
        print_json(rows)
    else:
        print_table(("Recipe", "Summary"), ((row["name"], row["summary"]) for row in rows))


@list_.command()
@click.argument("folder", type=PATH, default=RUNS)
@json_option
def runs(folder: Path, as_json: bool) -> None:
    """The runs in FOLDER (default: runs)."""
    rows = [_describe_run(run) for run in find_runs(folder)]
    if as_json:
        print_json(rows)
    elif rows:
        print_table(("Run", "Status", "Validation", "Test", "Time"), map(_run_cells, rows))
    else:
        note(f"There are no runs in {folder}. Start one with: vx run quickstart")


def _describe_run(run: Run) -> dict[str, Any]:
    row = {"folder": str(run.folder), "status": "unfinished", **dict.fromkeys((*SCORED, "seconds"))}
    if not run.finished:
        return row
    try:
        scores = {split: run.accuracy(split) for split in SCORED}
    except UserError:
        return row | {"status": "unreadable"}
    return {**row, **scores, "status": "finished", "seconds": run.result["seconds"]}


def _run_cells(row: dict[str, Any]) -> list[str]:
    estimate = percent(row["cross_validation"])
    validation = f"{estimate} (cross-validated)" if estimate else percent(row["validation"])
    time = "" if row["seconds"] is None else duration(row["seconds"])
    return [row["folder"], row["status"], validation, percent(row["test"]), time]


@click.command()
@click.argument("name")
def show(name: str) -> None:
    """Show a plugin's options, or a bundled recipe.

    NAME is like strategies/simclr or recipes/quickstart.
    """
    from vx.recipe.bundled import find_recipe
    from vx.tools.show import describe, find_component

    if name.startswith("recipes/") or name in bundled_recipes():
        click.echo(plain(find_recipe(name).read_text(encoding="utf-8")), nl=False)
        return
    text, options = describe(*find_component(name))
    click.echo(click.wrap_text(plain(text), preserve_paragraphs=True))
    for option, kind, default, help_text in options:
        value = " (required)" if default == "required" else default and f" = {default}"
        click.echo(wrapped(f"\n{option}: {kind}{value}"))
        if help_text:
            click.echo(click.wrap_text(plain(help_text), initial_indent="    ", subsequent_indent="    "))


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
