"""Telling tags from classes."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from vx.data.dataset import Sample
from vx.data.hashes import hash_images
from vx.targets.tags import NO_TAGS, join_tags, split_tags

SETTING = "--tags, or dataset.tags = true"
# A few images with two labels are more likely mistakes. Either count, with its share, means tags.
MEANT = ((2, 0.1), (20, 0.02))


def look_like_tags(labels: Mapping[str, set[str]]) -> bool:
    """`labels` has all the cells, or ticked columns, of each labelled image."""
    cells = {cell for own in labels.values() for cell in own}
    # A class may have a semicolon in its name. Tags recur in other company.
    parts = Counter(name for cell in cells for name in set(split_tags(cell)))
    joined = (names for names in map(split_tags, cells) if len(names) > 1)
    are_joined = any(parts[name] > 1 for names in joined for name in names)
    return NO_TAGS in cells or are_joined or are_several([len(own) for own in labels.values()])


def are_several(counts: Sequence[int]) -> bool:
    """Given each image's number of labels."""
    several = sum(count > 1 for count in counts)
    return any(several >= max(least, share * len(counts)) for least, share in MEANT)


def join_copies(folders: Mapping[Sample, str]) -> tuple[dict[Sample, str], Collection[Sample]]:
    """Where one file lies in several class folders: the first copy with those as tags, and the rest."""
    copies: defaultdict[object, list[Sample]] = defaultdict(list)
    for sample, key in zip(folders, hash_images(list(folders)), strict=True):
        copies[key].append(sample)
    joined = {own[0]: join_tags(n for s in own for n in split_tags(folders[s])) for own in copies.values()}
    return joined, folders.keys() - joined.keys()
