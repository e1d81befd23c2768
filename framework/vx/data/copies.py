"""Finding copies of a picture, also ones that were resized or saved again.

A copy must be close to its original, and also stand out from the picture's other neighbours. So in a set
where all pictures look alike, such as parts on a production line, only identical pixels count.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from vx.data.images import Images
from vx.data.neighbours import nearest

BLOCK = 512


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
    # With an extra column, the largest dot product is the smallest distance.
    known = torch.empty(len(bank), bank.read("thumbnail", [0]).numel() + 1)
    for rows in torch.arange(len(bank)).split(BLOCK):
        block = prepare(bank.read("thumbnail", rows.tolist()).flatten(1).float())
        known[rows] = torch.cat([block, -block.square().sum(1, keepdim=True) / 2], 1)
    for rows in torch.arange(len(queries)).split(BLOCK):
        block = prepare(queries.read("thumbnail", rows.tolist()).flatten(1).float())
        _, found = nearest(torch.cat([block, torch.ones(len(rows), 1)], 1), known, neighbours)
        distance = _root_mean_square(known[found][..., :-1].sub_(block[:, None]))
        contrast = block.view(len(rows), -1, 3).var(1).mean(1, keepdim=True).sqrt()
        near = (distance < tolerance * contrast) & (distance * margin < distance[:, -1:])
        for row, column in (near | (distance == 0)).nonzero().tolist():
            query, match = int(rows[row]), int(found[row, column])
            if queries.keys[query] != bank.keys[match]:
                yield query, match, not near[row, column]


def _root_mean_square(values: Tensor) -> Tensor:
    return values.square().mean(-1).sqrt()
