"""vx's losses beside lightly's on the same inputs: python benchmarks/lightly_losses.py"""

import torch
from lightly import loss as theirs
from torch.nn import functional as F

from measuring import print_row
from vx_plugins.losses.nt_xent import NTXent
from vx_plugins.strategies import barlow_twins, byol, dino, moco, vicreg


def pairs(first, second):
    yield "simclr", NTXent(temperature=0.5)(first, second), theirs.NTXentLoss(0.5)(first, second)
    yield "byol", byol.byol_loss(first, second), 2 + 2 * theirs.NegativeCosineSimilarity()(first, second)
    yield "vicreg", vicreg.vicreg_loss(first, second, 25, 25, 1), theirs.VICRegLoss()(first, second)
    yield (
        "barlow_twins",
        barlow_twins.barlow_twins_loss(first, second, 5e-3),
        theirs.BarlowTwinsLoss()(first, second),
    )

    banked = theirs.NTXentLoss(0.2, memory_bank_size=(256, first.shape[1]))
    queue = banked.memory_bank.bank.clone()
    yield "moco", moco.moco_loss(F.normalize(first), F.normalize(second), queue, 0.2), banked(first, second)

    student, teacher = (
        torch.stack([first, second, first.flip(0)]),
        torch.stack([second.flip(1), first.flip(1)]),
    )
    reference = theirs.DINOLoss(first.shape[1], 0.04, 0.04, 0)(list(teacher), list(student))
    yield "dino", dino.dino_loss(student, teacher, 0.1, 0.04), reference


torch.manual_seed(0)
print_row("Loss", "vx", "lightly")
for name, ours, reference in pairs(*0.8 * torch.randn(2, 64, 32)):
    print_row(f"`{name}`", f"{ours:.5f}", f"{reference:.5f}")
