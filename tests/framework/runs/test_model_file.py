import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

import vx
from helpers import REPOSITORY, picture, read_csv, weights_of

FORMAT_1 = REPOSITORY / "tests" / "fixtures" / "format1"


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
    assert trained.result["format"] == 1 and trained.result["stages"][-1]["best"] == trained.accuracy(
        "validation"
    )


def test_a_model_file_stands_alone(trained, monkeypatch):
    shutil.copy(trained.folder / "model.safetensors", "alone.safetensors")
    monkeypatch.setattr(torch, "load", None)
    assert vx.load("alone.safetensors").predict(picture(2, 500))[0].label == "red"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": 2}, "format 2.*Upgrade"),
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
    with pytest.raises(vx.UserError, match="vx didn't write it"):
        vx.load("plain.safetensors")


def test_format_1_opens_whole():
    """The fixture was written by the first release. Never write it again."""
    shutil.copytree(FORMAT_1, "old")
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
    before = weights_of(run)
    (run.folder / "result.json").unlink()
    torch.testing.assert_close(weights_of(vx.run(run.folder, out=run.folder, resume=True)), before)
