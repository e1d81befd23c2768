import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

import vx
from helpers import REPOSITORY, picture, read_csv, split_of, tiny_recipe, weights_of
from vx.runs.model_file import read_model, write_model

FIXTURES = REPOSITORY / "tests" / "fixtures"


def edited(run, **changes):
    with safe_open(run.folder / "model.safetensors", "pt") as file:
        card = json.loads(file.metadata()["vx"])
    save_file(weights_of(run), "edited.safetensors", {"vx": json.dumps(card | changes)})
    return "edited.safetensors"


def test_the_run_folder_is_as_documented(trained):
    assert {path.name for path in trained.folder.iterdir() if not path.name.startswith(".")} == {
        *("recipe.toml", "splits.csv", "metrics.jsonl", "result.json", "model.safetensors", "report.html"),
        *("predictions.csv", "images.json", "pictures.json", "stages"),
    }
    assert {row["split"] for row in read_csv(trained.folder / "splits.csv")} == {
        "train",
        "validation",
        "test",
        "unlabeled",
    }
    for line in trained.metrics():
        assert {"stage", "epoch", "seconds", "loss"} <= line.keys() and line.keys() & {
            "val_accuracy",
            "knn_accuracy",
        }
    assert trained.result["format"] == 2 and trained.result["stages"][-1]["best"] == trained.accuracy(
        "validation"
    )


def test_the_same_model_is_the_same_bytes(trained):
    path = trained.folder / "model.safetensors"
    for _ in range(10):
        write_model(Path("again.safetensors"), *read_model(path))
        assert Path("again.safetensors").read_bytes() == path.read_bytes()


def test_a_model_file_stands_alone(trained, monkeypatch):
    shutil.copy(trained.folder / "model.safetensors", "alone.safetensors")
    monkeypatch.setattr(torch, "load", None)
    assert vx.load("alone.safetensors").predict(picture(2, 500))[0].label == "red"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": 3}, "format 3.*Upgrade"),
        (
            {"model": {"name": "mystery"}, "package": "vx-extra"},
            "plugin 'mystery'. Install the package vx-extra",
        ),
        ({"model": {"name": "os:system"}}, "needs the model plugin"),
        ({"model": {"name": "timm", "architecture": "hf-hub:someone/resnet18"}}, "no architecture"),
        ({"model": {"name": "small_net", "width": 100_000}}, "don't fit"),
        ({"classes": ["one"]}, "don't fit"),
        ({"image_size": 10**6}, "damaged"),
        ({"temperature": 0}, "damaged"),
        ({"pixel_range": [5, 5]}, "damaged"),
        ({"padding": "x" * 16_000_000}, "the limit"),
    ],
)
def test_a_strange_card_gets_its_cause(trained, changes, cause):
    with pytest.raises(vx.UserError, match=cause):
        vx.load(edited(trained, **changes))


def test_damaged_and_foreign_files(trained):
    whole = (trained.folder / "model.safetensors").read_bytes()
    torch.save({"a": torch.zeros(1)}, "pickle.pt")
    for content in (b"", whole[:-100], whole[:-1] + bytes([whole[-1] ^ 1]), Path("pickle.pt").read_bytes()):
        Path("bad.safetensors").write_bytes(content)
        with pytest.raises(vx.UserError, match="damaged"):
            vx.load("bad.safetensors")
    save_file({"a": torch.zeros(1)}, "plain.safetensors")
    with pytest.raises(vx.UserError, match="isn't a vx model file"):
        vx.load("plain.safetensors")


@pytest.mark.parametrize("version", [1, 2])
def test_every_format_opens_whole(version):
    """Each fixture was written by the release that brought its format. Never write one again."""
    shutil.copytree(FIXTURES / f"format{version}", "old")
    run = vx.Run(Path("old/run"))
    rows = read_csv(run.folder / "predictions.csv")
    answers = vx.load(run).predict([f"old/photos/{row['file']}" for row in rows])
    assert [a.label for a in answers] == [row["predicted"] for row in rows]
    assert [a.confidence for a in answers] == pytest.approx(
        [float(row["confidence"]) for row in rows], abs=2e-3
    )
    assert vx.evaluate(run)["confusion"] == run.result["test"]["confusion"]
    assert "Pseudo-labels" in vx.report(run).read_text(encoding="utf-8")
    assert [stage["name"] for stage in vx.check(run.folder)["stage"]] == [
        s["name"] for s in run.result["stages"]
    ]
    before, splits = weights_of(run), split_of(run)
    (run.folder / "result.json").unlink()
    torch.testing.assert_close(weights_of(vx.run(run.folder, out=run.folder, resume=True)), before)
    assert split_of(run) == splits and vx.evaluate(run)["images"] == list(splits.values()).count("test")


def test_a_run_that_format_1_left_unfinished_resumes_from_the_users_own_recipe(capsys):
    shutil.copytree(FIXTURES / "format1", "old")
    splits = split_of("old/unfinished")
    run = vx.run("old/unfinished.toml", out="old/unfinished", resume=True)
    assert "Resuming after epoch 2" in capsys.readouterr().err
    assert [line["steps"] for line in run.metrics()] == [2] * 4 and split_of(run) == splits
    assert run.result["test"]["images"] == list(splits.values()).count("test")


def test_the_guard_knows_what_a_model_of_format_1_was_trained_on():
    shutil.copytree(FIXTURES / "format1", "old")
    stage = {"strategy": "linear_probe", "init": "old/run"}
    recipe = tiny_recipe("old/photos", stage, model={"name": "small_net", "width": 1}, split={"test": 0.8})
    with pytest.raises(vx.UserError, match="images that this run holds out"):
        vx.run(recipe)
