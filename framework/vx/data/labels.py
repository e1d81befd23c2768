"""Reading a labels CSV as people and spreadsheets save it."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from vx.data.dataset import Sample
from vx.errors import UserError
from vx.files import read_text
from vx.sheets import unescape

FILE_HEADERS = ("file", "filename", "filepath", "path", "image", "imagepath", "imagename", "imageid", "id")
LABEL_HEADERS = ("label", "labels", "class", "classname", "category")
MAX_PROBLEMS = 10


@dataclass(frozen=True)
class Row:
    line: int
    file: str
    label: str
    cells: list[str]


@dataclass(frozen=True)
class Sheet:
    rows: list[Row]
    delimiter: str
    header: list[str]
    columns: tuple[int, int]  # Of the file and of the label.


def clean(text: str) -> str:
    """One spelling for text that looks the same."""
    return " ".join(re.sub("[\0\u200b\ufeff]", "", unicodedata.normalize("NFC", text)).split())


def read_sheet(path: Path) -> Sheet:
    text = read_text(path)
    for delimiter in ",;\t|":
        for number, line in enumerate(text.split("\n")[:50], 1):
            titles = [re.sub(r"[\W_]", "", cell.casefold()) for cell in line.split(delimiter)]
            file_column, label_column = (
                next((titles.index(name) for name in names if name in titles), None)
                for names in (FILE_HEADERS, LABEL_HEADERS)
            )
            if file_column is not None and label_column is not None:
                if titles.count(titles[label_column]) > 1:
                    raise UserError(
                        f"{path}, line {number}: two columns are called '{titles[label_column]}'."
                    )
                rows = _rows(path, text, delimiter, number, (file_column, label_column))
                return Sheet(
                    rows,
                    delimiter,
                    next(csv.reader([line], delimiter=delimiter)),
                    (file_column, label_column),
                )
    raise UserError(f"{path} has no header row. Start it with the line: file,label")


def _rows(path: Path, text: str, delimiter: str, header_line: int, columns: tuple[int, int]) -> list[Row]:
    lines = io.StringIO(text).readlines()[header_line - 1 :]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = [], header_line
    try:
        header = next(reader)
        for cells in reader:
            line = header_line - 1 + reader.line_num
            if any(cell.strip() for cell in cells[len(header) :]):
                raise UserError(
                    f"{path}, line {line}: more cells than the header has. Put quotes around text "
                    f"that holds {delimiter!r}."
                )
            file, label = (cells[column].strip() if column < len(cells) else "" for column in columns)
            if (file or label) and cells != header:
                rows.append(Row(line, unescape(file), clean(unescape(label)), cells))
    except csv.Error as error:
        raise UserError(f"{path}, after line {line}: {error}. Check the quotes there.") from error
    return rows


class FileFinder:
    """Finds the image that a cell names: by path, else by file name, else by name without extension."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self._by_name: defaultdict[str, list[tuple[Sample, str]]] = defaultdict(list)
        for sample in samples:
            path = self._spelling(str(sample.source))
            for form in {path, str(PurePosixPath(path).with_suffix(""))}:
                self._by_name[form.rpartition("/")[2].casefold()].append((sample, form))

    @staticmethod
    def _spelling(path: str) -> str:
        return str(PurePosixPath(unicodedata.normalize("NFC", path).replace("\\", "/")))

    def find(self, cell: str) -> list[Sample]:
        typed = self._spelling(cell)
        named = self._by_name.get(typed.rpartition("/")[2].casefold(), [])
        tail = "/" + re.sub(r"^(\.\./|/)+", "", typed)
        is_full = re.match(r"/|[A-Za-z]:/", typed)  # Perhaps from another computer.
        return (
            [sample for sample, _ in named if self._spelling(sample.name) == typed]
            or [sample for sample, path in named if path.endswith(tail)]
            or [sample for sample, path in named if path.casefold().endswith(tail.casefold())]
            or [sample for sample, _ in named if is_full and tail.endswith("/" + self._spelling(sample.name))]
        )


def _loosely(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")


def read_labels(path: Path, samples: Sequence[Sample]) -> dict[Sample, str]:
    """The label of each of `samples` that the CSV file gives one."""
    finder = FileFinder(samples)
    labelled: dict[Sample, Row] = {}
    spellings: dict[str, Row] = {}
    problems = []
    for row in read_sheet(path).rows:
        if not row.label:
            continue
        found = finder.find(row.file) if row.file else []
        if not found:
            hint = " Did a spreadsheet drop its leading zeros?" * row.file.isdecimal()
            problems.append(f"line {row.line}: there is no image '{row.file}'.{hint}")
        elif len(found) > 1:
            problems.append(f"line {row.line}: '{row.file}' could be {found[0].name} or {found[1].name}.")
        elif (first := labelled.setdefault(found[0], row)).label != row.label:
            problems.append(
                f"line {row.line}: '{row.file}' is '{row.label}', but '{first.label}' on line {first.line}."
            )
        # Single letters are exempt: 'A' and 'a' are two classes of handwriting.
        elif (first := spellings.setdefault(_loosely(row.label), row)).label != row.label and row.label[1:]:
            problems.append(
                f"line {row.line}: '{row.label}' is '{first.label}' on line {first.line}. Spell them alike."
            )
    if problems:
        more = [f"and {len(problems) - MAX_PROBLEMS} more."] * (len(problems) > MAX_PROBLEMS)
        raise UserError("\n  ".join([f"{path} doesn't fit the images:", *problems[:MAX_PROBLEMS], *more]))
    return {sample: row.label for sample, row in labelled.items()}


def protect_labels(out: Path) -> None:
    """Refuse to write over a sheet of labels. Earlier predictions may be replaced."""
    try:
        header = read_sheet(out).header
    except UserError:  # Absent, or no such sheet.
        return
    if header[:3] != ["file", "label", "confidence"]:
        raise UserError(f"{out} holds labels. Choose another --out.")
