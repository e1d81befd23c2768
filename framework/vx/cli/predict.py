"""`vx predict`."""

import sys
from collections import deque
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import click

import vx
from vx.cli.answers import write_predictions
from vx.cli.launch import hand_over
from vx.cli.options import (
    PATH,
    device_option,
    devices_option,
    paths_argument,
    precision_option,
    run_argument,
)
from vx.console import note, plain
from vx.errors import UserError
from vx.inference.sharing import is_first, shared_out
from vx.outputs import Output

SUFFIXES = {".csv": "csv", ".jsonl": "jsonl", ".json": "jsonl"}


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
@click.option("--probabilities", is_flag=True, help="Give every class's probability.")
@click.option(
    "--always-answer", is_flag=True, help="Name a class even for an image unlike all the training images."
)
@click.option(
    "--copy-to", type=PATH, metavar="DIR", help="Copy each image into a folder there, named after its answer."
)
@precision_option
@devices_option
@device_option
def predict(
    run: Path,
    paths: tuple[Path, ...],
    out: Path | None,
    form: str | None,
    as_json: bool,
    top_k: int,
    probabilities: bool,
    copy_to: Path | None,
    precision: str,
    devices: int,
    device: str,
    **options: Any,
) -> None:
    """Classify image files and folders with RUN's model, or with an exported .onnx file."""
    from vx.data.inputs import expand
    from vx.tools.predict import copying

    output = check_target(out) if out else None
    hand_over(sys.argv[1:], devices)
    if as_json:
        form = "jsonl"
    elif not form:
        form = SUFFIXES[out.suffix.lower()] if out else "table"
    classifier = vx.load(run, device=device, precision=precision)
    # A column for each class wouldn't fit a table, so they go one below another.
    if probabilities and form == "table":
        top_k = len(classifier.classes)
    classifier.require_head()
    stream = partial(classifier.stream, top_k=top_k, probabilities=probabilities, **options)
    sorter = classifier.sorter(copy_to, paths) if copy_to else None
    answers = shared_out(stream, sorter.without_copies(expand(paths)) if sorter else expand(paths), device)
    if not is_first():
        deque(answers, maxlen=0)
        return
    if sorter:
        answers = copying(answers, sorter)
    with output.open("w") if output else nullcontext(sys.stdout) as file:
        write_predictions(file, answers, form, classifier.classes, top_k, probabilities)
    if sorter:
        note(sorter.describe())
    if out:
        click.echo(plain(out))


def check_target(out: Path) -> Output:
    if out.suffix.lower() not in SUFFIXES:
        raise UserError(f"Predictions are written as .csv or .jsonl, not as {out.name}.")
    return Output(out, "predict").check()
