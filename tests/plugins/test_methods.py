"""Each method's loss against its paper's formula, written out with loops."""

import math
from statistics import fmean, mean, pstdev, variance
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import vx
from helpers import tiny_recipe
from vx.targets.one_class import OneClass
from vx_plugins.strategies import barlow_twins, byol, dino, fixmatch, mae, moco, supcon, vicreg

VIT = {"name": "timm", "architecture": "test_vit", "pretrained": False}


@pytest.fixture(params=range(2))
def views(request):
    torch.manual_seed(request.param)
    return torch.randn(2, 6, 4).double().unbind()


def cosine(a, b):
    return (a @ b / a.norm() / b.norm()).item()


def covariance(a, b):
    return sum((x - mean(a)) * (y - mean(b)) for x, y in zip(a, b, strict=True)) / (len(a) - 1)


def test_byol(views):
    expected = fmean((a / a.norm() - b / b.norm()).square().sum().item() for a, b in zip(*views, strict=True))
    assert byol.byol_loss(*views).item() == pytest.approx(expected)


def test_vicreg(views):
    expected = 3 * (views[0] - views[1]).square().mean().item()
    for columns in (view.T.tolist() for view in views):
        expected += 5 * fmean(max(0, 1 - math.sqrt(variance(column) + 1e-4)) for column in columns) / 2
        expected += 7 * sum(covariance(a, b) ** 2 for a in columns for b in columns if a is not b) / 4
    assert vicreg.vicreg_loss(*views, 3, 5, 7).item() == pytest.approx(expected)


def test_barlow_twins(views):
    expected = 0
    for i, a in enumerate(views[0].T.tolist()):
        for j, b in enumerate(views[1].T.tolist()):
            correlation = covariance(a, b) * 5 / 6 / pstdev(a) / pstdev(b)
            expected += (1 - correlation) ** 2 if i == j else 0.3 * correlation**2
    assert barlow_twins.barlow_twins_loss(*views, 0.3).item() == pytest.approx(expected, rel=1e-3)


def test_moco(views):
    queries, keys, queue = (F.normalize(each) for each in (*views, views[1].flip(1)))
    odds = [
        [math.exp(cosine(q, other) / 0.2) for other in (k, *queue)]
        for q, k in zip(queries, keys, strict=True)
    ]
    expected = fmean(-math.log(row[0] / sum(row)) for row in odds)
    assert moco.moco_loss(queries, keys, queue, 0.2).item() == pytest.approx(expected)


def test_dino(views):
    student, teacher = torch.stack([*views, views[0].flip(0)]), torch.stack(views).flip(2)
    pairs = [(t, s) for t in range(2) for s in range(3) if s != t]
    expected = fmean(
        F.cross_entropy(student[s] / 0.5, (teacher[t] / 0.2).softmax(1)).item() for t, s in pairs
    )
    assert dino.dino_loss(student, teacher, 0.5, 0.2).item() == pytest.approx(expected)


def test_dinos_centre_is_sinkhorn_knopp(views):
    shares = (views[0] / 0.5).exp()
    for _ in range(3):
        shares = shares / shares.sum(0)
        shares = shares / shares.sum(1, keepdim=True)
    torch.testing.assert_close(((views[0] - dino.sinkhorn_centre(views[0], 0.5)) / 0.5).softmax(1), shares)


def test_mae(views):
    errors = [
        (guess - (value - mean(patch)) / math.sqrt(variance(patch) + 1e-6)) ** 2
        for guesses, patch in zip(*(view.tolist() for view in views), strict=True)
        for guess, value in zip(guesses, patch, strict=True)
    ]
    assert mae.mae_loss(views[0][None], views[1][None]).item() == pytest.approx(fmean(errors))


def test_supcon(views):
    rows, labels, losses = torch.cat(views), [0, 0, 1, 2, 2, 2] * 2, []
    for i, row in enumerate(rows):
        odds = {j: math.exp(cosine(row, other) / 0.3) for j, other in enumerate(rows) if j != i}
        losses.append(fmean(-math.log(odds[j] / sum(odds.values())) for j in odds if labels[j] == labels[i]))
    assert supcon.supcon_loss(rows, torch.tensor(labels), 0.3).item() == pytest.approx(fmean(losses))


def test_freematchs_fairness(views):
    chances, usual, histogram = views[0].softmax(1), views[1][0].softmax(0), views[1][1].softmax(0)
    sure = chances[:4]
    given = sorted(set(sure.argmax(1).tolist()))
    now = {c: sure[:, c].mean().item() / (sure.argmax(1) == c).float().mean().item() for c in given}
    wanted = usual / histogram / (usual / histogram).sum()
    expected = sum(wanted[c].item() * math.log(now[c] / sum(now.values())) for c in given)
    assert fixmatch.fairness_loss(F.pad(sure, (0, 0, 0, 2)), usual, histogram).item() == pytest.approx(
        expected
    )


def semi_supervised(name, **options):
    """With a batch's weak probabilities and strong logits."""
    torch.manual_seed(0)
    task = SimpleNamespace(
        classes="abc",
        target=OneClass("abc"),
        labeled=[0] * 2,
        unlabeled=[0] * 8,
        augment=vx.Augment(),
        require_unlabeled=list,
    )
    strategy = vx.strategies.load(name)(vx.Model(nn.Flatten(), 12, 3), task, loss=None, decay=0.5, **options)
    strategy.average.updates.fill_(100)
    return strategy, (2 * torch.randn(8, 3)).softmax(1), torch.randn(8, 3)


def weighted_surprise(weights, chances, logits):
    return fmean(
        w * -row.log_softmax(0)[p.argmax()].item() for w, p, row in zip(weights, chances, logits, strict=True)
    )


def test_flexmatch():
    strategy, chances, logits = semi_supervised("flexmatch", threshold=0.9)
    strategy.learnt.copy_(torch.tensor([0, 0, 0, 0, 1, 1, 1, 2, -1, -1]))
    thresholds = [0.9 * effect / (2 - effect) for effect in (1, 3 / 4, 1 / 4)]
    weights = [bool(row.max() > thresholds[row.argmax()]) for row in chances]
    found = strategy.consistency(chances, logits, torch.arange(2, 10)).item()
    assert 0 < sum(weights) < 8 and found == pytest.approx(weighted_surprise(weights, chances, logits))


def test_softmatch():
    strategy, chances, logits = semi_supervised("softmatch")
    confidences = chances.amax(1).tolist()
    centre, spread = (1 / 3 + fmean(confidences)) / 2, (1 + variance(confidences)) / 2
    aligned = [row / (1 / 3 + chances.mean(0)) for row in chances]
    weights = [
        math.exp(-(min(0, (a.max() / a.sum()).item() - centre) ** 2) / (2 * spread / 4)) for a in aligned
    ]
    found = strategy.consistency(chances, logits, torch.arange(8)).item()
    assert min(weights) < 1 and found == pytest.approx(weighted_surprise(weights, chances, logits))


def test_mean_teacher():
    strategy, chances, logits = semi_supervised("mean_teacher", ramp=0.5)
    strategy.before_epoch(vx.Epoch(2, 0.25, None, False))
    expected = math.exp(-5 / 4) * fmean(
        (a.softmax(0) - b).square().sum().item() for a, b in zip(logits, chances, strict=True)
    )
    assert strategy.consistency(chances, logits, torch.arange(8)).item() == pytest.approx(expected)


@pytest.mark.parametrize("name", ["timm", "small_net"])
def test_nothing_of_a_hidden_patch_reaches_the_encoder(name):
    model = vx.models.load(name)(
        3, 48, **({"architecture": "test_vit", "pretrained": False} if name == "timm" else {})
    )
    read, visible = vx.PatchReader(model.eval(), 48, 3), torch.tensor([[4, 0]])
    images, others = torch.rand(2, 1, 3, 48, 48)
    others[..., :16, :16], others[..., 16:32, 16:32] = images[..., :16, :16], images[..., 16:32, 16:32]
    assert read.is_transformer == (name == "timm") and read(images, visible).shape == (1, 2, read.channels)
    assert torch.allclose(read(images, visible), read(others, visible), atol=1e-5)
    assert not torch.allclose(read(images, visible + 1), read(others, visible + 1), atol=1e-5)


def test_a_vit_learns_from_masks_and_from_small_crops(photos):
    stages = (
        {"strategy": name, "image_size": 32, "min_steps": 6, "optimizer": {"lr": 3e-3}}
        for name in ("mae", "dino")
    )
    run = vx.run(
        tiny_recipe(photos, *stages, "linear_probe", model=VIT), {"stage.linear_probe.image_size": 32}
    )
    losses = [line["loss"] for line in run.metrics() if line["stage"] == "mae" and line["epoch"]]
    assert losses[-1] < losses[0] and run.accuracy() > 0.9


@pytest.mark.parametrize("names", [["mixup"], ["cutmix"], ["cutmix", "mixup"]])
def test_labels_are_mixed_as_the_images_are(photos, names):
    """Each image is one flat value, and that value stands in for its loss."""
    images, mixes = torch.arange(4.0).view(4, 1, 1, 1).expand(4, 3, 16, 16), []
    for name in names:
        images, share = vx.augmentations.load(name)(alpha=1, chance=1).mixed(images, torch.full((4, 4), 0.3))
        mixes.append(share)
    batch = vx.Batch([images], torch.arange(4.0), torch.arange(4), tuple(mixes))
    assert min(mixes) > 0.2 and torch.allclose(batch.mixed(lambda part: part.labels), images.mean((1, 2, 3)))
    if len(names) == 2:
        augment = {"train.augment.extra": [{"name": name} for name in names], "train.min_steps": 10}
        assert vx.run(tiny_recipe(photos), augment).accuracy() > 0.9
        with pytest.raises(vx.UserError, match="mixes images"):
            vx.run(tiny_recipe(photos, "simclr"), augment)
