"""Approximate neighbours from faiss. It runs in a worker: on macOS, its OpenMP clashes with torch's."""

import numpy as np
from numpy.typing import NDArray

CELL = 128  # Rows in a cell, on average.

Rows = NDArray[np.float32]


def search_cells(queries: Rows, bank: Rows, k: int, probes: int) -> tuple[Rows, NDArray[np.int64]]:
    """Scores and positions [Q, k], best first. A position is -1 where the cells held fewer than k rows."""
    import faiss

    width, metric = bank.shape[1], faiss.METRIC_INNER_PRODUCT
    centres = faiss.IndexFlat(width, metric)
    index = faiss.IndexIVFFlat(centres, width, max(1, len(bank) // CELL), metric)
    index.cp.max_points_per_centroid, index.nprobe = 40, probes
    index.train(bank)
    index.add(bank)
    scores, found = np.empty((len(queries), k), np.float32), np.empty((len(queries), k), np.int64)
    # Queries of one cell go together, so that the rows they read stay in the processor's cache.
    by_cell = centres.assign(queries, 1)[:, 0].argsort()
    for rows in np.array_split(by_cell, 1 + len(queries) // 4096):
        scores[rows], found[rows] = index.search(queries[rows], k)
    return scores, found
