"""Commands that take a recipe."""

import os
import sys
from pathlib import Path

import click

import vx
from vx.cli.options import PATH, device_option, json_option, percent, print_json, set_option
from vx.console import command_line, duration, note, plain, print_table, wrapped
from vx.recipe.bundled import find_recipe
from vx.runs.folder import RUNS, Run, default_folder
from vx.runs.scores import METRICS, describe_scores


@click.command()
@click.argument("recipe")
@set_option
@click.option("--out", type=PATH, help="The run's folder.  [default: runs/RECIPE]")
@click.option("--resume", is_flag=True, help="Continue the run, or start it if there is nothing to continue.")
@click.option("--devices", type=click.IntRange(1), default=1, help="Train in this many processes, one a GPU.")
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
        if devices > 1 and not is_worker:
            from vx.cli.launch import launch

            click.get_current_context().exit(launch(arguments, devices))
        finished = vx.run(path, settings, out=out, resume=resume, device=device)
    except SystemExit:
        command = command_line(*arguments, *([] if resume else ["--resume"]))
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
            percent(stage.get("best_balanced")),
            f"{stage['best_epoch']} of {stage['epochs']}",
            duration(stage["seconds"]),
        )
        for stage in result["stages"]
    ]
    if result["validation"]:
        print_table(("Stage", "Scored by", "Before", "Validation", "Balanced", "Best epoch", "Time"), rows)
        click.echo()
    for split, title in run.score_titles().items():
        click.echo(wrapped(describe_scores(title, result[split])))
    if not run.score_titles():
        click.echo("No score: no labelled images were held out.")
    elif result["scored_by"] == "head" and any(stage["used_unlabeled"] for stage in result["stages"]):
        click.echo("Did the unlabelled images help? Ask with:")
        click.echo(plain(f"  {command_line('compare', run.folder, '--without-unlabeled')}"))
    click.echo(plain(f"Finished in {duration(result['seconds'])}. Results are in {run.folder}"))
    click.echo(plain(f"Report: {run.folder / 'report.html'}"))


@click.command()
@click.argument("recipe")
@set_option
def check(recipe: str, settings: tuple[str, ...]) -> None:
    """Check RECIPE, and print it with its defaults filled in."""
    from vx.recipe.load import dump_recipe, load_recipe

    click.echo(plain(dump_recipe(load_recipe(recipe, settings))), nl=False)
    note(f"{recipe} is a valid recipe.", "green")


@click.command()
@click.argument("recipe")
@set_option
@click.option("--stage", help="Whose augmentation to show.  [default: the first]")
@click.option("--out", type=PATH, default="preview.png", show_default=True)
@device_option
def preview(recipe: str, settings: tuple[str, ...], stage: str | None, out: Path, device: str) -> None:
    """Draw training images beside their augmented views."""
    click.echo(plain(vx.preview(recipe, settings, stage=stage, out=out, device=device)))


@click.command()
@click.argument("recipes", nargs=-1, required=True)
@set_option
@click.option("--seeds", type=click.IntRange(1), default=3, show_default=True)
@click.option(
    "--vary", multiple=True, metavar="KEY=A,B", help="Try each of these values. Several make a grid."
)
@click.option(
    "--without-unlabeled", is_flag=True, help="Also train on the labelled images alone, for as long."
)
@click.option("--out", type=PATH, default=RUNS / "compare", show_default=True)
@click.option(
    "--metric",
    default="score",
    show_default=True,
    help=f"What to rank on: {', '.join(METRICS)}. The score is the mean of the other two.",
)
@device_option
@json_option
def compare(
    recipes: tuple[str, ...],
    settings: tuple[str, ...],
    seeds: int,
    vary: tuple[str, ...],
    without_unlabeled: bool,
    out: Path,
    metric: str,
    device: str,
    as_json: bool,
) -> None:
    """Rank RECIPES on validation, on the same splits and over several seeds."""
    found = vx.compare(
        recipes,
        settings,
        seeds=seeds,
        vary=vary,
        without_unlabeled=without_unlabeled,
        out=out,
        metric=metric,
        device=device,
    )
    if as_json:
        print_json(found)
        return
    rows = (
        (
            row["name"],
            row["labels"],
            percent(row["validation"]["mean"]),
            "-".join(f"{100 * end:.1f}" for end in row["validation"]["interval"]),
            percent(row["validation"]["accuracy"]),
            percent(row["validation"]["balanced_accuracy"]),
            percent(row["test"] and row["test"]["mean"]),
            duration(row["seconds"]),
        )
        for row in found["variants"]
    )
    ranked_on = found["ranked_on"].replace("_", "-").capitalize()
    print_table(("Recipe", "Labels", ranked_on, "95% interval", "Accuracy", "Balanced", "Test", "Time"), rows)
    click.echo(
        wrapped("\n".join(["", found["ranking"], *found["verdicts"], f"The plots are in {found['page']}"]))
    )
