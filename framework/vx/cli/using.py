"""Commands that put a trained model to work."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

import vx
from vx.cli.options import PATH, describe_score, json_option, percent, print_json
from vx.console import plain, print_table
from vx.files import atomic

MAX_MATRIX_CLASSES = 12

run_argument = click.argument("run", type=PATH)
paths_argument = click.argument("paths", nargs=-1, required=True, type=PATH)
PRECISIONS = click.Choice(["auto", "float32", "bfloat16"])


@click.command()
@run_argument
@click.argument("folder", required=False, type=PATH)
@click.option("--labels", type=PATH, help="A CSV file that labels FOLDER's images.")
@json_option
def evaluate(run: Path, folder: Path | None, labels: Path | None, as_json: bool) -> None:
    """Score RUN on a labelled FOLDER, or on its own test split."""
    scores = vx.evaluate(run, folder, labels=labels)
    if as_json:
        print_json(scores)
        return
    title = {"folder": "Accuracy"}.get(scores["split"], f"{scores['split'].title()} accuracy")
    click.echo(describe_score(title + " by kNN" * (scores["scored_by"] == "knn"), scores))
    for key in ("balanced_accuracy", "top5_accuracy", "calibration_error"):
        if key in scores:
            click.echo(
                f"{key.replace('_', ' ').replace('top5', 'top-5').capitalize()}: {percent(scores[key])}"
            )
    click.echo()
    rows = (
        (name, *(percent(row[key]) for key in ("precision", "recall", "f1")), row["images"])
        for name, row in scores["per_class"].items()
    )
    print_table(("Class", "Precision", "Recall", "F1", "Images"), rows)
    click.echo()
    _print_confusion(scores)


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
def predict(
    run: Path,
    paths: tuple[Path, ...],
    out: Path | None,
    form: str | None,
    as_json: bool,
    top_k: int,
    min_confidence: float,
    precision: str,
) -> None:
    """Classify image files and folders with RUN's model."""
    from vx.tools.predict import SUFFIXES, check_target, write_predictions

    if out:
        check_target(out)
    form = "jsonl" if as_json else form or (SUFFIXES[out.suffix.lower()] if out else "table")
    classifier = vx.load(run, precision=precision)
    answers = classifier.stream(paths, top_k=top_k, min_confidence=min_confidence)
    with atomic(out, "w", "utf-8") if out else nullcontext(sys.stdout) as file:
        write_predictions(file, answers, form, classifier.classes, top_k)
    if out:
        click.echo(plain(out))


@click.command()
@run_argument
@paths_argument
@click.option("--out", type=PATH, required=True, help="A .npz or .csv file.")
@click.option("--precision", type=PRECISIONS, default="auto", show_default=True)
def embed(run: Path, paths: tuple[Path, ...], out: Path, precision: str) -> None:
    """Write the features of image files and folders."""
    count, width = vx.embed(run, paths, out=out, precision=precision).features.shape
    click.echo(plain(f"{out}: {count} images, {width} features each"))


@click.command()
@run_argument
@click.option("--out", type=PATH, default="model.onnx", show_default=True, help=".onnx, .safetensors or .pth")
def export(run: Path, out: Path) -> None:
    """Write RUN's model as ONNX, or its backbone's weights."""
    click.echo(plain(vx.export(run, out)))


@click.command()
@run_argument
def report(run: Path) -> None:
    """Write RUN's report.html again."""
    click.echo(plain(vx.report(run)))
