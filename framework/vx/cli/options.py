"""Options and output that several commands share."""

import json
from pathlib import Path

import click

PATH = click.Path(path_type=Path)
PRECISIONS = click.Choice(["auto", "float32", "bfloat16", "float16"])

precision_option = click.option(
    "--precision",
    type=PRECISIONS,
    default="auto",
    help="[default: as the model was scored, if the device can]",
)
run_argument = click.argument("run", type=PATH)
paths_argument = click.argument("paths", nargs=-1, required=True, type=PATH)
model_option = click.option("--model", type=PATH, help="Use this run's embeddings, not DINOv2's.")

set_option = click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", help="Change a setting, as in train.epochs=5."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
device_option = click.option(
    "--device",
    metavar="NAME",
    default="auto",
    help="cpu, cuda, cuda:1 or mps.  [default: VX_DEVICE, or the fastest]",
)
devices_option = click.option(
    "--devices",
    type=click.IntRange(1),
    default=1,
    help="Share the work among this many processes, one a GPU.",
)
labels_option = click.option(
    "--labels", type=PATH, help="A CSV file with a column of files and one of labels."
)
layout_option = click.option(
    "--layout",
    type=click.Choice(["auto", "classes", "splits", "flat"]),
    default="auto",
    help="What the top folders are. With flat, their names mean nothing.",
)
label_column_option = click.option(
    "--label-column", metavar="TITLE", help="The column of labels, if the file has several."
)
tags_option = click.option(
    "--tags/--no-tags",
    default=None,
    help="Whether an image may have several labels.  [default: as the file shows]",
)
groups_option = click.option(
    "--groups",
    metavar="COLUMN|LEVEL|PATTERN",
    default="true",
    callback=lambda _, __, text: _parse_groups(text),
    help="What stays in one split: a column, a folder level from 1 or a pattern in file names.",
)


def _parse_groups(text: str) -> bool | int | str:
    return int(text) if text.isdecimal() else {"true": True, "false": False}.get(text, text)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def percent(value: float | None) -> str:
    return "" if value is None else f"{value:.1%}"
