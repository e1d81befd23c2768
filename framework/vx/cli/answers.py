"""Writing `vx predict`'s answers as they come."""

import json
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import asdict
from typing import IO, TYPE_CHECKING

from rich.cells import cell_len, set_cell_size

from vx.console import note, plain, progress
from vx.errors import UserError
from vx.sheets import probability_titles, write_rows

if TYPE_CHECKING:
    from vx.tools.predict import Prediction


def write_predictions(
    file: IO[str], answers: Iterable[Prediction], form: str, classes: list[str], top_k: int, in_full: bool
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
        titles = ["file", "label", "confidence", *others, *probability_titles(shown)]
        write_rows(file, [[*titles, "best_guess"] if others else titles])
        write_rows(file, (_row(answer, top_k, shown) for answer in answers))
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


def _cells(answer: Prediction, top_k: int, number: str) -> list[str]:
    if answer.error:
        return [""] * 2 * top_k
    ranked = [(str(answer.label), answer.confidence), *answer.top[1:]]
    return [cell for name, chance in ranked for cell in (name, number.format(chance))]


def _row(answer: Prediction, top_k: int, classes: list[str]) -> list[object]:
    chances = [f"{answer.probabilities[name]:.6f}" if answer.probabilities else "" for name in classes]
    row: list[object] = [answer.file, *_cells(answer, top_k, "{:.6f}"), *chances]
    if top_k > 1:  # The label may be `unknown`, or several tags.
        row.append("" if answer.error else answer.top[0][0])
    return row


def _aligned(cells: list[str], widths: list[int], last: str) -> str:
    padded = (
        set_cell_size(plain(cell), max(width, cell_len(plain(cell))))
        for cell, width in zip(cells, widths, strict=True)
    )
    return "  ".join([*padded, plain(last)]).replace("\n", "\\n") + "\n"


def _reporting(answers: Iterable[Prediction], are_shown: bool) -> Iterator[Prediction]:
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
