import math

import pytest
import torch
from torch import nn

from vx_plugins.optimizers.muon import Muon, orthogonalise


@pytest.mark.parametrize("shape", [(6, 20), (20, 6)])
def test_orthogonalising_keeps_the_singular_vectors_and_levels_the_values(shape):
    for seed in range(10):
        matrix = torch.randn(shape, generator=torch.Generator().manual_seed(seed)) * 10.0 ** (seed - 5)
        left, _, right = torch.linalg.svd(matrix, full_matrices=False)
        levelled = left.T @ orthogonalise(matrix) @ right.T
        torch.testing.assert_close(levelled, levelled.diag().diag(), atol=1e-3, rtol=0)
        assert 0.6 < levelled.diag().min() <= levelled.diag().max() < 1.25


def test_matrices_follow_the_formula_and_the_rest_follow_adamw():
    torch.manual_seed(0)
    layer = nn.Conv2d(3, 5, 3).to(memory_format=torch.channels_last)
    weight, bias, momentum = layer.weight.detach().clone(), nn.Parameter(layer.bias.detach().clone()), 0
    muon = Muon(
        [{"params": layer.parameters(), "orthogonal": True}], 0.1, weight_decay=0.5, dtype=torch.float32
    )
    adamw = torch.optim.AdamW([bias], 0.1, weight_decay=0.5)
    for _ in range(3):
        gradient, bias.grad = torch.randn_like(weight), torch.randn(5)
        layer.weight.grad, layer.bias.grad = gradient.clone(), bias.grad.clone()
        muon.step()
        adamw.step()
        momentum = 0.9 * momentum + gradient
        step = orthogonalise((gradient + 0.9 * momentum).reshape(5, 27)).reshape(weight.shape)
        weight = weight - 0.1 * (0.5 * weight + 0.2 * math.sqrt(27) * step)
        muon.load_state_dict(muon.state_dict())
    torch.testing.assert_close([layer.weight, layer.bias], [weight, bias], atol=1e-4, rtol=0)
