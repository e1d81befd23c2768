"""For each image, the few others that might show the same thing, and how each would have to be laid."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from vx.data.alignment import coordinates, detail, look_through
from vx.data.neighbours import search

SIDE = 8  # Of the sketches that are searched. So coarse, they change little with a small crop or turn.
KEPT = 24
BLOCK = 2048
VIEWS_BY_IMAGES = {3_000: 22, 20_000: 9, math.inf: 2}  # Each view is another search, so large sets get few.
TURNS_KEPT = 3
PROBES = 4  # A copy is very near, so few cells of the index need a look.


def _pose(zoom: float = 1, x: float = 0, y: float = 0, degrees: float = 0) -> Tensor:
    cosine, sine = zoom * math.cos(math.radians(degrees)), zoom * math.sin(math.radians(degrees))
    return torch.tensor([[cosine, -sine, x], [sine, cosine, y], [0, 0, 1]])


MIRROR = torch.tensor([-1.0, 1, 1]).diag()
TURNS = torch.stack(
    [_pose(degrees=90 * n) @ flip for flip in (torch.eye(3), MIRROR) for n in range(4)]
).round()
VIEWS = torch.stack(
    [
        *(_pose(), _pose(0.86), _pose(0.74), _pose(degrees=15), _pose(degrees=-15)),
        *(_pose(0.83, x, y) for x in (-0.13, 0.13) for y in (-0.13, 0.13)),
        *(_pose(0.91, x, y) for x in (-0.07, 0.07) for y in (-0.07, 0.07)),
        *(_pose(0.81, x, y) for x, y in ((0, 0), (0, 0.14), (0, -0.14), (0.14, 0), (-0.14, 0))),
        *(_pose(degrees=degrees) for degrees in (-24, -8, 8, 24)),
    ]
)


@dataclass(frozen=True)
class Candidates:
    """[images, count], the most similar first. `others` is -1 where an image has no more."""

    others: Tensor
    _poses: Tensor  # Positions in views x turns.

    def poses(self, rows: Tensor, ranks: Tensor) -> Tensor:
        """From the other image's coordinates to the image's own."""
        return (VIEWS[:, None] @ TURNS).flatten(0, 1)[self._poses[rows, ranks]]


class Sketches:
    """Unit vectors of several views of each image, and of the whole image in its likeliest turns."""

    def __init__(self, small: Tensor) -> None:
        """`small` are grey images [N, side, side]."""
        views = VIEWS[: next(count for most, count in VIEWS_BY_IMAGES.items() if len(small) <= most)]
        queries, bank = [], []
        for block in small.split(BLOCK):
            sketches = torch.stack([_sketch(block, view) for view in views], 1)
            queries.append(_upright(sketches.flatten(0, 1), 1))
            bank.append(_upright(sketches[:, 0], TURNS_KEPT))
        self.views = len(views)
        self.queries, self.query_turns = (torch.cat(parts) for parts in zip(*queries, strict=True))
        self.bank, self.bank_turns = (torch.cat(parts) for parts in zip(*bank, strict=True))

    def search(self, among: int | None = None) -> Candidates:
        """Each image's candidates among the first `among` images, or among all."""
        bank = self.bank[: among and among * TURNS_KEPT]
        similarity, found = search(self.queries, bank, KEPT + TURNS_KEPT, PROBES)
        width = self.views * found.shape[1]
        order = similarity.view(-1, width).argsort(dim=1, descending=True, stable=True)
        found, views = found.view(-1, width).gather(1, order), order // found.shape[1]
        rows, others = torch.arange(len(found))[:, None], found // TURNS_KEPT
        is_wanted = _is_first(others) & (others != rows)
        kept = (~is_wanted).byte().argsort(dim=1, stable=True)[:, :KEPT]
        found, views = found.gather(1, kept), views.gather(1, kept)
        turns = _RELATIVE[self.query_turns[rows * self.views + views], self.bank_turns[found]]
        others = others.where(is_wanted, -1).gather(1, kept)
        return Candidates(others, views * len(TURNS) + turns)


def _sketch(images: Tensor, view: Tensor) -> Tensor:
    side = images.shape[-1]
    seen, _ = look_through(images, view.expand(len(images), 3, 3), side, margin=0)
    # Corners count little, since turning an image cuts them off or fills them in.
    window = (1.25 - coordinates(SIDE)[:2].square().sum(0)).clamp_min(0).sqrt()
    sketch = detail(seen.view(-1, side, side), SIDE, fine=0.45, coarse=2).flatten(1) * window
    return F.normalize(sketch - sketch.mean(1, keepdim=True))


def _upright(sketches: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each sketch in the `count` turns that best fit one fixed pattern, and those turns.

    A mirrored or turned copy comes out the same way up, so one search covers all eight turns.
    """
    turned = sketches[:, _TURNED_PIXELS]
    turns = (turned @ _PATTERN).topk(count).indices
    return turned[torch.arange(len(turned))[:, None], turns].flatten(0, 1), turns.flatten()


def _is_first(values: Tensor) -> Tensor:
    """Whether each value is the first of its kind in its row."""
    ordered, order = values.sort(dim=1, stable=True)
    is_new = F.pad(ordered.diff() != 0, (1, 0), value=True)
    return torch.empty_like(is_new).scatter_(1, order, is_new)


_cells = ((TURNS @ coordinates(SIDE) + 1) * SIDE / 2).long()
_TURNED_PIXELS = _cells[:, 1] * SIDE + _cells[:, 0]
# Any smooth pattern serves, so long as each of its eight turns is unlike the others.
_x, _y, _ = coordinates(SIDE)
_PATTERN = (
    (2.5 * _x).sin()
    + 0.5 * (2.5 * _y).sin()
    + 0.7 * (2.5 * _x).sin() * (2.5 * _y).sin()
    + 0.7 * (_x * _x - _y * _y)
)
# The turn that is one turn after undoing another.
_RELATIVE = torch.cdist((TURNS[:, None] @ TURNS.mT).flatten(2), TURNS.flatten(1)[None]).argmin(2)
