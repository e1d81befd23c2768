"""Telling tags from classes."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from vx.data.dataset import Sample
from vx.data.hashes import hash_images
from vx.targets.tags import NO_TAGS, SEPARATOR, join_tags, split_tags

SETTING = "--tags, or dataset.tags = true"
# A few images with two labels are more likely mistakes. This share of them, or this many, means tags.
MEANT_SHARE, MEANT_COUNT = 0.1, 20


def look_like_tags(labels: Mapping[str, set[str]]) -> bool:
    """`labels` has all the cells, or ticked columns, of each labelled image."""
    cells = {cell for own in labels.values() for cell in own}
    # A class may have a semicolon in its name. Tags recur in other company.
    parts = Counter(name for cell in cells for name in set(split_tags(cell)))
    are_joined = any(parts[name] > 1 for cell in cells if SEPARATOR in cell for name in split_tags(cell))
    several = sum(len(own) > 1 for own in labels.values())
    return NO_TAGS in cells or are_joined or several >= min(MEANT_COUNT, max(2, MEANT_SHARE * len(labels)))


def join_copies(folders: Mapping[Sample, str]) -> tuple[dict[Sample, str], Collection[Sample]]:
    """Where one file lies in several class folders: the first copy with those as tags, and the rest."""
    copies: defaultdict[object, list[Sample]] = defaultdict(list)
    for sample, key in zip(folders, hash_images(list(folders)), strict=True):
        copies[key].append(sample)
    joined = {own[0]: join_tags(n for s in own for n in split_tags(folders[s])) for own in copies.values()}
    return joined, folders.keys() - joined.keys()
