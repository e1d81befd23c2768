"""Options and output that several commands share."""

import json
from pathlib import Path

import click

PATH = click.Path(path_type=Path)

set_option = click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", help="Change a setting, as in train.epochs=5."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def percent(value: float | None) -> str:
    return "" if value is None else f"{value:.1%}"
