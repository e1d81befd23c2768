"""`vx run`."""

import os
import sys
from pathlib import Path

import click

import vx
from vx.cli.launch import hand_over
from vx.cli.options import (
    PATH,
    device_option,
    devices_option,
    percent,
    set_option,
)
from vx.console import command_line, duration, note, plain, print_table, wrapped
from vx.inference.sharing import is_first
from vx.recipe.bundled import find_recipe
from vx.runs.claim import default_folder
from vx.runs.folder import Run


@click.command()
@click.argument("recipe")
@set_option
@click.option("--out", type=PATH, help="The run's folder.  [default: runs/RECIPE]")
@click.option("--resume", is_flag=True, help="Continue the run, or start it if there is nothing to continue.")
@devices_option
@device_option
def run(
    recipe: str, settings: tuple[str, ...], out: Path | None, resume: bool, devices: int, device: str
) -> None:
    """Train RECIPE: a file, or the name of a bundled recipe."""
    path, arguments, is_worker = find_recipe(recipe), sys.argv[1:], "RANK" in os.environ
    if out is None and not is_worker:
        is_run = resume and path.name == "recipe.toml" and Run(path.parent).started
        out = path.parent if is_run else default_folder(path.stem, resume)
        arguments += ["--out", str(out)]
        click.get_current_context().call_on_close(lambda: _remove_if_empty(out))
    try:
        hand_over(arguments, devices)
        finished = vx.run(path, settings, out=out, resume=resume, device=device)
    except SystemExit:
        command = command_line(*arguments, *([] if resume else ["--resume"]))
        note(f"Stopped. To continue:\n  {command}")
        raise
    if is_first():
        print_summary(finished)


def _remove_if_empty(folder: Path) -> None:
    if folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()


def print_summary(run: Run) -> None:
    result = run.read_result()
    rows = [
        (
            stage.name,
            stage.scored_by,
            *map(percent, (stage.before, stage.best, stage.best_balanced)),
            f"{stage.best_epoch} of {stage.epochs}",
            duration(stage.seconds),
        )
        for stage in result.stages
    ]
    if result.validation:
        titles = ("Weighted AP", "mAP") if result.validation.tags else ("Validation", "Balanced")
        print_table(("Stage", "Scored by", "Before", *titles, "Best epoch", "Time"), rows)
        click.echo()
    for split, scores in result.scores().items():
        click.echo(wrapped(scores.describe(result.title(split))))
    for line in result.describe_costs():
        click.echo(wrapped(line))
    if not result.scores():
        click.echo("No score: no labelled images were held out.")
    elif result.scored_by == "head" and any(stage.used_unlabeled for stage in result.stages):
        click.echo("Did the unlabelled images help? Ask with:")
        files = click.get_current_context().find_root().params["plugins"]
        plugins = [word for file in files for word in ("--plugin", file)]
        click.echo(plain(f"  {command_line(*plugins, 'compare', run.folder, '--without-unlabeled')}"))
    click.echo(plain(f"Finished in {duration(result.seconds)}. Results are in {run.folder}"))
    click.echo(plain(f"Report: {run.folder / 'report.html'}"))
