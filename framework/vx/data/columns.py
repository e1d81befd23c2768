"""Which columns of a labels file hold the classes, the groups and the splits."""

from vx.data.dataset import clean
from vx.data.layouts import SPLIT_NAMES
from vx.data.table import (
    GROUP_TITLE,
    GROUP_WORDS,
    LABEL_TITLES,
    TAGS_TITLE,
    Table,
    plain_title,
)
from vx.data.tagging import are_several
from vx.errors import UserError, some

YES, NO = {"1", "1.0", "true"}, {"0", "0.0", "false", ""}
SPLIT_TITLES = ("split", "set", "subset", "partition")
CHOOSE = "name it with --label-column, or dataset.label_column"


def _are_ticks(table: Table, column: int) -> bool:
    return all(row[column].casefold() in YES | NO for row in table.rows)


def find_tick_columns(table: Table, columns: list[int], are_tags: bool | None) -> list[int]:
    """Those that are classes, whatever their titles. Unless they are tags, each row has just one 1."""
    ticks = [
        column
        for column in columns
        if table.header
        and table.title(column)
        and _are_ticks(table, column)
        and any(row[column] for row in table.rows)
    ]
    has_label = any(
        plain_title(table.title(c)) in set(LABEL_TITLES) - {TAGS_TITLE} for c in set(columns) - set(ticks)
    )
    if len(ticks) < 2 or has_label or len(table.rows) < 2:
        return []
    filled = (row for row in table.rows if any(row[column] for column in ticks))
    is_one_each = all(sum(row[c].casefold() in YES for c in ticks) == 1 for row in filled)
    if are_tags is None and len(ticks) > 2:  # Two may well be a label and a flag.
        are_tags = are_several([sum(row[c].casefold() in YES for c in ticks) for row in table.rows])
    return ticks if are_tags or is_one_each else []


def find_split_column(table: Table, columns: list[int]) -> int | None:
    titled = (column for column in columns if plain_title(table.title(column)) in SPLIT_TITLES)
    return next((c for c in titled if _are_splits(table, c)), None)


def _are_splits(table: Table, column: int) -> bool:
    """One odd cell mustn't send the test images into training. But a file's only column may hold classes."""
    cells = {row[column].casefold() for row in table.rows} - {""}
    return cells <= SPLIT_NAMES.keys() or (table.width > 2 and not cells.isdisjoint(SPLIT_NAMES))


def find_column(table: Table, columns: list[int], title: str) -> int | None:
    same = [
        column
        for column in columns
        if title and clean(table.title(column)).casefold() == clean(title).casefold()
    ]
    return next(iter(same), None)


def usual_group_columns(table: Table, columns: list[int]) -> list[int]:
    found = {c: match[1] for c in columns if (match := GROUP_TITLE.fullmatch(plain_title(table.title(c))))}
    return sorted(found, key=lambda column: GROUP_WORDS.index(found[column]))


def find_label_columns(table: Table, columns: list[int]) -> list[int]:
    for title in LABEL_TITLES:
        known = [column for column in columns if plain_title(table.title(column)) == title]
        if len(known) > 1:
            raise UserError(f"{table.path}: two columns are called '{title}'. Rename one.")
        if known:
            return known
    if table.header and len(columns) > 1:
        columns = [column for column in columns if table.title(column)]  # pandas writes its index untitled.
    if len(columns) < 2:
        return columns
    if table.header and all(_are_ticks(table, column) for column in columns):
        return columns
    filled = [column for column in columns if any(row[column] for row in table.rows)]
    if len(filled) == 1 and not table.header:
        return filled
    raise UserError(
        f"{table.path}: which column holds the labels? "
        f"It has {some(map(table.title, columns), 20)}; {CHOOSE}."
    )
