"""`vx evaluate`."""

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
    percent,
    print_json,
    run_argument,
)
from vx.console import print_table, wrapped
from vx.errors import some
from vx.targets.scores import Scores, TagsScores

MAX_MATRIX_CLASSES = 12


@click.command()
@run_argument
@click.argument("folder", required=False, type=PATH)
@labels_option
@layout_option
@label_column_option
@groups_option
@device_option
@json_option
def evaluate(run: Path, folder: Path | None, as_json: bool, **options: Any) -> None:
    """Score RUN on a labelled FOLDER, or on its own test split."""
    found = vx.evaluate.typed(run, folder, **options)
    if as_json:
        print_json(found.as_json())
        return
    scores = found.scores
    titles = {"folder": scores.measure.title(), "cross_validation": "The run's cross-validated estimate"}
    title = titles.get(found.split, f"{found.split.title()} {scores.measure}")
    if found.scored_by == "knn":
        title += " by kNN"
    if found.unseen:
        click.echo(wrapped(found.unseen.describe(f"{title} on new images")) + "\n")
    if found.trained_on:
        title += ", flattered by the images that it was trained on"
    click.echo(wrapped(scores.describe(title)))
    if scores.tags:
        _print_tags(scores, scores.tags)
        return
    if scores.top5_accuracy is not None:
        click.echo(f"  Top-5 accuracy: {percent(scores.top5_accuracy)}")
    if scores.auc is not None:
        click.echo(f"  AUC, as a mean over the classes: {scores.auc:.3f}")
    if (point := scores.operating_point) and point.auc is not None:
        click.echo(wrapped(f"  AUC of all the others against {point.normal}: {point.auc:.3f}"))
    click.echo(f"  Calibration error: {percent(scores.calibration_error)}\n")
    rows = (
        (
            name,
            *map(percent, (c.precision, c.recall, c.specificity, c.f1)),
            "-" if c.auc is None else f"{c.auc:.3f}",
            c.images,
        )
        for name, c in scores.per_class.items()
    )
    print_table(("Class", "Precision", "Sensitivity", "Specificity", "F1", "AUC", "Images"), rows)
    click.echo()
    _print_confusion(scores)
    if found.other_classes:
        click.echo("\nNot in the scores, since the model has no such class:")
        taken = (
            (
                name,
                other.images,
                percent(other.rejected),
                some(f"{label} ({count})" for label, count in other.taken_for.items()),
            )
            for name, other in found.other_classes.items()
        )
        print_table(("Class", "Images", "Rejected", "Best guess"), taken)


def _print_tags(scores: Scores, tags: TagsScores) -> None:
    rows = []
    for name, tag in tags.per_tag.items():
        own = scores.per_class[name]
        figures = (tag.average_precision, tag.chance, own.precision, own.recall, own.f1, tag.threshold)
        rows.append((name, *("-" if figure is None else f"{figure:.3f}" for figure in figures), own.images))
    click.echo()
    print_table(("Tag", "AP", "Chance", "Precision", "Recall", "F1", "Threshold", "Images"), rows)


def _print_confusion(scores: Scores) -> None:
    classes, matrix = list(scores.per_class), scores.confusion
    if len(classes) <= MAX_MATRIX_CLASSES:
        rows = ((f"{i + 1:>2}. {name}", *matrix[i]) for i, name in enumerate(classes))
        print_table(("True class, taken for", *(f"{i + 1}." for i in range(len(classes)))), rows)
        return
    pairs = [
        (classes[i], classes[j], n) for i, row in enumerate(matrix) for j, n in enumerate(row) if n and i != j
    ]
    print_table(("True class", "Taken for", "Images"), sorted(pairs, key=lambda pair: -pair[2])[:15])
    click.echo("These are the commonest confusions; --json has the whole matrix.")
