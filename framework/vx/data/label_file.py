"""Adding rows to a labels file, in its own layout and keeping every byte that it has."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vx.data.dataset import Sample
from vx.data.labels import Sheet, read_sheet
from vx.data.table import SPACE
from vx.errors import UserError
from vx.files import atomic, read_text
from vx.sheets import escape


def has_text(path: Path) -> bool:
    return path.exists() and (path.stat().st_size > 100 or bool(read_text(path).strip()))


def read_rows(paths: Sequence[Path], samples: Sequence[Sample], label_column: str | None) -> dict[str, str]:
    """The name of each image that the files list, with its label or a blank."""
    rows: dict[str, str] = {}
    for path in paths:
        sheet = read_sheet(path, samples, label_column)
        for sample in sheet.rows if sheet.label_columns else ():
            earlier, label = rows.get(sample.name, ""), sheet.labels.get(sample, "")
            if earlier and label and earlier != label:
                raise UserError(f"{sample.name} is '{earlier}' in {paths[0]} but '{label}' in {path}.")
            rows[sample.name] = earlier or label
    return rows


@dataclass(frozen=True)
class LabelFile:
    path: Path
    samples: Sequence[Sample]
    label_column: str | None = None

    def read(self) -> Sheet:
        return read_sheet(self.path, self.samples, self.label_column)

    def check(self) -> None:
        """Call this before long work."""
        if has_text(self.path) and (
            len((sheet := self.read()).label_columns) != 1 or sheet.table.delimiter == SPACE
        ):
            raise UserError(
                f"{self.path} has no single column to type labels in. Give it as --labels, and name a new "
                "file with --out: that gets its labels too."
            )

    def add(self, rows: dict[str, str]) -> None:
        """Add those that it lacks. It is read only now, since the user may have gone on labelling."""
        if not has_text(self.path):
            # Excel needs a byte-order mark to read anything but ASCII.
            is_ascii = "".join([*rows, *rows.values()]).isascii()
            with atomic(self.path, "w", "utf-8" if is_ascii else "utf-8-sig") as file:
                csv.writer(file, lineterminator="\n").writerow(["file", self.label_column or "label"])
        content, sheet, added = self.path.read_bytes(), self.read(), io.StringIO()
        present = {sample.name: sheet.labels.get(sample, "") for sample in sheet.rows}
        ending = "\r\n" if b"\r\n" in content else "\n"
        writer = csv.writer(added, delimiter=sheet.table.delimiter, lineterminator=ending)
        for name, label in rows.items():
            if name not in present or (label and not present[name]):
                cells = {sheet.table.file_column: name, sheet.label_columns[0]: label}
                writer.writerow(escape(cells.get(column, "")) for column in range(sheet.table.width))
        gap = "" if content.endswith((b"\n", b"\r")) else ending
        with atomic(self.path.resolve()) as file:
            file.write(content + (gap + added.getvalue()).encode())
