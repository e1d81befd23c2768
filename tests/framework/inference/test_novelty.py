import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import vx
from helpers import cli, picture, read_csv, tiny_recipe, write_photos
from vx.inference.novelty import FLOOR, Gaussian, fit_novelty
from vx.inference.spaces import LAST


@pytest.mark.parametrize("count", [6, 50])
def test_the_distance_is_mahalanobis(count):
    torch.manual_seed(count)
    features, queries = torch.randn(count, 14) * torch.rand(14), torch.randn(5, 14)
    covariance, deviations = features[:, 4:].T.cov(correction=0), queries[:, 4:] - features[:, 4:].mean(0)
    floor = FLOOR * covariance.trace()
    expected = (deviations @ (covariance + floor * torch.eye(10)).inverse() * deviations).sum(1)
    found = Gaussian.fit(features.numpy(), slice(4, 14)).distance(queries)
    torch.testing.assert_close(found / floor, expected, rtol=0.01, atol=0)


@pytest.mark.parametrize(("groups", "shots"), [(20, 1), (300, 1), (40, 6)])
def test_new_images_of_its_own_kind_are_seldom_rejected(groups, shots):
    rejected = []
    for seed in range(8):
        torch.manual_seed(seed)
        scale = torch.logspace(0, -2, 48)
        features = (torch.randn(groups, 48).repeat(shots, 1) + 0.05 * torch.randn(groups * shots, 48)) * scale
        novelty, _ = fit_novelty(features.numpy(), {LAST: 48}, list(range(groups)) * shots, np.zeros((0, 48)))
        rejected.append((novelty(torch.randn(500, 48) * scale) > 1).float().mean())
        assert (novelty(torch.randn(100, 48)) > 1).all()
    assert sum(rejected) / 8 < 0.02


@pytest.fixture(scope="module")
def model(photos, tmp_path_factory):
    recipe = tiny_recipe(
        photos, "auto_head", split={"validation": 0, "test": 0}, delivery={"normal": "green"}
    )
    return vx.run(recipe, out=tmp_path_factory.mktemp("runs") / "run")


@pytest.fixture
def mixed():
    folder = write_photos("mixed", 4, start=100)
    (folder / "noise").mkdir()
    for seed in range(4):
        dots = np.random.default_rng(seed).integers(0, 2, (16, 16, 1), np.uint8).repeat(3, 2) * 255
        Image.fromarray(dots).save(folder / "noise" / f"{seed}.png")
    return folder


def test_predict_answers_unknown_unless_told_to_always_answer(model, mixed):
    assert cli("predict", model.folder, mixed, "--out", "a.csv", "--probabilities").code == 0
    rows = read_csv("a.csv")
    assert [row["label"] for row in rows] == [
        Path(r["file"]).parent.name.replace("noise", "unknown") for r in rows
    ]
    for row in rows:
        assert sum(float(row[f"p_{name}"]) for name in ("blue", "green", "red")) == pytest.approx(1, abs=1e-4)
    table = cli("predict", model.folder, mixed / "noise/0.png", "--probabilities").out.splitlines()
    assert sorted(line.split()[0] for line in table[1:]) == ["blue", "green", "red", "unknown"]
    assert "unknown" not in cli("predict", model.folder, mixed, "--always-answer").out
    line = json.loads(
        cli("predict", model.folder, mixed / "noise", "--json", "--probabilities").out.splitlines()[0]
    )
    assert line["label"] == "unknown" and line["confidence"] == line["probabilities"][line["top"][0]["label"]]


def test_evaluate_scores_the_best_guess_and_gives_the_rejected_share(model, mixed):
    assert vx.evaluate(model, mixed)["other_classes"]["noise"]["rejected"] == 1
    guess = vx.load(model).predict(mixed / "noise/0.png", always_answer=True)[0].label
    (mixed / "noise/0.png").rename(mixed / guess / "noise.png")
    found = vx.evaluate(model, mixed)
    assert found["accuracy"] == 1 and found["rejected"] == pytest.approx(1 / 13)
    assert "It answers unknown for" in cli("evaluate", model.folder, mixed).out


def test_the_onnx_graph_gives_the_same_verdicts(model, mixed):
    onnxruntime = pytest.importorskip("onnxruntime")
    for step in range(1, 10):  # Across the threshold between two classes.
        Image.blend(picture(1, 200), picture(2, 200), step / 10).save(mixed / f"{step}.png")
    session, classifier = onnxruntime.InferenceSession(vx.export(model)), vx.load(model)
    answers = classifier.predict(mixed)
    squares = [Image.open(a.file).resize((16, 16), Image.Resampling.BICUBIC) for a in answers]
    images = np.stack(squares).transpose(0, 3, 1, 2).astype(np.float32) / 255
    guesses, unknown = session.run(["answer", "unknown"], {"images": images})
    assert [classifier.classes[number] for number in guesses] == [a.top[0][0] for a in answers]
    assert unknown.tolist() == [a.label == "unknown" for a in answers]


def test_a_trained_network_learns_its_limit_on_validation_or_not_at_all(photos, trained):
    new = vx.load(trained).predict(write_photos("new", 20, start=300))
    assert vx.load(trained).decision.novelty and sum(answer.label == "unknown" for answer in new) <= 2
    blind = vx.run(tiny_recipe(photos, split={"validation": 0, "test": 0}))
    assert vx.load(blind).decision.novelty is None and "'unknown'" in blind.result["notes"][-1]


def test_a_run_can_start_from_such_a_model(model, photos):
    stage = {"strategy": "supervised", "init": str(model.folder), "epochs": 1}
    run = vx.run(tiny_recipe(write_photos("new", 12, start=400), stage))
    assert run.metrics()[0]["val_accuracy"] == 1 and vx.load(run).card.pooled
