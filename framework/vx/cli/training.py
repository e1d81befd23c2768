"""Commands that take a recipe."""

import os
import shlex
import sys
from pathlib import Path

import click

import vx
from vx.cli.options import PATH, percent, set_option
from vx.console import duration, note, plain, print_table
from vx.recipe.bundled import find_recipe
from vx.runs.folder import Run, default_folder


@click.command()
@click.argument("recipe")
@set_option
@click.option("--out", type=PATH, help="The run's folder.  [default: runs/RECIPE]")
@click.option("--resume", is_flag=True, help="Continue the run, or start it if there is nothing to continue.")
@click.option("--devices", type=click.IntRange(1), default=1, help="Train in this many processes, one a GPU.")
def run(recipe: str, settings: tuple[str, ...], out: Path | None, resume: bool, devices: int) -> None:
    """Train RECIPE: a file, or the name of a bundled recipe."""
    path, arguments, is_worker = find_recipe(recipe), sys.argv[1:], "RANK" in os.environ
    if out is None and not is_worker:
        is_run = resume and path.name == "recipe.toml" and Run(path.parent).started
        out = path.parent if is_run else default_folder(path.stem, resume)
        arguments += ["--out", str(out)]
        click.get_current_context().call_on_close(lambda: _remove_if_empty(out))
    try:
        if devices > 1 and not is_worker:
            from vx.cli.launch import launch

            click.get_current_context().exit(launch(arguments, devices))
        finished = vx.run(path, settings, out=out, resume=resume)
    except SystemExit:
        command = shlex.join(["vx", *arguments, *([] if resume else ["--resume"])])
        note(f"Stopped. To continue:\n  {command}")
        raise
    if os.environ.get("RANK", "0") == "0":
        print_summary(finished)


def _remove_if_empty(folder: Path) -> None:
    if folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()


def print_summary(run: Run) -> None:
    result = run.result
    rows = [
        (
            stage["name"],
            "kNN" if stage["metric"] == "knn_accuracy" else "head",
            percent(stage["before"]),
            percent(stage["best"]),
            f"{stage['best_epoch']} of {stage['epochs']}",
            duration(stage["seconds"]),
        )
        for stage in result["stages"]
    ]
    print_table(("Stage", "Scored by", "Before", "Validation", "Best epoch", "Time"), rows)
    how = "kNN accuracy" if result["scored_by"] == "knn" else "accuracy"
    titles = {
        "validation": f"Validation {how}",
        "test": f"Test {how}",
        "cross_validation": "Cross-validated estimate",
    }
    scored = [(title, result[split]) for split, title in titles.items() if result.get(split)]
    click.echo()
    for title, scores in scored:
        low, high = scores["interval"]
        click.echo(
            f"{title}: {scores['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}, {scores['images']} images)"
        )
    if not scored:
        click.echo("No score: no labelled images were held out.")
    click.echo(plain(f"Finished in {duration(result['seconds'])}. Results are in {run.folder}"))


@click.command()
@click.argument("recipe")
@set_option
def check(recipe: str, settings: tuple[str, ...]) -> None:
    """Check RECIPE without training, and print it with every default filled in."""
    from vx.recipe.load import dump_recipe, load_recipe

    click.echo(plain(dump_recipe(load_recipe(recipe, settings))), nl=False)
    note(f"{recipe} is a valid recipe.", "green")


@click.command()
@click.argument("recipe")
@set_option
@click.option("--stage", help="Whose augmentation to show.  [default: the first]")
@click.option("--out", type=PATH, default="preview.png", show_default=True)
def preview(recipe: str, settings: tuple[str, ...], stage: str | None, out: Path) -> None:
    """Draw training images beside their augmented views."""
    click.echo(plain(vx.preview(recipe, settings, stage=stage, out=out)))
