"""`vx label`."""

from pathlib import Path
from typing import Any

import click

import vx
from vx.cli.options import (
    PATH,
    device_option,
    groups_option,
    label_column_option,
    layout_option,
    model_option,
    tags_option,
)


@click.command()
@click.argument("folder", type=PATH)
@click.option("--labels", type=PATH, default="labels.csv", show_default=True, help="The CSV file to save in.")
@click.option("--port", type=click.IntRange(0, 65535), help="[default: 8642, or any that is free]")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@model_option
@layout_option
@label_column_option
@tags_option
@groups_option
@device_option
def label(folder: Path, no_browser: bool, **options: Any) -> None:
    """Label, correct and train in a web page, while a model learns beside you."""
    vx.label(folder, browser=not no_browser, **options)
