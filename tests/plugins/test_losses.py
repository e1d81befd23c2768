import math

import pytest
import torch

from vx_plugins.losses.cross_entropy import CrossEntropy
from vx_plugins.losses.focal import Focal
from vx_plugins.losses.nt_xent import NTXent


def cases(seed):
    torch.manual_seed(seed)
    count, classes = seed + 2, seed % 4 + 2
    logits, labels = 3 * torch.randn(count, classes), torch.randint(classes, (count,))
    return logits, labels, [[math.exp(x) / sum(map(math.exp, row)) for x in row] for row in logits.tolist()]


@pytest.mark.parametrize("seed", range(10))
def test_cross_entropy_and_focal_match_their_formulas(seed):
    logits, labels, chances = cases(seed)
    counts, rows = torch.randint(1, 50, logits.shape[1:]), list(zip(chances, labels.tolist(), strict=True))
    smoothed = [-0.8 * math.log(p[y]) - 0.2 * sum(map(math.log, p)) / len(p) for p, y in rows]
    assert CrossEntropy(counts, smoothing=0.2)(logits, labels) == pytest.approx(
        sum(smoothed) / len(rows), rel=1e-4
    )
    balanced = sum(-math.log(p[y]) / counts[y] for p, y in rows) / sum(1 / counts[y] for _, y in rows)
    assert CrossEntropy(counts, class_weights="balanced")(logits, labels) == pytest.approx(
        float(balanced), rel=1e-4
    )
    focal = [-((1 - p[y]) ** (seed / 3)) * math.log(p[y]) for p, y in rows]
    assert Focal(gamma=seed / 3)(logits, labels) == pytest.approx(sum(focal) / len(rows), rel=1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_nt_xent_matches_its_formula(seed):
    torch.manual_seed(seed)
    count, temperature = seed + 2, 0.1 * (seed + 1)
    views = torch.randn(2 * count, 6)

    def affinity(i, j):
        return math.exp(torch.cosine_similarity(views[i], views[j], 0) / temperature)

    everyone = range(2 * count)
    each = [
        -math.log(affinity(i, (i + count) % len(views)) / sum(affinity(i, j) for j in everyone if j != i))
        for i in everyone
    ]
    assert NTXent(temperature=temperature)(*views.chunk(2)) == pytest.approx(sum(each) / len(each), rel=1e-4)


def test_nt_xent_is_exact_under_autocast():
    same = torch.full((4, 9), 1 / 3)
    with torch.autocast("cpu", torch.bfloat16):
        assert NTXent(temperature=0.01)(same, same) == pytest.approx(math.log(7), abs=1e-4)


def test_focal_has_a_gradient_when_certain():
    logits = torch.tensor([[99.0, 0.0]], requires_grad=True)
    Focal(gamma=0.5)(logits, torch.tensor([0])).backward()
    assert logits.grad.isfinite().all()
