"""CSV files that stay text when a spreadsheet opens them."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO

from vx.errors import UserError
from vx.files import atomic, read_text

FORMULA = re.compile(r"'*(?![-+]\d+(\.\d+)?$)[=+\-@\t\r]")


def escape(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def probability_titles(classes: Iterable[str]) -> list[str]:
    return [f"p_{name}" for name in classes]


def write_rows(file: IO[str], rows: Iterable[Sequence[object]]) -> None:
    csv.writer(file, lineterminator="\n").writerows([escape(cell) for cell in row] for row in rows)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with atomic(path, "w", "utf-8") as file:
        write_rows(file, [header])
        write_rows(file, rows)


def read_csv(path: Path, *columns: str) -> list[dict[str, str]]:
    """These columns of a file that `write_csv` wrote."""
    try:
        return [
            {name: unescape(row[name]) for name in columns}
            for row in csv.DictReader(io.StringIO(read_text(path)))
        ]
    except (csv.Error, KeyError, AttributeError) as error:
        raise UserError(f"{path} is damaged. Restore it from a copy.") from error
