"""Commands for a folder of images, before training."""

from pathlib import Path
from typing import Any

import click

import vx
from vx.cli.options import (
    PATH,
    device_option,
    groups_option,
    json_option,
    label_column_option,
    labels_option,
    layout_option,
    print_json,
    set_option,
)
from vx.console import command_line, plain, print_table, wrapped

SHOWN = 5
FINDINGS = {
    "unreadable": "Unreadable files",
    "exact_duplicates": "Exact duplicates",
    "near_duplicates": "Copies and shots of one thing",
    "conflicting_labels": "One image under two labels",
    "leaks": "Leaks between splits",
    "wrong_labels": "Likely wrong labels",
}

model_option = click.option("--model", type=PATH, help="Use this run's embeddings, not DINOv2's.")


@click.command()
@click.argument("target", metavar="FOLDER|RECIPE", type=PATH)
@labels_option
@layout_option
@label_column_option
@groups_option
@device_option
@set_option
@model_option
@click.option("--quick", is_flag=True, help="Don't look for wrong labels, which takes a pretrained model.")
@click.option("--out", type=PATH, help="The page to write.  [default: audit.html]")
@json_option
def audit(
    target: Path,
    labels: Path | None,
    settings: tuple[str, ...],
    model: Path | None,
    quick: bool,
    out: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Find unreadable files, duplicates, leaks and wrong labels. Changes no image or label."""
    found = vx.audit(target, settings, labels=labels, model=model, check_labels=not quick, out=out, **options)
    if as_json:
        print_json(found)
        return
    lines = [f"{sum(found['images'].values())} images, {found['images']['unlabeled']} of them unlabelled."]
    if found["classes"]:
        rows = ((name, *counts.values()) for name, counts in found["classes"].items())
        print_table(("Class", "Train", "Validation", "Test"), rows)
        lines[0] = f"\n{lines[0]} The largest class is {found['imbalance']:.1f} times the smallest."
        if target.is_dir() and not labels:
            lines.append("The classes are the folders' names. If those aren't labels, add --layout flat.")
    for kind, title in FINDINGS.items():
        lines.append(f"{title}: {'not checked' if found[kind] is None else len(found[kind])}")
        for item in (found[kind] or [])[:SHOWN]:
            if isinstance(item, list):
                lines.append("  " + " = ".join(image["file"] for image in item[:SHOWN]))
            else:
                lines.append(f"  {item['file']}: {item.get('reason') or 'looks like ' + item['suggested']}")
        if len(found[kind] or []) > SHOWN:
            lines.append(f"  and {len(found[kind]) - SHOWN} more")
    if groups := found["groups"]:
        lines.append(
            f"Groups that stay in one split: {len(groups)}, of {len(groups[-1])} to {len(groups[0])} images"
        )
    click.echo(wrapped("\n".join([*lines, *found["notes"], f"The pictures are in {found['page']}"])))


@click.command()
@click.argument("folder", type=PATH)
@click.option("--count", type=click.IntRange(1), required=True, help="How many images to pick.")
@labels_option
@click.option("--out", type=PATH, help="The CSV file to write or add to.  [default: --labels, or labels.csv]")
@model_option
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0)
@layout_option
@label_column_option
@device_option
def suggest(
    folder: Path,
    count: int,
    labels: Path | None,
    out: Path | None,
    model: Path | None,
    seed: int,
    **options: Any,
) -> None:
    """Pick the images in FOLDER that are most worth labelling."""
    made = vx.suggest(folder, count, labels=labels, out=out, model=model, seed=seed, **options)
    click.echo(plain(f"Added {len(made.files)} images to {made.csv}. Label them there, or open {made.page}."))
    reading = ["--layout", options["layout"]] if options["layout"] != "auto" else []
    if options["label_column"]:
        reading += ["--label-column", options["label_column"]]
    click.echo(plain(f"Then: {command_line('init', folder, '--labels', made.csv, *reading)}"))


@click.command()
@click.argument("folder", type=PATH)
@labels_option
@click.option("--unlabeled", type=PATH, help="A folder of more images, without labels.")
@click.option("--out", type=PATH, default="recipe.toml", show_default=True)
@click.option("--from-scratch", is_flag=True, help="Use no pretrained weights. This works offline.")
@layout_option
@label_column_option
@groups_option
@device_option
def init(
    folder: Path, labels: Path | None, unlabeled: Path | None, out: Path, from_scratch: bool, **options: Any
) -> None:
    """Write a recipe that suits FOLDER and this machine."""
    path = vx.init(
        folder, labels=labels, unlabeled=unlabeled, out=out, pretrained=not from_scratch, **options
    )
    click.echo(plain(f"Wrote {path}. Train it with: {command_line('run', path)}"))
