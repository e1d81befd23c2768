import pytest
import torch
from scipy.stats import binomtest
from sklearn import metrics

import vx
from vx.runs.metrics import fit_temperature, score


@pytest.mark.parametrize("seed", range(8))
def test_scores_match_scikit_learn_and_naive_formulas(seed):
    torch.manual_seed(seed)
    count = seed + 2
    labels = torch.arange(200) % count
    probabilities = (torch.randn(200, count) + 2 * torch.eye(count)[labels]).softmax(1)
    confidence, predicted = probabilities.max(1)
    scores = score(probabilities, labels, [str(i) for i in range(count)])
    assert scores["confusion"] == metrics.confusion_matrix(labels, predicted).tolist()
    assert scores["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(labels, predicted))
    for key, expected in zip(
        ("precision", "recall", "f1"),
        metrics.precision_recall_fscore_support(labels, predicted, average=None),
        strict=False,
    ):
        assert [row[key] for row in scores["per_class"].values()] == pytest.approx(expected)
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
    logits = 2 * torch.randn(4000, 5)
    labels = torch.multinomial(logits.softmax(1), 1)[:, 0]
    assert fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.08)
    assert fit_temperature(3 * logits[:10], labels[:10]) == 1
    faultless = torch.eye(2).repeat(20, 1)
    assert (faultless / fit_temperature(faultless, faultless.argmax(1))).softmax(1).max() < 0.99


@pytest.mark.parametrize("k", [1, 3, 200])
def test_knn_matches_a_naive_vote(k):
    torch.manual_seed(k)
    queries, bank, labels = torch.randn(7, 5), torch.randn(12, 5), torch.arange(12) % 3
    for query, votes in zip(queries, vx.Knn(k).vote(queries, bank, labels, 3), strict=True):
        expected = torch.zeros(3)
        for similarity, label in sorted(zip(torch.cosine_similarity(query, bank), labels, strict=True))[-k:]:
            expected[label] += (similarity / 0.1).exp()
        torch.testing.assert_close(votes.exp(), expected / expected.sum())
