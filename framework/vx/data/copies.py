"""Finding copies of a picture, also ones that were resized or saved again.

A copy must be close to its original, and also stand out from the picture's other neighbours. So in a set
where all pictures look alike, such as parts on a production line, only identical pixels count.
"""

import math
from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor

from vx.data.images import Images
from vx.data.neighbours import closest

BLOCK = 32  # Few enough that their neighbours stay in the processor's cache.


def find_copies(queries: Images, bank: Images) -> list[tuple[int, int]]:
    """Positions (in `queries`, in `bank`) of the same picture. Strict enough to drop images on its word."""
    pairs = []
    for query, match, identical in _close(
        queries, bank, lambda pixels: pixels - 128, tolerance=0.08, margin=4
    ):
        # Thumbnails can't tell fine textures or small marks apart.
        first, second = queries.read("clean", [query]).float(), bank.read("clean", [match]).float()
        allowed = 0 if identical else 0.3 * first.std((1, 2)).mean()
        if _root_mean_square((first - second).flatten()) <= allowed:
            pairs.append((query, match))
    return pairs


def pictures_of(images: Images) -> list[int]:
    """For each image, the first position that has its picture: the same file, or a copy."""
    first: dict[str, int] = {}
    same_file = [(first.setdefault(key, row), row) for row, key in enumerate(images.keys)]
    groups = join(len(images), same_file + find_copies(images, images))
    originals = {row: group[0] for group in groups for row in group}
    return [originals[row] for row in range(len(images))]


def join(count: int, pairs: Iterable[tuple[int, int]]) -> list[list[int]]:
    """The sorted groups that pairs make of the numbers below `count`."""
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(range(count))
    for first, second in pairs:
        groups.merge(first, second)
    return [sorted(group) for group in groups.subsets()]


def find_lookalikes(images: Images) -> list[tuple[int, int]]:
    """Copies, and also ones that were brightened or slightly trimmed. For a person to look over."""

    def standardise(pixels: Tensor) -> Tensor:
        return (pixels - pixels.mean(1, keepdim=True)) / pixels.std(1, keepdim=True).clamp_min(1)

    alike = [(a, b) for a, b, identical in _close(images, images, standardise, 0.35, 2.5) if not identical]
    return sorted(
        {(min(pair), max(pair)) for pair in alike + find_copies(images, images) if pair[0] != pair[1]}
    )


def _close(
    queries: Images, bank: Images, prepare: Callable[[Tensor], Tensor], tolerance: float, margin: float
) -> Iterator[tuple[int, int, bool]]:
    """Pairs of different files whose thumbnails are near (False), or equal without standing out (True).

    `tolerance` is a share of the contrast. `margin` is how many times farther other pictures must be.
    """
    if not len(queries) or not len(bank):
        return
    neighbours = min(48, max(12, len(bank) // 20))  # More look-alikes than this are a kind, not copies.
    known = _thumbnails(bank, prepare)
    sought = known if queries is bank else _thumbnails(queries, prepare)
    matches = closest(sought, known, neighbours)
    for rows in torch.arange(len(queries)).split(BLOCK):
        block, found = sought[rows], matches[rows]
        distance = _root_mean_square(known[found].sub_(block[:, None]))
        contrast = block.view(len(rows), -1, 3).var(1).mean(1, keepdim=True).sqrt()
        near = (distance < tolerance * contrast) & (distance * margin < distance[:, -1:])
        for row, column in (near | (distance == 0)).nonzero().tolist():
            query, match = int(rows[row]), int(found[row, column])
            if queries.keys[query] != bank.keys[match]:
                yield query, match, not near[row, column]


def _thumbnails(images: Images, prepare: Callable[[Tensor], Tensor]) -> Tensor:
    rows = images.read("thumbnail").flatten(1).float()
    for block in rows.split(BLOCK):
        block.copy_(prepare(block))
    return rows


def _root_mean_square(values: Tensor) -> Tensor:
    lengths: Tensor = values.norm(dim=-1)
    return lengths / math.sqrt(values.shape[-1])
