"""`vx audit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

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
    model_option,
    print_json,
    set_option,
    tags_option,
)
from vx.console import print_table, wrapped

if TYPE_CHECKING:
    from vx.workspace.problems import Problem

SHOWN = 5


@click.command()
@click.argument("target", metavar="FOLDER|RECIPE", type=PATH)
@labels_option
@layout_option
@label_column_option
@tags_option
@groups_option
@device_option
@set_option
@model_option
@click.option("--quick", is_flag=True, help="Don't look for wrong labels, which takes a pretrained model.")
@click.option("--out", type=PATH, help="The page to write.  [default: audit.html]")
@json_option
def audit(target: Path, settings: tuple[str, ...], quick: bool, as_json: bool, **options: Any) -> None:
    """Find bad files and pictures, duplicates, leaks and wrong labels. Changes no image or label."""
    from vx.workspace.problems import KINDS, problems_in

    found = vx.audit.typed(target, settings, check_labels=not quick, **options)
    if as_json:
        print_json(found.as_json())
        return
    lines = [f"{sum(found.images.values())} images, {found.images['unlabeled']} of them unlabelled."]
    if found.classes:
        print_table(
            ("Class", "Train", "Validation", "Test"),
            ((name, *n.values()) for name, n in found.classes.items()),
        )
        lines[0] = f"\n{lines[0]} The largest class is {found.imbalance:.1f} times the smallest."
        if target.is_dir() and not options["labels"]:
            lines.append("The classes are the folders' names. If those aren't labels, add --layout flat.")
    problems = problems_in(found)
    for kind, about in KINDS.items():
        if getattr(found, kind) is None:
            lines.append(f"{about.title}: not checked")
        else:
            lines += _listing(about.title, [_describe(each) for each in problems if each.kind == kind])
    if found.groups:
        lines.append(
            f"Groups of two images or more: {len(found.groups)}. The largest has {len(found.groups[0])}."
        )
    click.echo(wrapped("\n".join([*lines, *found.notes, f"The pictures are in {found.page}"])))


def _describe(problem: Problem) -> str:
    files = " = ".join(problem.files[:SHOWN])
    if problem.suggested:
        return f"{files}: looks like {problem.suggested}"
    return f"{files}: {problem.reason}" if problem.reason else files


def _listing(title: str, items: list[str]) -> list[str]:
    lines = [f"{title}: {len(items)}", *(f"  {item}" for item in items[:SHOWN])]
    if len(items) > SHOWN:
        lines.append(f"  and {len(items) - SHOWN} more")
    return lines
