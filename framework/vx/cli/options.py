"""Options and output that several commands share."""

import json
from pathlib import Path
from typing import Any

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


def describe_score(title: str, scores: dict[str, Any]) -> str:
    low, high = scores["interval"]
    return (
        f"{title}: {scores['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}, {scores['images']} images)"
    )
