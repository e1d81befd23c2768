"""What a labels file says of each image: its class, and perhaps its group."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vx.data.columns import (
    CHOOSE,
    YES,
    find_column,
    find_label_columns,
    find_split_column,
    find_tick_columns,
    usual_group_columns,
)
from vx.data.dataset import Sample, clean
from vx.data.entries import REVIEW, REVIEWS, SOURCE, Entry, is_a_source
from vx.data.finder import FileFinder
from vx.data.layouts import SPLIT_NAMES
from vx.data.slips import describe_slips
from vx.data.table import (
    TAGS_TITLE,
    Row,
    Table,
    plain_title,
    read_table,
)
from vx.data.tagging import SETTING, look_like_tags
from vx.errors import UserError, did_you_mean, plural, some
from vx.targets.tags import NO_TAGS, join_tags, split_tags

NO_CLASS_TITLES = ("unlabeled", "unlabelled")
PREDICTION_TITLES = ["file", "label", "confidence"]
CONFIDENCE = re.compile(r"0[.,]\d+|1([.,]0+)?")  # As vx writes it, or a spreadsheet saves it.
MAX_PROBLEMS = 10


@dataclass
class Sheet:
    table: Table
    label_columns: list[int]  # One, or one for each class, or none if the file gives only groups.
    group_column: int | None
    split_column: int | None
    own_columns: dict[str, int]  # Those that `vx label` adds, by title.
    has_tags: bool = False
    rows: dict[Sample, list[Row]] = field(default_factory=dict)  # Of each image that it lists.
    labels: dict[Sample, str] = field(default_factory=dict)
    groups: dict[Sample, str] = field(default_factory=dict)
    splits: dict[Sample, str] = field(default_factory=dict)
    predicted: set[Sample] = field(default_factory=set)  # Labelled by `vx predict`, with a confidence.
    notes: list[str] = field(default_factory=list)

    def entry(self, sample: Sample) -> Entry:
        cells = {title: self.rows[sample][-1][column] for title, column in self.own_columns.items()}
        return Entry(self.labels.get(sample, ""), cells.get(SOURCE, ""), cells.get(REVIEW, "").casefold())


def read_labels(path: Path, samples: Sequence[Sample], tags: bool = False) -> dict[Sample, str]:
    """The label of each of `samples` that the file gives one. Any `tags` are joined with `;`."""
    return read_sheet(path, samples, tags=tags).labels


def read_sheet(
    path: Path,
    samples: Sequence[Sample],
    label_column: str | None = None,
    group_column: str | None = None,
    tags: bool | None = None,
) -> Sheet:
    """A column that isn't named is found by its title. A `group_column` that the file lacks is ignored.

    Unless `tags` says, the labels show whether they are tags.
    """
    finder = FileFinder(samples)
    table = read_table(path, finder)
    own = {table.title(c): c for c in range(table.width) if table.title(c) in (SOURCE, REVIEW)}
    others = [column for column in range(table.width) if column not in (table.file_column, *own.values())]
    columns = find_tick_columns(table, others, tags)
    if label_column is not None:
        if (chosen := find_column(table, others, label_column)) is None:
            titles = map(table.title, others)
            raise UserError(f"{path} has no column '{label_column}'. {did_you_mean(label_column, titles)}")
        columns = [chosen]
    others = [column for column in others if column not in columns]
    usual, split = usual_group_columns(table, others), find_split_column(table, others)
    groups = next(iter(usual), None) if group_column is None else find_column(table, others, group_column)
    columns = columns or find_label_columns(table, [c for c in others if c not in (groups, split, *usual)])
    sheet = Sheet(table, columns, groups, split, own)
    if not columns and groups is None and split is None:
        raise UserError(f"{path} names the images, but its label column is missing. Add one called 'label'.")
    if not columns:
        sheet.notes.append(f"{path.name} has no label column. If one holds the classes, {CHOOSE}.")
    unused = [table.title(c) for c in others if c not in (groups, split, *columns) and table.title(c)]
    if unused and len(columns) == 1 and not _no_answer(sheet):
        hint = (
            " If one says which patient or part an image shows, give it as --groups."
            if groups is None
            else ""
        )
        sheet.notes.append(
            f"Labels come from the column '{table.title(columns[0])}'. Not used: {some(unused, 10)}.{hint}"
        )
    cells = {row[split] for row in table.rows} if split is not None else set()
    if odd := sorted(cell for cell in cells if cell and cell.casefold() not in SPLIT_NAMES):
        sheet.notes.append(
            f"Rows whose split is {some(map(repr, odd))} count as having none. Write train, val or test."
        )
    sheet.has_tags = bool(columns) and (_holds_tags(sheet) if tags is None else tags)
    if sheet.has_tags and tags is None:
        sheet.notes.append(
            f"{path.name} is read as tags, so an image can have several. If it has classes, add --no-tags."
        )
    _fill(sheet, finder)
    return sheet


def _classes_in(sheet: Sheet, row: Row) -> list[str]:
    if len(sheet.label_columns) == 1:
        return [label for label in [clean(row[sheet.label_columns[0]])] if label]
    ticked = (sheet.table.title(column) for column in sheet.label_columns if row[column].casefold() in YES)
    return [clean(title) for title in ticked if plain_title(title) not in NO_CLASS_TITLES]


def _holds_tags(sheet: Sheet) -> bool:
    table, labels = sheet.table, dict[str, set[str]]()
    for row in table.rows:
        if classes := _classes_in(sheet, row):
            labels.setdefault(row[table.file_column], set()).update(classes)
    return plain_title(table.title(sheet.label_columns[0])) == TAGS_TITLE or look_like_tags(labels)


def _tags_in(sheet: Sheet, row: Row, classes: list[str]) -> list[str]:
    """A row of zeros says that the image has no tag, and a blank one that it isn't labelled."""
    table = sheet.table
    if any(
        plain_title(table.title(c)) in NO_CLASS_TITLES and row[c].casefold() in YES
        for c in sheet.label_columns
    ):
        return []
    tags = [name for label in classes for name in split_tags(label)]
    return tags or ([NO_TAGS] if any(row[column] for column in sheet.label_columns) else [])


def _no_answer(sheet: Sheet) -> str | None:
    """In a file that `vx predict` wrote, what stands for no class."""
    table = sheet.table
    if table.width < 3 or [table.title(column) for column in range(3)] != PREDICTION_TITLES:
        return None
    return "(unknown)" if any(row[1] == "(unknown)" for row in table.rows) else "unknown"


def loosely(label: str) -> str:
    if re.fullmatch(r"\d{1,15}(\.0+)?", label):  # A spreadsheet turns 007 into 7, and pandas 7 into 7.0.
        return str(int(float(label)))
    # Single letters are exempt: 'A' and 'a' are two classes of handwriting.
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".") if len(label) > 1 else label


def _fill(sheet: Sheet, finder: FileFinder) -> None:
    table, no_answer = sheet.table, _no_answer(sheet)
    spellings: dict[str, tuple[str, int]] = {}
    group_spellings: dict[str, str] = {}
    problems, unanswered = [], 0
    for row in table.rows:
        file, classes = row[table.file_column], _classes_in(sheet, row)
        if classes == [no_answer]:
            classes, unanswered = [], unanswered + 1
        elif sheet.has_tags:
            classes = _tags_in(sheet, row, classes)
        group = "" if sheet.group_column is None else clean(row[sheet.group_column])
        group = group_spellings.setdefault(loosely(group), group)
        found = finder.find(file)
        if len(found) == 1:
            problem = _enter(sheet, found[0], row, classes, group) or _misspelt(spellings, classes, row)
            if no_answer and sheet.label_columns == [1] and classes and CONFIDENCE.fullmatch(row[2]):
                sheet.predicted.add(found[0])
        elif len(found) > 1:
            problem = (
                f"'{file}' could be {found[0].name} or {found[1].name}. Give its path."
                if classes or group
                else ""
            )
        else:
            hint = " Did a spreadsheet drop its leading zeros?" if file.isdecimal() else ""
            problem = f"there is no image '{file[:200]}'.{hint}" if classes else ""
        if problem:
            problems.append(f"line {row.line}: {problem}")
    if len(problems) > MAX_PROBLEMS:
        problems[MAX_PROBLEMS:] = [f"and {len(problems) - MAX_PROBLEMS} more."]
    if problems:
        raise UserError("\n  ".join([f"{table.path} doesn't fit the images:", *problems]))
    if unanswered:
        sheet.notes.append(
            f"{unanswered} predictions of '{no_answer}' in {table.path.name} count as unlabelled."
        )
    if sheet.predicted:
        sheet.notes.append(
            f"{plural(len(sheet.predicted), 'label')} in {table.path.name} came from a model, and can train "
            "but not judge one. Clear the confidence beside those that you have checked."
        )
    sheet.notes += describe_slips(sheet.labels.values())


def _enter(sheet: Sheet, sample: Sample, row: Row, classes: list[str], group: str) -> str:
    """Record one row, and return what is wrong with it, if anything."""
    file = row[sheet.table.file_column]
    label = "".join(classes)
    if sheet.has_tags and classes:
        earlier = sheet.labels.get(sample, "")
        label = sheet.labels[sample] = join_tags(n for text in (earlier, *classes) for n in split_tags(text))
    elif len(classes) > 1:
        return f"'{file}' is in several classes ({some(classes, 3)}). If they are tags, add {SETTING}."
    for known, value in ((sheet.labels, label), (sheet.groups, group)):
        if value and known.setdefault(sample, value) != value:
            hint = f" If it has both, add {SETTING}." if known is sheet.labels else ""
            return f"'{file}' is '{value}', but '{known[sample]}' on line {sheet.rows[sample][0].line}.{hint}"
    if sheet.split_column is not None and (split := SPLIT_NAMES.get(row[sheet.split_column].casefold())):
        sheet.splits[sample] = split
    sheet.rows.setdefault(sample, []).append(row)
    if sheet.own_columns and (entry := sheet.entry(sample)):
        if entry.review not in REVIEWS:
            return f"{REVIEW} should be blank or one of {some(REVIEWS[1:])}, not '{entry.review}'."
        if not is_a_source(entry.source):
            return f"{SOURCE} should be blank, confirmed, corrected or 'was CLASS', not '{entry.source}'."
    return ""


def _misspelt(spellings: dict[str, tuple[str, int]], classes: list[str], row: Row) -> str:
    for label in classes:
        first, line = spellings.setdefault(loosely(label), (label, row.line))
        if first != label:
            return f"it has '{label}', but line {line} has '{first}'. Spell them alike."
    return ""
