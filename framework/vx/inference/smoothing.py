"""Averaging each image with its neighbours, and theirs in turn, so that a cluster acts as one."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

NEIGHBOURS = 7
SOFTNESS = 0.1  # An edge fades by a factor of e for each such drop in cosine.
REACH, HOPS = 0.7, 12  # The share that goes on at each edge, and the edges after which little is left.
WIDTH = 192  # Smoothing leaves little outside this many leading components.


def smooth(gram: Tensor) -> Tensor:
    """Dot products [N, N] -> unit vectors [N, at most WIDTH], diffused over the graph of neighbours."""
    start = points = _coordinates(gram).numpy()
    walk = _transitions(gram)
    for _ in range(HOPS):
        points = REACH * (walk @ points) + start
    return F.normalize(torch.from_numpy(points).float())


def _coordinates(gram: Tensor) -> Tensor:
    """Points with nearly these dot products, by a randomised Nyström approximation."""
    basis = torch.randn(len(gram), min(WIDTH, len(gram)), generator=torch.Generator().manual_seed(0))
    basis = torch.linalg.qr(gram @ basis).Q
    image = gram @ basis
    values, vectors = torch.linalg.eigh((basis.T @ image).double())
    kept = values > 1e-5 * values[-1].clamp_min(1e-12)
    points: Tensor = image @ (vectors[:, kept] * values[kept].rsqrt()).float()
    return points


def _transitions(gram: Tensor) -> sparse.csr_array:
    """Each row's chances of a step to its neighbours, or to those that have it as one."""
    scale = gram.diag().clamp_min(1e-12).rsqrt()
    cosines, found = (gram * scale).mul_(scale[:, None]).fill_diagonal_(-2).topk(min(NEIGHBOURS, len(gram)))
    weights = ((cosines - cosines[:, :1]) / SOFTNESS).exp().flatten().numpy()
    own = np.repeat(np.arange(len(gram)), found.shape[1])
    edges = sparse.csr_array((weights, (own, found.flatten().numpy())), (len(gram),) * 2)
    edges += edges.T
    return sparse.csr_array(sparse.diags_array(1 / edges.sum(1)) @ edges)
