"""Averaging each image with its neighbours, and theirs in turn, so that a cluster acts as one."""

import numpy as np
from scipy import sparse

from vx.arrays import Floats, unit_rows

NEIGHBOURS = 7
SOFTNESS = 0.1  # An edge fades by a factor of e for each such drop in cosine.
REACH, HOPS = 0.7, 12  # The share that goes on at each edge, and the edges after which little is left.
WIDTH = 192  # Smoothing leaves little outside this many leading components.


def smooth(gram: Floats) -> Floats:
    """Dot products [N, N] -> unit vectors [N, at most WIDTH], diffused over the graph of neighbours."""
    start = points = _coordinates(gram)
    walk = REACH * _transitions(gram)
    for _ in range(HOPS):
        points = walk @ points + start
    return unit_rows(points)


def _coordinates(gram: Floats) -> Floats:
    """Points with nearly these dot products, by a randomised Nyström approximation."""
    basis = gram @ np.random.default_rng(0).standard_normal((len(gram), min(WIDTH, len(gram))), np.float32)
    basis = _whitened(basis, basis.T.astype(np.float64) @ basis, 1e-10)  # Orthonormal, and quicker than QR.
    image = gram @ basis
    return _whitened(image, basis.T @ image, 1e-5)


def _whitened(rows: Floats, products: Floats, cutoff: float) -> Floats:
    """The rows times the inverse root of `products`, without directions below a share of the largest."""
    values, vectors = np.linalg.eigh(products.astype(np.float64))
    kept = values > cutoff * values.max(initial=1e-12)
    inverse_root: Floats = (vectors[:, kept] * values[kept] ** -0.5).astype(np.float32)
    return rows @ inverse_root


def _transitions(gram: Floats) -> sparse.csr_array:
    """Each row's chances of a step to its neighbours, or to those that have it as one."""
    scale, count = gram.diagonal().clip(1e-12) ** -0.5, min(NEIGHBOURS, len(gram))
    cosines = gram * scale
    cosines *= scale[:, None]
    np.fill_diagonal(cosines, -2)
    found = cosines.argpartition(-count)[:, -count:]
    cosines = np.take_along_axis(cosines, found, 1)
    weights = np.exp((cosines - cosines.max(1, keepdims=True)) / SOFTNESS)
    own = np.repeat(np.arange(len(gram)), count)
    edges = sparse.csr_array((weights.ravel(), (own, found.ravel())), (len(gram),) * 2)
    edges += edges.T
    return sparse.csr_array(sparse.diags_array(1 / edges.sum(1)) @ edges)
