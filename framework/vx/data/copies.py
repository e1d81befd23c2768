"""Finding copies of a picture, and shots of one thing: bursts, video frames, one part under several lights.

Two images are laid over each other, and their fine detail is compared. It must agree far better than it
does with the images' other look-alikes. So X-rays, or parts on a production line, stay apart.
"""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor

from vx.console import progress
from vx.data.alignment import align, blur, detail, fine_mismatch, intricacy, is_mostly_blank, mismatch
from vx.data.candidates import KEPT, Candidates, Sketches
from vx.data.dataset import Pixels
from vx.data.linking import NOISE, Match, join
from vx.data.precision import true_float32

PROMISING = 0.3  # A mismatch.
PLAIN, FAR_PLAIN = 0.6, 0.18  # Times its intricacy, the most that an image is allowed on each ground.
# How many times worse an image must match its nearest look-alikes, or else the set at large.
MARGIN, FAR_MARGIN = 3, 5
SAMPLE = 128  # Images that stand for the set at large.
ROUNDS = (0, 3, 6, 12, 24)  # An image's further candidates are tried only while it keeps finding matches.
COARSE, MEDIUM = 16, 24
BLOCK = 512
FINE, BLEND = 0, 1


def find_matches(thumbnails: Pixels) -> list[Match]:
    """Enough pairs of positions to link all the images of each thing. No two may have the same pixels."""
    with true_float32(), progress("Finding copies", 2) as advance:
        search = _Search(torch.from_numpy(thumbnails))
        advance(1)
        for start, stop in pairwise(ROUNDS):
            search.try_candidates(start, stop)
    return search.matches


class _Search:
    """Mismatches and limits come in two columns: FINE, and a BLEND with coarser detail.

    A pair may pass on either, since the finest detail of a smooth picture is mostly noise.
    """

    def __init__(self, thumbnails: Tensor) -> None:
        self.thumbnails = thumbnails
        small = torch.cat([blur(block.float(), COARSE, 0.4) for block in self.thumbnails.split(BLOCK)])
        self.coarse = torch.cat([detail(block, COARSE, fine=0.55) for block in small.split(BLOCK)])
        sketches = Sketches(small)
        self.near, self.far = sketches.search(), sketches.search(among=SAMPLE)
        self.limits = torch.full((len(thumbnails), 2), torch.nan)
        self.active = torch.ones(len(thumbnails), dtype=torch.bool)
        self.matches: list[Match] = []

    def try_candidates(self, start: int, stop: int) -> None:
        groups = torch.tensor(join(len(self.active), ((match.first, match.second) for match in self.matches)))
        others = self.near.others[:, start:stop]
        is_open = self.active[:, None] & (others >= 0)
        is_joined = is_open & (groups[others] == groups[:, None])
        rows, ranks = (is_open & ~is_joined).nonzero().T
        others, mismatches = others[rows, ranks], self.compare(self.near, rows, ranks + start)
        close = mismatches[:, FINE] < 1 / MARGIN
        rows, others, mismatches = rows[close], others[close], mismatches[close]
        self.measure_limits(torch.cat([rows, others]).unique())
        passed = (mismatches + NOISE < self.limits[rows].minimum(self.limits[others])).any(1)
        found = (column[passed].tolist() for column in (rows, others, mismatches[:, BLEND]))
        self.matches += map(Match, *found, strict=True)
        self.active = is_joined.any(1).index_fill(0, rows[passed], True)

    def measure_limits(self, rows: Tensor) -> None:
        """The largest mismatch that still stands out, for each of these images."""
        rows = rows[self.limits[rows, FINE].isnan()]
        most = max(4, len(self.limits) // 4)  # More look-alikes than this are a kind, not one thing.
        near = min(most, KEPT // 2)
        limits = self.background(self.near, rows, [near, near * 3 // 2, 2 * near]) / MARGIN
        # Plain pictures, such as digits, agree by chance, so they must agree more closely.
        intricate = self.of_each(intricacy, rows)[:, None]
        self.limits[rows] = limits.minimum(PLAIN * intricate + NOISE)
        # A long burst or a video fills the nearest places itself. It stands out from the set as a whole,
        # as parts on a line, which make up much of their set, don't.
        # Any two discs match like that, so a plain shape gets no such credit.
        crowded = (limits[:, FINE] < 1 / FAR_MARGIN) & ~self.of_each(is_mostly_blank, rows)
        far = self.background(self.far, rows[crowded], [max(most, KEPT // 2)]) / FAR_MARGIN
        self.limits[rows[crowded]] = self.limits[rows[crowded]].maximum(
            far.minimum(FAR_PLAIN * intricate[crowded])
        )

    def of_each(self, measure: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        return torch.cat([measure(self.thumbnails[block].float()) for block in rows.split(BLOCK)])

    def background(self, candidates: Candidates, rows: Tensor, ranks: list[int]) -> Tensor:
        """The best mismatch with the candidates at these ranks, or with the last ones of a shorter list."""
        last = (candidates.others[rows] >= 0).sum(1, keepdim=True) - 1
        chosen = last.clamp_min(0).minimum(torch.tensor(ranks))
        mismatches = self.compare(candidates, rows.repeat_interleave(len(ranks)), chosen.flatten())
        return mismatches.view(-1, len(ranks), 2).amin(1).where(last > 1, 1).clamp_max(1)

    def compare(self, candidates: Candidates, rows: Tensor, ranks: Tensor) -> Tensor:
        """Each image's mismatch with one of its candidates. Most are dismissed on coarse detail alone."""
        others, poses = candidates.others[rows, ranks], candidates.poses(rows, ranks)
        coarse, mismatches = torch.ones(len(rows)), torch.ones(len(rows), 2)
        for block in torch.arange(len(rows)).split(2 * BLOCK):
            fixed, moving = self.coarse[others[block]], self.coarse[rows[block]]
            poses[block] = align(fixed, moving, poses[block], steps=3)
            coarse[block] = mismatch(fixed, moving, poses[block])
        for block in (coarse < PROMISING).nonzero()[:, 0].split(BLOCK // 2):
            fixed, moving = self.thumbnails[others[block]].float(), self.thumbnails[rows[block]].float()
            medium = detail(fixed, MEDIUM), detail(moving, MEDIUM)
            better = align(*medium, poses[block], steps=3)
            fine = fine_mismatch(fixed, moving, better)
            rough = mismatch(*medium, better).minimum(coarse[block])
            mismatches[block] = torch.stack([fine, (fine * rough).clamp_min(0).sqrt()], 1)
        return mismatches
