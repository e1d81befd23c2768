import torch
from torch.nn import functional as F

import vx
from vx.data import neighbours


def clustered(count, seed):
    random = torch.Generator().manual_seed(seed)
    centres = torch.randn(40, 16, generator=torch.Generator().manual_seed(0))
    return centres[torch.randint(40, (count,), generator=random)] + 0.5 * torch.randn(
        count, 16, generator=random
    )


def test_small_searches_are_exact(monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK_VALUES", 1)
    queries, bank = clustered(200, 1), clustered(300, 2)
    torch.testing.assert_close(vx.nearest(queries, bank, 5), tuple((queries @ bank.T).topk(5)))
    assert vx.nearest(queries, bank[:2], 5)[1].shape == (200, 2)


def search(*given):
    return vx.nearest(*given)[1]


def test_the_index_finds_nearly_all_neighbours_and_repeats_itself(monkeypatch):
    queries, bank = F.normalize(clustered(300, 1)), F.normalize(clustered(8000, 2))
    exact = search(queries, bank, 10)
    monkeypatch.setattr(neighbours, "INDEX_FROM", 1)
    found = search(queries, bank, 10)
    assert (found == exact).float().mean() > 0.98 and torch.equal(found, search(queries, bank, 10))
    assert search(queries[:3], bank, 7000).min() >= 0  # More than the probed cells hold.
