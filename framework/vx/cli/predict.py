"""`vx predict`, which writes its answers as they come."""

import json
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click
from rich.cells import cell_len, set_cell_size

import vx
from vx.cli.launch import hand_over
from vx.cli.options import (
    PATH,
    device_option,
    devices_option,
    paths_argument,
    precision_option,
    run_argument,
)
from vx.console import note, plain, progress
from vx.errors import UserError
from vx.inference.sharing import is_first, shared_out
from vx.outputs import Output
from vx.sheets import probability_titles, write_rows

if TYPE_CHECKING:
    from vx.tools.predict import Prediction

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
    if out:
        click.echo(plain(out))


def check_target(out: Path) -> Output:
    if out.suffix.lower() not in SUFFIXES:
        raise UserError(f"Predictions are written as .csv or .jsonl, not as {out.name}.")
    return Output(out, "predict").check()


def write_predictions(
    file: IO[str], answers: Iterable["Prediction"], form: str, classes: list[str], top_k: int, in_full: bool
) -> None:
    answers, top_k = _reporting(answers, file.isatty()), min(top_k, len(classes))
    if form == "jsonl":
        for answer in answers:
            fields = asdict(answer) | {"top": [{"label": name, "confidence": p} for name, p in answer.top]}
            if not in_full:
                del fields["probabilities"]
            file.write(json.dumps(fields) + "\n")
    elif form == "csv":
        others = [f"{column}_{rank}" for rank in range(2, top_k + 1) for column in ("label", "confidence")]
        shown = classes if in_full else []
        write_rows(file, [["file", "label", "confidence", *others, *probability_titles(shown)]])
        write_rows(file, ([a.file, *_cells(a, top_k, "{:.6f}"), *_chances(a, shown)] for a in answers))
    else:
        widths = [max(cell_len(plain(name)) for name in (*classes, "unreadable")), len("Confidence")]
        file.write(_aligned(["Label", "Confidence"], widths, "File"))
        for answer in answers:
            label, confidence, *others = _cells(answer, top_k, "{:>10.1%}")
            if others and label and label != answer.top[0][0]:  # For an unknown image, or for tags.
                others, confidence = [answer.top[0][0], f"{answer.top[0][1]:>10.1%}", *others], ""
            file.write(_aligned([label or "unreadable", confidence], widths, str(answer.file)))
            for start in range(0, len(others) if label else 0, 2):  # The runners-up go below, with no file.
                file.write(_aligned(others[start : start + 2], widths, "").rstrip() + "\n")


def _cells(answer: "Prediction", top_k: int, number: str) -> list[str]:
    if answer.error:
        return [""] * 2 * top_k
    ranked = [(str(answer.label), answer.confidence), *answer.top[1:]]
    return [cell for name, chance in ranked for cell in (name, number.format(chance))]


def _chances(answer: "Prediction", classes: list[str]) -> list[str]:
    return [f"{answer.probabilities[name]:.6f}" if answer.probabilities else "" for name in classes]


def _aligned(cells: list[str], widths: list[int], last: str) -> str:
    padded = (
        set_cell_size(plain(cell), max(width, cell_len(plain(cell))))
        for cell, width in zip(cells, widths, strict=True)
    )
    return "  ".join([*padded, plain(last)]).replace("\n", "\\n") + "\n"


def _reporting(answers: Iterable["Prediction"], are_shown: bool) -> Iterator["Prediction"]:
    """Tell of unreadable files, and of progress unless the answers themselves show it."""
    answered = 0
    with nullcontext(lambda _: None) if are_shown else progress("Predicting", None) as advance:
        for answer in answers:
            advance(1)
            if answer.error:
                note(f"Can't read {answer.file}: {answer.error}.", "yellow")
            else:
                answered += 1
            yield answer
    if not answered:
        raise UserError("There was no readable image to predict on.")
