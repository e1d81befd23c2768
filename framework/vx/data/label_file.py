"""Editing a labels file in its own layout. The rows that don't change keep every byte."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from vx.data.dataset import clean
from vx.data.entries import REVIEW, SOURCE, Entry
from vx.data.labels import Sheet
from vx.data.table import SPACE, TAGS_TITLE, Row
from vx.errors import UserError
from vx.files import atomic, read_text
from vx.sheets import escape
from vx.targets.target import Target

BOM = "\ufeff"


def has_text(path: Path) -> bool:
    return path.exists() and (path.stat().st_size > 100 or bool(read_text(path).strip()))


def check_editable(sheet: Sheet) -> None:
    if sheet.table.delimiter == SPACE:
        raise UserError(
            f"{sheet.table.path} is no CSV file, so vx won't change it. To copy its labels into one, give "
            "it to `vx suggest` as --labels, and name the new file with --out."
        )


def entries_of(sheets: Sequence[Sheet]) -> dict[str, Entry]:
    """Of each image that the files list, by its name."""
    entries: dict[str, Entry] = {}
    for sheet in sheets:
        for sample in sheet.rows if sheet.label_columns else ():
            earlier, entry = entries.get(sample.name, Entry()), sheet.entry(sample)
            if earlier.label and entry.label and earlier.label != entry.label:
                first, later = sheets[0].table.path, sheet.table.path
                raise UserError(
                    f"{sample.name} is '{earlier.label}' in {first} but '{entry.label}' in {later}."
                )
            entries[sample.name] = earlier if earlier.label else entry
    return entries


class LabelFile:
    """The file's lines in memory, so that a change needs no parsing. `sheet` is None for a new file."""

    def __init__(self, path: Path, sheet: Sheet | None, label_column: str | None, kind: Target) -> None:
        self.path, self._kind = path, kind
        self._label_title = label_column or ("label" if kind.is_exclusive else TAGS_TITLE)
        self.content = path.read_bytes() if path.exists() else b""
        text = self.content.decode() if sheet else f"file,{self._label_title}\n"
        self._has_bom, self._ending = text.startswith(BOM), "\r\n" if "\r\n" in text else "\n"
        # By their numbers. Line 0 is for a header, should the file need one.
        self._lines = ["", *io.StringIO(text.removeprefix(BOM), newline="")]
        if not self._lines[-1].endswith(("\n", "\r")):
            self._lines[-1] += self._ending
        self.entries: dict[str, Entry] = {}
        self._rows: dict[str, list[Row]] = {}
        self._header: Row | None = Row(1, ["file", self._label_title])
        self._table_rows: list[Row] = []
        self._delimiter, self._width, self._file_column = ",", 2, 0
        self._columns = {self._label_title: 1}
        self._ticks: dict[str, int] = {}  # Where each class has a column of its own.
        if sheet:
            self._take(sheet)

    def _take(self, sheet: Sheet) -> None:
        check_editable(sheet)
        table = sheet.table
        self._header, self._table_rows = table.header, list(table.rows)
        self._delimiter, self._width, self._file_column = table.delimiter, table.width, table.file_column
        self._rows = {sample.name: rows for sample, rows in sheet.rows.items()}
        self._columns = dict(sheet.own_columns)
        if len(sheet.label_columns) > 1:
            self._ticks = {clean(table.title(column)): column for column in sheet.label_columns}
        elif sheet.label_columns:
            self._columns[self._label_title] = sheet.label_columns[0]
        if sheet.label_columns:
            self.entries = {sample.name: sheet.entry(sample) for sample in sheet.rows}

    @property
    def has_labels(self) -> bool:
        """Whether it has a column for them."""
        return bool(self._ticks) or self._label_title in self._columns

    def write(self, entries: Mapping[str, Entry]) -> None:
        """Change or add these images' rows. If this raises, the file is as it was, and must be read again."""
        for name, entry in entries.items():
            cells = self._cells(entry)
            if name not in self._rows:
                self._rows[name] = [Row(len(self._lines), [])]
                self._table_rows += self._rows[name]
                self._lines.append("")
                cells[self._file_column] = f"./{name}" if name[0].isspace() else name  # Cells are stripped.
            for row in self._rows[name]:
                self._replace(row, cells)
        text = "".join(self._lines)
        # Excel needs a byte-order mark to read anything but ASCII.
        self._has_bom |= self.content.isascii() and not text.isascii()
        try:
            content = (BOM + text if self._has_bom else text).encode()
        except UnicodeEncodeError:
            raise UserError(f"{self.path} can't hold a file name that isn't UTF-8. Rename it.") from None
        with atomic(self.path.resolve()) as file:
            file.write(content)
        self.content = content
        self.entries |= entries

    def _cells(self, entry: Entry) -> dict[int, str]:
        wanted = {SOURCE: entry.source, REVIEW: entry.review}
        if not self._ticks:
            wanted = {self._label_title: entry.label} | wanted
        names = self._kind.classes_in(entry.label) if entry.label else set()
        for name in sorted(names - self._ticks.keys()) if self._ticks else ():
            self._ticks[name] = self._add_column(name)
        for title, value in wanted.items():
            if title not in self._columns and (value or title == self._label_title):
                self._columns[title] = self._add_column(title)
        no = "0" if entry.label else ""
        ticks = {column: "1" if name in names else no for name, column in self._ticks.items()}
        return ticks | {column: wanted[title] for title, column in self._columns.items()}

    def _add_column(self, title: str) -> int:
        if not self._header:
            titles = {column: name for name, column in self._columns.items()} | {self._file_column: "file"}
            self._header = Row(0, [])
            self._replace(self._header, {n: titles.get(n, str(n + 1)) for n in range(self._width)})
        column, old = self._width, self._lines[self._header.line]
        self._width += 1
        self._replace(self._header, {column: title})
        # Joined files repeat their header.
        self._lines = [self._lines[self._header.line] if line == old else line for line in self._lines]
        for row in self._table_rows:
            last = next(n for n in reversed(self._span(row)) if self._lines[n])
            self._lines[last] = self._lines[last].rstrip("\r\n") + self._delimiter + self._ending
        return column

    def _replace(self, row: Row, cells: Mapping[int, str]) -> None:
        for number in self._span(row):
            self._lines[number] = ""
        row.cells.extend([""] * (self._width - len(row.cells)))
        for column, value in cells.items():
            row.cells[column] = str(escape(value))
        line = io.StringIO()
        csv.writer(line, delimiter=self._delimiter).writerow(row.cells)
        self._lines[row.line] = line.getvalue().removesuffix("\r\n") + self._ending

    @staticmethod
    def _span(row: Row) -> range:
        """A quoted cell may go over several lines."""
        return range(row.line, row.line + 1 + sum(cell.count("\n") for cell in row.cells))
