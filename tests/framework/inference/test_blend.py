import numpy as np
import pytest
import torch
from torch.nn import functional as F

import vx
from vx.inference import blend, pooling
from vx.inference.scenes import attach, find_scenes
from vx.inference.spaces import DEFECTS, LAST, Spaces, columns_of

PARTS = dict.fromkeys([LAST, *pooling.PARTS], 12)


def features_of(labels, part, strength=2.5):
    """Noise, but for the classes in one part."""
    features = torch.randn(len(labels), sum(PARTS.values()))
    features[:, columns_of(PARTS)[part]] += strength * torch.eye(12)[labels]
    return features


def fit(features, labels, groups=None):
    names = groups or [str(row) for row in range(len(labels))]
    return vx.fit_blend(features, PARTS, F.one_hot(labels).bool(), names)


def accuracy(head, features, labels):
    return (F.linear(features, head.weight, head.bias).argmax(1) == labels).float().mean()


@pytest.mark.parametrize("seed", range(4))
def test_held_out_answers_are_those_of_fits_without_the_group(seed):
    torch.manual_seed(seed)
    points, targets, groups = torch.randn(25, 6), torch.randn(25, 3), torch.randint(9, (25,))
    _, found = blend.ridge((points @ points.T).numpy(), targets.numpy(), 0.3, blend._blocks(groups.tolist()))
    padded = F.pad(points, (0, 1), value=blend.INTERCEPT**0.5)
    for group in groups.unique():
        rest = padded[groups != group]
        weights = (rest.T @ rest + 0.3 * torch.eye(7)).inverse() @ rest.T @ targets[groups != group]
        torch.testing.assert_close(
            torch.from_numpy(found)[groups == group], padded[groups == group] @ weights, atol=1e-3, rtol=0
        )


@pytest.mark.parametrize(("part", "space"), [("deep odd", DEFECTS), ("early mean", "early layers")])
def test_it_finds_the_part_that_tells_the_classes_apart(part, space):
    torch.manual_seed(0)
    labels = torch.arange(300) % 3
    head = fit(features_of(labels[:90], part), labels[:90])
    assert next(iter(head.by_space)) == space and sum(head.shares.values()) == pytest.approx(1)
    assert accuracy(head, features_of(labels, part), labels) > 0.83


def test_a_part_that_only_knows_the_groups_isnt_trusted():
    torch.manual_seed(0)
    labels, groups = (torch.arange(200) // 5) % 2, torch.arange(200) // 5
    features = features_of(labels, LAST, 1.5)
    features[:, columns_of(PARTS)["deep odd"]] = torch.randn(40, 12)[groups]
    head = fit(features, labels, list(map(str, groups.tolist())))
    assert head.by_space.get(DEFECTS, 0) < 0.2


def test_unlabelled_images_help_also_with_rare_classes_and_strangers_among_them():
    def everywhere(labels):
        return torch.randn(len(labels), 84) + 1.5 * torch.eye(12)[labels].repeat(1, 7)

    plain, pooled, crowded = [], [], []
    for seed in range(5):
        torch.manual_seed(seed)
        labels = torch.cat(
            [torch.tensor([0, 0, 0, 0, 1, 1, 2, 2]), torch.tensor([0] * 8 + [1, 2]).repeat(30)]
        )
        features, tests = (everywhere(labels) for _ in range(2))
        strangers = everywhere(torch.randint(3, 12, (150,)))
        plain.append(accuracy(fit(features[:8], labels[:8]), tests, labels))
        pooled.append(accuracy(fit(features, labels[:8]), tests, labels))
        crowded.append(accuracy(fit(torch.cat([features, strangers]), labels[:8]), tests, labels))
    plain, pooled, crowded = (sum(each) / 5 for each in (plain, pooled, crowded))
    assert pooled > plain + 0.01 and crowded > pooled - 0.02


def test_many_labels_give_the_same_head_in_the_primal_form(monkeypatch):
    torch.manual_seed(0)
    labels = torch.tensor([0] * 80 + [1] * 37 + [2] * 3)
    features = features_of(labels, "middle centre")
    dual = fit(features, labels)
    monkeypatch.setattr(blend, "MAX_GRAPH", 100)
    primal = blend.Blend(features.numpy(), PARTS).fit(
        np.arange(120), F.one_hot(labels).bool().numpy(), list(map(str, range(120)))
    )
    torch.testing.assert_close(
        (primal.weight, primal.bias), (dual.weight.numpy(), dual.bias.numpy()), atol=1e-3, rtol=0
    )
    monkeypatch.setattr(blend, "MAX_JUDGED", 60)
    assert accuracy(fit(features, labels), features, labels) > accuracy(dual, features, labels) - 0.05


@pytest.mark.parametrize("count", [2, 3, 40])
def test_identical_images_and_a_class_without_labels_give_a_finite_head(count):
    indicators = torch.eye(3, dtype=torch.bool)[:2]
    head = vx.fit_blend(torch.ones(count, 84), PARTS, indicators, ["a", "b"])
    logits = F.linear(torch.ones(1, 84), head.weight, head.bias)
    assert logits.isfinite().all() and logits.argmax() != 2


def test_scenes_join_look_alikes_but_never_a_whole_class():
    torch.manual_seed(0)
    scene = torch.tensor([0] * 5 + [1] * 5 + [2] * 10 + list(range(3, 13)))
    labels, centres = torch.tensor([0] * 10 + [1] * 10 + [2] * 10), torch.randn(14, 84)
    features = (centres[scene] + 0.2 * torch.randn(30, 84)).numpy()
    spaces = Spaces.of(features, PARTS)
    names = find_scenes(spaces, features, F.one_hot(labels).bool().numpy(), list(map(str, range(30))))
    assert names == ["0"] * 5 + ["5"] * 5 + list(map(str, range(10, 30)))
    patients = ["both" if row in (0, 5) else str(row) for row in range(30)]
    assert find_scenes(spaces, features, F.one_hot(labels).bool().numpy(), patients) == patients
    assert attach(spaces, features, names, centres[[1, 13]].numpy()) == ["5", None]


def test_the_odd_pool_finds_a_small_defect_that_the_mean_drowns():
    torch.manual_seed(0)
    patches, defect = torch.randn(16) + 0.2 * torch.randn(1, 20, 20, 16), torch.randn(16)
    patches[0, 2, 3:6] = defect
    found = dict(zip(pooling.PARTS, pooling.pool([patches] * len(pooling.PARTS)), strict=True))
    standard = F.layer_norm(patches, (16,))[0].flatten(0, 1)
    assert torch.cosine_similarity(found["deep odd"], defect - defect.mean()) > 0.99
    torch.testing.assert_close(found["early mean"][0], standard.mean(0), atol=1e-4, rtol=0)
    torch.testing.assert_close(found["middle spread"][0], standard.std(0, correction=0), atol=1e-4, rtol=0)
