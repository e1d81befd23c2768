"""Commands that put a trained model to work."""

import sys
from contextlib import nullcontext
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
)
from vx.console import plain, print_table, wrapped
from vx.errors import some
from vx.runs.scores import describe_scores

MAX_MATRIX_CLASSES = 12

run_argument = click.argument("run", type=PATH)
paths_argument = click.argument("paths", nargs=-1, required=True, type=PATH)
PRECISIONS = click.Choice(["auto", "float32", "bfloat16", "float16"])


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
    scores = vx.evaluate(run, folder, **options)
    if as_json:
        print_json(scores)
        return
    titles = {"folder": "Accuracy", "cross_validation": "The run's cross-validated estimate"}
    title = titles.get(scores["split"], f"{scores['split'].title()} accuracy")
    if scores["scored_by"] == "knn":
        title += " by kNN"
    if scores["unseen"]:
        click.echo(wrapped(describe_scores(f"{title} on new images", scores["unseen"])) + "\n")
    if scores["trained_on"]:
        title += ", flattered by the images that it was trained on"
    click.echo(wrapped(describe_scores(title, scores)))
    for key in ("top5_accuracy", "calibration_error"):
        if key in scores:
            click.echo(
                f"  {key.replace('_', ' ').replace('top5', 'top-5').capitalize()}: {percent(scores[key])}"
            )
    click.echo()
    rows = (
        (name, *(percent(row[key]) for key in ("precision", "recall", "f1")), row["images"])
        for name, row in scores["per_class"].items()
    )
    print_table(("Class", "Precision", "Recall", "F1", "Images"), rows)
    click.echo()
    _print_confusion(scores)
    if others := scores["other_classes"]:
        click.echo("\nNot in the scores, since the model has no such class:")
        taken = (
            (name, row["images"], some(f"{k} ({n})" for k, n in row["taken_for"].items()))
            for name, row in others.items()
        )
        print_table(("Class", "Images", "Taken for"), taken)


def _print_confusion(scores: dict[str, Any]) -> None:
    classes, matrix = scores["classes"], scores["confusion"]
    if len(classes) <= MAX_MATRIX_CLASSES:
        rows = ((f"{i + 1:>2}. {name}", *matrix[i]) for i, name in enumerate(classes))
        print_table(("True class, taken for", *(f"{i + 1}." for i in range(len(classes)))), rows)
        return
    pairs = [
        (classes[i], classes[j], n) for i, row in enumerate(matrix) for j, n in enumerate(row) if n and i != j
    ]
    print_table(("True class", "Taken for", "Images"), sorted(pairs, key=lambda pair: -pair[2])[:15])
    click.echo("These are the commonest confusions; --json has the whole matrix.")


@click.command()
@run_argument
@paths_argument
@click.option("--out", type=PATH, help="Write a .csv or .jsonl file.")
@click.option(
    "--format", "form", type=click.Choice(["table", "csv", "jsonl"]), help="[default: as --out, or table]"
)
@click.option("--json", "as_json", is_flag=True, help="The same as --format jsonl.")
@click.option("--top-k", type=click.IntRange(1), default=1, help="Give this many likeliest classes.")
@click.option(
    "--min-confidence", type=click.FloatRange(0, 1), default=0.0, help="Answer 'unknown' below this."
)
@click.option("--precision", type=PRECISIONS, default="float32", show_default=True)
@device_option
def predict(
    run: Path,
    paths: tuple[Path, ...],
    out: Path | None,
    form: str | None,
    as_json: bool,
    top_k: int,
    min_confidence: float,
    precision: str,
    device: str,
) -> None:
    """Classify image files and folders with RUN's model."""
    from vx.tools.predict import SUFFIXES, check_target, write_predictions

    output = check_target(out) if out else None
    form = "jsonl" if as_json else form or (SUFFIXES[out.suffix.lower()] if out else "table")
    classifier = vx.load(run, device=device, precision=precision)
    answers = classifier.stream(paths, top_k=top_k, min_confidence=min_confidence)
    with output.open("w") if output else nullcontext(sys.stdout) as file:
        write_predictions(file, answers, form, classifier.classes, top_k)
    if out:
        click.echo(plain(out))


@click.command()
@run_argument
@paths_argument
@click.option("--out", type=PATH, required=True, help="A .npz or .csv file.")
@click.option("--precision", type=PRECISIONS, default="auto", show_default=True)
@device_option
def embed(run: Path, paths: tuple[Path, ...], out: Path, precision: str, device: str) -> None:
    """Write the features of image files and folders."""
    count, width = vx.embed(run, paths, out=out, precision=precision, device=device).features.shape
    click.echo(plain(f"{out}: {count} images, {width} features each"))


@click.command()
@run_argument
@click.option("--out", type=PATH, default="model.onnx", show_default=True, help=".onnx, .safetensors or .pth")
@device_option
def export(run: Path, out: Path, device: str) -> None:
    """Write RUN's model as ONNX, or its backbone's weights."""
    click.echo(plain(vx.export(run, out, device=device)))


@click.command()
@run_argument
def report(run: Path) -> None:
    """Write RUN's report.html again."""
    click.echo(plain(vx.report(run)))
