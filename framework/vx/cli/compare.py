"""`vx compare`."""

from typing import Any

import click

import vx
from vx.cli.options import PATH, device_option, json_option, percent, print_json, set_option
from vx.console import duration, print_table, wrapped
from vx.runs.folder import RUNS
from vx.targets.scores import METRICS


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
def compare(recipes: tuple[str, ...], settings: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Rank RECIPES on validation, on the same splits and over several seeds."""
    found = vx.compare.typed(recipes, settings, **options)
    if as_json:
        print_json(found.as_json())
        return
    header = ["Recipe", "Labels", found.ranked_on.replace("_", "-").capitalize(), "95% interval"]
    if found.metric != "map":
        header += ["Accuracy", "Balanced"]
    rows = []
    for row in found.variants:
        interval = "-".join(f"{100 * end:.1f}" for end in row.validation.interval)
        cells = [row.name, row.labels, percent(row.validation.mean), interval]
        if found.metric != "map":
            cells += [percent(row.validation.accuracy), percent(row.validation.balanced_accuracy)]
        rows.append([*cells, percent(row.test.mean if row.test else None), duration(row.seconds)])
    print_table([*header, "Test", "Time"], rows)
    click.echo(wrapped("\n".join(["", found.method, *found.verdicts, f"The plots are in {found.page}"])))
