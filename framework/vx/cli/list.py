"""`vx list`."""

from dataclasses import asdict
from pathlib import Path

import click

from vx.cli.options import PATH, json_option, percent, print_json
from vx.components.registry import REGISTRIES
from vx.console import duration, note, print_table
from vx.recipe.bundled import bundled_recipes, describe
from vx.runs.folder import RUNS
from vx.runs.listing import ListedRun, list_runs


@click.group("list")
def list_() -> None:
    """List plugins, recipes or runs."""


@list_.command()
@json_option
def plugins(as_json: bool) -> None:
    """The installed plugins of every kind."""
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
    rows = list_runs(folder)
    if as_json:
        print_json([asdict(row) for row in rows])
    elif rows:
        print_table(("Run", "Status", "Validation", "Test", "Time"), map(_cells, rows))
    else:
        note(f"There are no runs in {folder}. Start one with: vx run quickstart")


def _cells(run: ListedRun) -> list[str]:
    estimate = percent(run.cross_validation)
    validation = f"{estimate} (cross-validated)" if estimate else percent(run.validation)
    time = "" if run.seconds is None else duration(run.seconds)
    return [run.folder, run.status, validation, percent(run.test), time]
