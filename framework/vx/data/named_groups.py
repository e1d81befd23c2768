"""The groups that a user names: by a column of the labels file, a folder level or a pattern in file names."""

import re

from vx.data.dataset import Sample, clean
from vx.data.labels import Sheet
from vx.data.layouts import Placed
from vx.errors import UserError, plural, some

Groups = bool | int | str  # True takes a column with a usual title, if there is one.


def column_for(groups: Groups) -> str | None:
    """The title that a labels file is searched for: None for any usual one."""
    if groups is True:
        return None
    return groups if isinstance(groups, str) else ""


def _level(groups: Groups) -> int | None:
    return None if isinstance(groups, bool | str) else groups


def without_group_folder(images: Placed, groups: Groups) -> Placed:
    """A folder that is a group isn't a class."""
    level = _level(groups)
    if level is None:
        return images
    return {
        s: parts[: level - 1] + parts[level:] if len(parts) > level else parts for s, parts in images.items()
    }


def name_groups(
    groups: Groups, sheet: Sheet | None, splits: dict[str, Placed], notes: list[str]
) -> dict[Sample, str]:
    images = {sample: parts for placed in splits.values() for sample, parts in placed.items()}
    if sheet and sheet.group_column is not None:
        found, origin = sheet.groups, f"the column '{sheet.table.title(sheet.group_column)}'"
    elif isinstance(groups, bool):
        return {}
    elif isinstance(groups, int):
        found = _by_level(groups, images, splits["unlabeled"])
        origin = f"folder level {groups}, which is then no class"
    else:
        found, origin = _by_pattern(groups, images, sheet), f"the pattern '{groups}'"
    if not found and groups is not True:
        example = next(iter(images)).name
        raise UserError(f"groups: {origin} gives no image a group. One image is {example}.")
    rest = f"; {len(images) - len(found)} images have none" if len(found) < len(images) else ""
    notes.append(f"Groups come from {origin}: {plural(len(set(found.values())), 'group')}{rest}.")
    return found


def _by_level(level: int, images: Placed, pool: Placed) -> dict[Sample, str]:
    found = {sample: clean(parts[level - 1]) for sample, parts in images.items() if 0 < level < len(parts)}
    known = {group for sample, group in found.items() if sample not in pool}
    # Unlabelled images have no class folder above their group's.
    for sample, parts in pool.items():
        if 1 < level <= len(parts) and found.get(sample) not in known and clean(parts[level - 2]) in known:
            found[sample] = clean(parts[level - 2])
    return found


def _by_pattern(pattern: str, images: Placed, sheet: Sheet | None) -> dict[Sample, str]:
    """What the first brackets match in each file's name, or else in its path."""
    if re.fullmatch(r"[\w -]*", pattern):  # As a pattern, it would put all that it matches in one group.
        columns = some(map(sheet.table.title, range(sheet.table.width)), 20) if sheet else "none"
        raise UserError(
            f"groups: there is no column '{pattern}' (columns: {columns}). Give a column of the labels file, "
            "a folder level such as 1, or a pattern in file names such as '^[^_.]+'."
        )
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise UserError(f"groups: '{pattern}' is no column or regular expression ({error}).") from error
    matches = {s: expression.search(parts[-1]) or expression.search(s.name) for s, parts in images.items()}
    names = {sample: match[min(1, expression.groups)] for sample, match in matches.items() if match}
    return {sample: name for sample, name in names.items() if name}
