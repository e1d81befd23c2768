"""`vx list`."""

from pathlib import Path
from typing import Any

import click

from vx.cli.options import PATH, json_option, percent, print_json
from vx.components.registry import REGISTRIES
from vx.console import duration, note, print_table
from vx.errors import UserError
from vx.recipe.bundled import bundled_recipes, describe
from vx.runs.folder import RUNS, Run, find_runs
from vx.runs.results import SCORED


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
    return {**row, **scores, "status": "finished", "seconds": run.read_result().seconds}


def _run_cells(row: dict[str, Any]) -> list[str]:
    estimate = percent(row["cross_validation"])
    validation = f"{estimate} (cross-validated)" if estimate else percent(row["validation"])
    time = "" if row["seconds"] is None else duration(row["seconds"])
    return [row["folder"], row["status"], validation, percent(row["test"]), time]
