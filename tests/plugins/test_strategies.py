import math
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import vx
from helpers import same_weights, tiny_recipe, write_photos
from vx.inference.weights import copy_weights
from vx.targets.one_class import OneClass
from vx_plugins.models.food11_cnn import food11_cnn


def rounds(run):
    return {line["epoch"]: line["pseudo_labels"] for line in run.metrics() if "pseudo_labels" in line}


def self_train(photos, init, batch_size=8, name="self_training", **options):
    stage = {
        "strategy": {"name": name, **options},
        "init": str(init.folder),
        "epochs": 4,
        "batch_size": batch_size,
    }
    return vx.run(tiny_recipe(photos, stage), {"split.labels_per_class": 4})


def test_half_of_the_quick_start_is_accurate():
    run = vx.run("quickstart", {"stage.pretrain.epochs": 20, "stage.self_train.epochs": 6})
    assert run.result["images"]["train"] == 50 and run.accuracy() >= 0.87
    assert run.result["stages"][0]["best"] > run.result["stages"][0]["before"] + 0.05


def test_the_cnn_is_the_tutorials_network():
    with torch.device("meta"):
        model = food11_cnn(11, 224)
    convolutions = sum(9 * a * b + 3 * b for a, b in ((3, 64), (64, 128), (128, 256), (256, 512)))
    assert sum(p.numel() for p in model.parameters()) == convolutions + 25089 * 1000 + 1001 * 11
    assert food11_cnn(3, 70)(torch.rand(2, 3, 70, 70)).shape == (2, 3)


def test_rounds_keep_their_interval_are_measured_and_logged_apart(photos, trained):
    run = self_train(photos, trained, every=3, threshold=0.4, neighbours=3)
    assert list(rounds(run)) == [1, 4]
    assert rounds(run)[1]["precision"] > 0.9 and rounds(run)[1]["count"] == sum(
        rounds(run)[1]["by_class"].values()
    )
    assert {"pseudo_loss", "pseudo_accuracy", "train_loss", "train_accuracy"} <= run.metrics()[-1].keys()


def test_pseudo_labelling_ignores_the_batch_size_and_changes_nothing(photos, trained):
    guesses = []

    @vx.strategies.register("watched")
    class Watched(vx.strategies.load("self_training")):
        def guess(self):
            before = copy_weights(self.model)
            guesses.append(super().guess())
            assert same_weights(before, copy_weights(self.model))
            assert all(module.training for module in self.model.modules())
            return guesses[-1]

    for batch_size in (1, 8):
        self_train(photos, trained, batch_size, "watched", every=9)
    assert torch.equal(*guesses)


def test_an_empty_round_and_a_closed_gate_are_said_plainly(photos, trained, capsys):
    assert rounds(self_train(photos, trained, threshold=1))[1]["count"] == 0
    assert f"none of {trained.result['images']['unlabeled']} images passed" in capsys.readouterr().err
    stage = {
        "strategy": {"name": "self_training", "gate": 1},
        "optimizer": {"lr": 1e-9},
        "epochs": 6,
        "validate_every": 5,
    }
    run = vx.run(tiny_recipe(photos, stage), {"split.labels_per_class": 4})
    assert not rounds(run) and "reaches the gate" in run.result["stages"][0]["notes"][0]


def test_one_class_cant_take_all(photos, trained, capsys):
    @vx.strategies.register("biased")
    class Biased(vx.strategies.load("self_training")):
        def guess(self):
            return torch.eye(3)[torch.zeros(len(self.task.unlabeled), dtype=torch.long)]

    assert rounds(self_train(photos, trained, name="biased", share=[1, 1]))[1]["by_class"] == {
        "blue": math.ceil(1.25 * trained.result["images"]["unlabeled"] / 3),
        "green": 0,
        "red": 0,
    }
    assert "One class, blue, takes nearly all" in capsys.readouterr().err


def test_simclr_shows_the_untrained_score_and_calls_out_a_collapse(photos, encoder):
    assert encoder.metrics()[0]["epoch"] == 0 and "knn_accuracy" in encoder.metrics()[0]

    @vx.models.register("blind")
    def blind(classes):
        layers = (nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Threshold(99, 1), nn.Linear(3, 4))
        return vx.Model(nn.Sequential(*layers), 4, classes)

    run = vx.run(tiny_recipe(photos, "simclr", model="blind"))
    assert "collapsed" in run.result["stages"][0]["notes"][0]


def test_simclr_needs_no_labels_and_invents_no_score():
    root = write_photos("flat", 6, flat=True)
    run = vx.run(tiny_recipe(root, "simclr"))
    assert run.result["validation"] is run.result["test"] is None
    assert not any("knn_accuracy" in line for line in run.metrics())
    assert vx.embed(run, root).features.shape == (18, 32)
    with pytest.raises(vx.UserError, match="needs labelled images"):
        vx.run(tiny_recipe(root, "supervised"))


def head_strategy(name, labeled, classes, **options):
    task = SimpleNamespace(
        classes=list(range(classes)),
        target=OneClass(list(range(classes))),
        labeled=range(labeled),
        require_unlabeled=lambda: None,
    )
    return vx.strategies.load(name)(vx.Model(nn.Identity(), 1, classes), task, **options)


def test_propagation_matches_the_closed_form():
    torch.manual_seed(0)
    features, labels = torch.randn(40, 6), torch.tensor([0, 1, 1, 2] + [-1] * 36)
    unit = nn.functional.normalize(features - features.mean(0))
    similarity = (unit @ unit.T).fill_diagonal_(-1)
    weights = (10 * (similarity - similarity.amax(1, keepdim=True))).exp() * (
        similarity >= similarity.topk(5).values[:, -1:]
    )
    weights += weights.T.clone()
    graph = weights / (weights.sum(0) * weights.sum(1, keepdim=True)).sqrt()
    seeds = torch.zeros(40, 3).index_put_(
        (torch.arange(4), labels[:4]), torch.tensor([1, 0.5, 0.5, 1]).sqrt()
    )
    expected = torch.linalg.solve(torch.eye(40) - 0.8 * graph, seeds)
    spread = head_strategy("label_propagation", 4, 3, neighbours=5, reach=0.8).spread(features, labels)
    torch.testing.assert_close(spread, expected, atol=5e-3, rtol=0)


@pytest.mark.parametrize("sizes", [(200, 200, 200), (520, 60, 20)])
def test_propagation_beats_the_probe_also_when_classes_are_imbalanced(sizes):
    accuracy = {"linear_probe": 0, "label_propagation": 0}
    for seed in range(4):
        torch.manual_seed(seed)
        truth = torch.arange(3).repeat_interleave(torch.tensor(sizes))
        features = 4.5 * torch.eye(32)[truth] + torch.randn(600, 32)
        labels = truth.where(torch.arange(600) % 40 == 20, -1)
        for name in accuracy:
            weight, bias = head_strategy(name, 0, 3).fit(features, labels)
            accuracy[name] += ((features @ weight.T + bias).argmax(1) == truth).float().mean()
    assert accuracy["label_propagation"] > accuracy["linear_probe"]


def test_propagation_keeps_the_class_shares_and_leaves_strays_out():
    torch.manual_seed(0)
    truth = torch.arange(4).repeat_interleave(torch.tensor([500, 60, 40, 300]))
    features = torch.tensor([3.5, 3.5, 3.5, 12])[truth, None] * torch.eye(32)[truth] + torch.randn(900, 32)
    labels, answers = truth.where((torch.arange(900) % 20 == 0) & (truth < 3), -1), []
    for count in (600, 900):
        strategy = head_strategy("label_propagation", 0, 3)
        weight, bias = strategy.fit(features[:count], labels[:count])
        answers.append((features[:600] @ weight.T + bias).argmax(1))
    assert (strategy.take_logs()[1]["pseudo_labels"][600:] == -1).all()
    assert (answers[0] == answers[1]).float().mean() > 0.99
    assert abs(int((answers[1] == 0).sum()) - 500) < 20


@pytest.mark.parametrize("adaptive", [False, True])
def test_fixmatchs_loss_matches_the_papers(adaptive):
    torch.manual_seed(0)
    task = SimpleNamespace(
        classes="abc", labeled=[0] * 2, unlabeled=[0] * 8, augment=vx.Augment(), require_unlabeled=list
    )
    model = vx.Model(nn.Flatten(), 12, 3, std=(0.1, 0.1, 0.1))
    strategy = vx.strategies.load("fixmatch")(
        model,
        task,
        loss=nn.CrossEntropyLoss(),
        threshold=0.7,
        adaptive=adaptive,
        fairness=0,
        weight=2,
        decay=0.5,
    )
    strategy.average.updates.fill_(100)
    weak, strong, known = torch.rand(8, 3, 2, 2), torch.rand(8, 3, 2, 2), torch.rand(2, 3, 2, 2)
    loss = strategy(
        vx.Batch([weak, strong], None, torch.arange(8)), vx.Batch([known], torch.tensor([0, 2]), None)
    )

    chances = model(weak).softmax(1)
    overall, by_class = (1 / 3 + chances.amax(1).mean()) / 2, (1 / 3 + chances.mean(0)) / 2
    thresholds = overall * by_class / by_class.max() if adaptive else [0.7] * 3
    kept = [i for i, row in enumerate(chances) if row.max() >= thresholds[row.argmax()]]
    unlabeled = sum(-model(strong).log_softmax(1)[i, chances[i].argmax()] for i in kept) / 8
    supervised = -model(known).log_softmax(1)[[0, 1], [0, 2]].mean()
    assert 0 < len(kept) < 8
    torch.testing.assert_close(loss, supervised + 2 * unlabeled)
