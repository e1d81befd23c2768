"""Finding copies of a picture, also ones that were resized or saved again."""

import torch
from torch import Tensor

from vx.data.images import Images
from vx.data.neighbours import nearest

NEIGHBOURS = 6
TOLERANCE = 0.08  # How far a copy's thumbnail may differ, as a share of the picture's contrast.
MARGIN = 4  # How many times closer than other pictures a copy is.


def find_copies(queries: Images, bank: Images) -> list[tuple[int, int]]:
    """Pairs of positions (in `queries`, in `bank`) that show the same picture.

    A near copy must also stand out from the other neighbours. In a set where all pictures look alike,
    such as parts on a production line, only identical pixels count.
    """
    if not len(queries) or not len(bank):
        return []
    wanted, known = queries.read("thumbnail").flatten(1), bank.read("thumbnail").flatten(1)
    # With these extra columns, the largest dot product is the smallest distance.
    centred = torch.empty(len(known), known.shape[1] + 1)
    centred[:, :-1].copy_(known).sub_(128)
    centred[:, -1] = -centred[:, :-1].norm(dim=1).square() / 2
    pairs = []
    for rows in torch.arange(len(wanted)).split(2048):
        pixels = wanted[rows].float()
        _, found = nearest(torch.cat([pixels - 128, torch.ones(len(rows), 1)], 1), centred, NEIGHBOURS)
        distance = _root_mean_square(known[found].float() - pixels[:, None])
        colours = pixels.view(len(rows), -1, 3)
        contrast = _root_mean_square((colours - colours.mean(1, keepdim=True)).flatten(1))
        near = (distance < TOLERANCE * contrast[:, None]) & (distance * MARGIN < distance[:, -1:])
        for row, column in (near | (distance == 0)).nonzero().tolist():
            query, match = int(rows[row]), int(found[row, column])
            if _same_in_detail(
                queries.read("clean", [query]), bank.read("clean", [match]), bool(near[row, column])
            ):
                pairs.append((query, match))
    return pairs


def _same_in_detail(first: Tensor, second: Tensor, near: bool) -> bool:
    """Thumbnails can't tell fine textures or small marks apart."""
    if not near:
        return torch.equal(first, second)
    difference = (first.float() - second.float()).flatten()
    return bool(_root_mean_square(difference) < 4 * TOLERANCE * first.float().std((1, 2)).mean())


def _root_mean_square(values: Tensor) -> Tensor:
    return values.square().mean(-1).sqrt()
