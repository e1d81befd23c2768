from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import binomtest
from sklearn import metrics

import vx
from helpers import cli, picture, tiny_recipe, write_photos, write_recipe
from vx.inference.decision import Decision
from vx.targets.one_class import OneClass
from vx.targets.scores import interval, weights_of, wilson_interval


@pytest.mark.parametrize("seed", range(8))
def test_scores_match_scikit_learn_and_naive_formulas(seed):
    torch.manual_seed(seed)
    count = seed + 2
    labels = torch.arange(200) % count
    probabilities = (torch.randn(200, count) + 2 * torch.eye(count)[labels]).softmax(1)
    confidence, predicted = probabilities.max(1)
    scores = (
        OneClass([str(i) for i in range(count)]).score(probabilities, labels, range(200), predicted).as_json()
    )
    assert scores["confusion"] == metrics.confusion_matrix(labels, predicted).tolist()
    assert scores["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(labels, predicted))
    for key, expected in zip(
        ("precision", "recall", "f1"),
        metrics.precision_recall_fscore_support(labels, predicted, average=None),
        strict=False,
    ):
        assert [row[key] for row in scores["per_class"].values()] == pytest.approx(expected)
    for number, row in enumerate(scores["per_class"].values()):
        assert row["auc"] == pytest.approx(metrics.roc_auc_score(labels == number, probabilities[:, number]))
        assert row["specificity"] == pytest.approx(
            metrics.recall_score(labels != number, predicted != number)
        )
    interval = binomtest(int((predicted == labels).sum()), 200).proportion_ci(method="wilson")
    assert scores["interval"] == pytest.approx([interval.low, interval.high])
    error = 0
    for low in range(10):
        inside = (confidence * 10).floor() == low
        if inside.any():
            error += (
                inside.float().mean()
                * (confidence[inside].mean() - (predicted == labels)[inside].float().mean()).abs()
            )
    assert scores["calibration_error"] == pytest.approx(float(error), abs=1e-5)
    assert ("top5_accuracy" in scores) == (count > 5)


def test_temperature_undoes_overconfidence_but_needs_enough_images():
    torch.manual_seed(0)
    logits, fit_temperature = 2 * torch.randn(4000, 5), OneClass(list("abcde")).fit_temperature
    labels = torch.multinomial(logits.softmax(1), 1)[:, 0]
    assert fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.08)
    assert Decision(None, OneClass(list("abcde"))).calibrated(3 * logits[:10], labels[:10]).temperature == 1
    faultless = torch.eye(2).repeat(20, 1)
    assert (faultless / OneClass(list("ab")).fit_temperature(faultless, faultless.argmax(1))).softmax(
        1
    ).max() < 0.99


@pytest.mark.parametrize("k", [1, 3, 200])
def test_knn_matches_a_naive_vote(k):
    torch.manual_seed(k)
    queries, bank, labels = torch.randn(7, 5), torch.randn(12, 5), torch.arange(12) % 3
    for query, votes in zip(queries, vx.Knn(k).vote(queries, bank, torch.eye(3)[labels]), strict=True):
        expected = torch.zeros(3)
        for similarity, label in sorted(zip(torch.cosine_similarity(query, bank), labels, strict=True))[-k:]:
            expected[label] += (similarity / 0.1).exp()
        torch.testing.assert_close(votes, expected / expected.sum())


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy"])
def test_intervals_hold_the_truth_when_groups_are_right_or_wrong_together(metric):
    random, held, held_by_images = np.random.default_rng(0), 0, 0
    for _ in range(300):
        sizes = random.integers(1, 12, 40)
        groups, labels = np.arange(40).repeat(sizes), (np.arange(40) % 4 == 0).repeat(sizes)
        hits = random.random(len(groups)) < np.where(random.random(40) < 0.8, 0.98, 0.08).repeat(sizes)
        weights = weights_of(metric, labels.tolist())
        low, high = interval(hits.tolist(), weights, groups.tolist())
        held += low < 0.8 < high
        low, high = wilson_interval(hits @ weights, len(hits))
        held_by_images += low < 0.8 < high
    assert 276 <= held < 299 and held_by_images < 220


def test_a_faultless_score_counts_groups_and_not_images():
    assert interval([1] * 60, [1 / 60] * 60, list("abcdef") * 10) == pytest.approx(wilson_interval(1, 6))


def test_a_model_that_only_names_the_largest_class_is_called_out():
    write_photos("data", 42, ["good"])
    write_photos("data", 14, ["scratched"], start=100)  # They look just the same.
    recipe = tiny_recipe("data", {"strategy": {"name": "linear_probe", "decay": 1e4}})
    outcome, run = cli("run", write_recipe("r.toml", recipe), "--out", "run"), vx.Run(Path("run"))
    scores = run.result["test"]
    assert scores["worst_class"]["name"] == "scratched" and scores["balanced_accuracy"] == 0.5
    assert scores["majority"] == {"name": "good", "accuracy": scores["accuracy"]}
    for text in (outcome.out, cli("evaluate", "run").out, Path("run/report.html").read_text()):
        assert all(
            part in text for part in ("Balanced accuracy", "Worst class: scratched", "no better than always")
        )


def test_the_epoch_that_is_kept_doesnt_give_up_a_rare_class():
    """Epoch 1 names the large class only, and is right more often than epoch 2, which finds the rare one."""
    write_photos("data/train", 2, ["common", "rare"])
    write_photos("data/val", 17, ["common"], start=10)
    Path("data/val/rare").mkdir()
    for seed, folder in enumerate(["rare"] * 2 + ["common"] * 3):
        picture(1, 50 + seed).save(f"data/val/{folder}/green{seed}.png")

    @vx.models.register("colour")
    def colour(classes):
        return vx.Model(torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten()), 3, classes)

    @vx.strategies.register("scripted")
    class Scripted(vx.Strategy):
        def forward(self, batch):
            return self.model(batch.images).sum() * 0

        def before_epoch(self, epoch):
            weight = torch.tensor([[0.0, 0, 0], [0, 1, -1]]) * (epoch.number - 1)
            self.model.head.load_state_dict({"weight": weight, "bias": torch.tensor([0.1, 0])})

    run = vx.run(
        tiny_recipe("data", {"strategy": "scripted", "epochs": 2}, model="colour", split={"test": 0})
    )
    first, second = (line["val_accuracy"] for line in run.metrics())
    assert first > second == run.accuracy("validation")
