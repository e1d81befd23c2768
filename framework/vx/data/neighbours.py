"""Nearest neighbours, in time and memory that grow linearly with the images."""

import torch
from torch import Tensor

from vx.data.index import search_cells
from vx.data.workers import worker_processes

BLOCK_VALUES = 4_000_000
INDEX_FROM = 12_000  # Queries times rows, over their sum. Below this, building an index doesn't pay.
PROBES = 16


def nearest(queries: Tensor, bank: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The dot products and positions [Q, k] of each query's best rows in the bank. k is clamped.

    On a CPU, a search as large as 24,000 by 24,000 is approximate.
    """
    return search(queries, bank, k, PROBES)


def search(queries: Tensor, bank: Tensor, k: int, probes: int) -> tuple[Tensor, Tensor]:
    """In an index, a query looks in `probes` cells, so its cost doesn't grow with the bank."""
    k = min(k, len(bank))
    pays = len(queries) * len(bank) > INDEX_FROM * (len(queries) + len(bank))
    if not pays or not bank.is_cpu or bank.requires_grad or queries.requires_grad:
        return _compare_all(queries, bank, k)
    queries, bank = queries.float(), bank.float()
    searching = worker_processes().submit(search_cells, queries.numpy(), bank.numpy(), k, probes)
    scores, found = map(torch.from_numpy, searching.result())
    short = found[:, -1] < 0
    scores[short], found[short] = _compare_all(queries[short], bank, k)
    return scores, found


def _compare_all(queries: Tensor, bank: Tensor, k: int) -> tuple[Tensor, Tensor]:
    blocks = queries.split(max(64, BLOCK_VALUES // max(1, len(bank))))
    found = [(block @ bank.T).topk(k) for block in blocks]
    return torch.cat([top.values for top in found]), torch.cat([top.indices for top in found])
