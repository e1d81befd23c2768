"""Reading the table in a labels file, as people, spreadsheets and other tools write it."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from vx.data.finder import FileFinder
from vx.data.formats import SUFFIXES
from vx.errors import UserError
from vx.files import read_text
from vx.sheets import unescape

MAX_BYTES = 50_000_000
MAX_COLUMNS = 20_000
LOOKED_AT = 200  # Rows that decide the delimiter, the header and the file column.
SPACE = " "
DELIMITERS = (",", ";", "\t", "|", SPACE)
FILE_TITLES = ("file", "filename", "filepath", "path", "image", "imagepath", "imagename", "imageid", "id")
TAGS_TITLE = "tags"
LABEL_TITLES = ("label", "labels", "class", "classname", "category", "labelname", "target", TAGS_TITLE)
# The widest kind first: a patient may have several studies, and a `group` may be the arm of a trial.
GROUP_WORDS = ("patient", "mrn", "subject", "participant", "video", "case", "study", "lesion", "group")
GROUP_TITLE = re.compile(
    rf"(?!(?:study|lesion)$)(?:id)?({'|'.join(GROUP_WORDS)})(?:u?id|no|nr|num|number|name|code)?"
)
ENDINGS = "|".join(re.escape(suffix) for suffix in SUFFIXES)
FILE_THEN_REST = re.compile(rf"(.+?(?:{ENDINGS}))\s+(.*)|(\S+)\s+(.*)", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]

    def __getitem__(self, column: int) -> str:
        return unescape(self.cells[column].strip()) if column < len(self.cells) else ""


@dataclass(frozen=True)
class Table:
    path: Path
    delimiter: str
    header: Row | None
    rows: list[Row]
    file_column: int
    width: int

    def title(self, column: int) -> str:
        """Its header, or else its number from 1."""
        return self.header[column] if self.header else str(column + 1)


def plain_title(title: str) -> str:
    return re.sub(r"[\W_]", "", title.casefold())


def read_table(path: Path, finder: FileFinder) -> Table:
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES:,} bytes, the limit for a labels file.")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise UserError(f"{path} is a workbook. Save its sheet as CSV (in Excel, choose 'CSV UTF-8').")
    text = read_text(path)
    delimiter, column, start = _find_file_column(path, text, finder)
    header, first_line = _header(start, column, finder)
    rows = _all_rows(path, text, delimiter, first_line)
    if delimiter == SPACE and len(words := {len(row[1].split()) for row in rows}) == 1 and min(words) > 1:
        # Every row has as many words, so they are columns.
        rows = [Row(row.line, [row[0], *row[1].split()]) for row in rows]
        header = rows[0] if header else None
    if header:
        rows = [row for row in rows if row.cells != header.cells]  # Joined files repeat their header.
    width = len((header or rows[0]).cells)
    for row in rows:
        if any(cell.strip() for cell in row.cells[width:]):
            raise UserError(
                f"{path}, line {row.line}: more cells than the first row has. Put quotes around text "
                f"that holds {delimiter!r}."
            )
    return Table(path, delimiter, header, rows, column, width)


def _find_file_column(path: Path, text: str, finder: FileFinder) -> tuple[str, int, list[Row]]:
    """The delimiter and the column that name the most images, and the first rows as they then read."""
    starts = {delimiter: _first_rows(text, delimiter) for delimiter in DELIMITERS}
    merits = {
        (delimiter, column): _merit(rows, column, finder, delimiter)
        for delimiter, rows in starts.items()
        for column in range(min(MAX_COLUMNS, max((len(row.cells) for row in rows), default=0)))
    }
    if not merits:
        raise UserError(f"{path} has no rows that vx can read. Start it with the line: file,label")
    delimiter, column = max(merits, key=merits.__getitem__)
    start = starts[delimiter]
    rivals = [
        other
        for (mark, other), merit in merits.items()
        if mark == delimiter and merit == merits[delimiter, column]
    ]
    if (
        len(rivals) > 1
        and merits[delimiter, column][0]
        and any(finder.find(row[rivals[0]]) != finder.find(row[rivals[1]]) for row in start)
    ):
        raise UserError(
            f"{path}: columns {rivals[0] + 1} and {rivals[1] + 1} both name images. Title one 'file'."
        )
    if not any(merits[delimiter, column][:2]):
        sample = next((row for row in start[1:]), start[0])
        raise UserError(
            f"{path}: no column names an image in the folder. Line {sample.line} begins with "
            f"'{sample[0][:60]}'. Each row should have a file's name or its path below the folder."
        )
    return delimiter, column, start


def _parse(text: str, delimiter: str, first_line: int = 1, strict: bool = False) -> Iterator[Row]:
    """The rows that aren't blank."""
    lines = islice(io.StringIO(text), first_line - 1, None)
    if delimiter == SPACE:  # As in `my cat.jpg Maine Coon`, where both may hold spaces.
        for number, line in enumerate(map(str.strip, lines), first_line):
            if line:
                parts = FILE_THEN_REST.fullmatch(line[:1000])
                yield Row(number, [part for part in parts.groups() if part] if parts else [line])
        return
    reader, number = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict), first_line
    for cells in reader:
        if any(cell.strip() for cell in cells):
            yield Row(number, cells)
        number = first_line + reader.line_num


def _first_rows(text: str, delimiter: str) -> list[Row]:
    rows: list[Row] = []
    with suppress(csv.Error):  # If this is the file's delimiter, `_all_rows` reports it.
        rows.extend(islice(_parse(text[: MAX_BYTES // 50], delimiter), LOOKED_AT))
    return rows


def _all_rows(path: Path, text: str, delimiter: str, first_line: int) -> list[Row]:
    rows: list[Row] = []
    try:
        rows.extend(_parse(text, delimiter, first_line, strict=True))
    except csv.Error as error:
        line = rows[-1].line if rows else first_line
        raise UserError(f"{path}, after line {line}: {error}. Check the quotes there.") from error
    return rows


def _merit(rows: list[Row], column: int, finder: FileFinder, delimiter: str) -> tuple[int, ...]:
    """How surely this is the file column. A row number or a label may match a file by chance."""
    cells = {row[column] for row in rows} - {""}
    named = [cell for cell in cells if finder.find(cell)]
    titles = {plain_title(row[column]) for row in rows[:50]}
    rank = next((len(FILE_TITLES) - i for i, title in enumerate(FILE_TITLES) if title in titles), 0)
    is_split = sum(len(row.cells) > 1 for row in rows) > len(rows) / 2 and delimiter != SPACE
    if not named:
        return 0, bool(rank), is_split, rank
    is_other = any(GROUP_TITLE.fullmatch(title) or title in LABEL_TITLES for title in titles)
    return 1, sum(map(_looks_like_a_file, named)), bool(rank), not is_other, len(named), is_split, rank


def _looks_like_a_file(cell: str) -> bool:
    return "." + cell.rpartition(".")[2].casefold() in SUFFIXES


def _header(rows: list[Row], column: int, finder: FileFinder) -> tuple[Row | None, int]:
    """The header, if there is one, and the line on which the table starts, below any titles."""
    first = next((i for i, row in enumerate(rows) if finder.find(row[column])), len(rows))
    above, below = rows[:first], rows[first:]
    if known := [row for row in above if plain_title(row[column]) in FILE_TITLES]:
        return known[0], known[0].line
    width = max((len(row.cells) for row in below), default=1)
    values = {(i, cell) for row in below for i, cell in enumerate(row.cells) if cell}
    # A row whose image is missing must be reported, and not be taken for the header or a title.
    strays = [
        row
        for row in above
        if _looks_like_a_file(row[column])
        or (re.search(r"\d", row[column]) and values & set(enumerate(row.cells)))
    ]
    start = (strays + below)[0].line
    titles = [row for row in above if row.line < start and (width == 1 or any(row.cells[1:]))]
    return (titles[-1], titles[-1].line) if titles else (None, start)
