import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import vx
from helpers import cli, picture, read_csv, shell, tiny_recipe, write_recipe
from vx.components.options import options_of
from vx.components.outline import read_outline
from vx.components.registry import REGISTRIES
from vx.data.pixels import PixelCache
from vx.inference import devices, torch_runtime
from vx.inference.compiled import CompiledRuntime

# It runs a command, and then says what that imported and whether it tried to reach any address.
WATCHED = """
import json, os, sys
from vx.cli import main
events = []
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and events.append(event))
os.environ.pop("ORT_DISABLE_TELEMETRY")
try:
    main()
finally:
    modules = [name for name, module in sys.modules.items() if module]
    print(json.dumps([modules, events, os.environ.get("ORT_DISABLE_TELEMETRY")]), file=sys.stderr)
"""


def watched(*arguments):
    done = subprocess.run(
        [sys.executable, "-c", WATCHED, *map(str, arguments)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    modules, events, onnx_is_silent = json.loads(done.stderr.splitlines()[-1])
    assert not events and "openvino_telemetry" not in modules
    assert onnx_is_silent or "onnxruntime" not in modules
    return done.stdout, set(modules)


@pytest.fixture(scope="module")
def compiled(photos, tmp_path_factory):
    """A run whose network is large enough to be compiled, and the cache that it left."""
    pytest.importorskip("openvino")
    home = tmp_path_factory.mktemp("compiled")
    recipe = tiny_recipe(photos, "auto_head", model={"name": "small_net", "width": 32})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VX_CACHE", str(home / "cache"))
        return vx.run(recipe, {"train.image_size": 96}, out=home / "run"), home / "cache"


@pytest.fixture
def run(compiled, monkeypatch):
    monkeypatch.setenv("VX_CACHE", str(compiled[1]))
    return compiled[0]


def test_a_compiled_network_gives_torchs_features_whatever_the_batch(run, photos):
    classifier, files = vx.load(run, precision="float32"), sorted(photos.glob("*/1*.png"))
    assert isinstance(classifier.encoder.runtime, CompiledRuntime)
    images = [Image.open(file) for file in files]  # The files' features are in the cache.
    found = torch.stack([row for _, row in classifier.features(images)])
    samples = [vx.Sample(str(file), file) for file in files]
    pixels = vx.Images.of(PixelCache(samples, 96), samples).read()
    expected = classifier.model.features(pixels.permute(0, 3, 1, 2) / 255)
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)
    usual = vx.load(run)
    assert usual.predict(images) == [usual.predict(image)[0] for image in images]


def test_predict_needs_no_torch_and_gives_the_answers_that_were_scored(run, photos, compiled):
    scored = read_csv(run.folder / "predictions.csv")
    command = "predict", run.folder, *(photos / row["file"] for row in scored), "--json"
    vx.embed(run, photos)
    cached, modules = watched(*command)
    assert "openvino" not in modules
    shutil.rmtree(compiled[1] / "embeddings")
    out, modules = watched(*command)
    assert out == cached
    assert "openvino" in modules and "torch" not in modules
    found = [json.loads(line)["top"][0] for line in out.splitlines()]
    assert [top["label"] for top in found] == [row["predicted"] for row in scored]
    assert [t["confidence"] for t in found] == pytest.approx(
        [float(r["confidence"]) for r in scored], abs=1e-4
    )


def test_the_quick_commands_need_no_torch(run, photos):
    suggest = ["suggest", photos, "--count", 3, "--model", run.folder, "--layout", "flat"]
    assert cli(*suggest).code == 0
    for command in (suggest, ["init", photos], ["check", "recipe.toml"], ["check", "food11_self_training"]):
        assert "torch" not in watched(*command)[1], command


def test_a_damaged_network_in_the_cache_is_compiled_again(run, photos, compiled):
    image = np.asarray(picture(2, 0))  # A file's features would be in the cache.
    expected = vx.load(run).predict(image)
    for blob in compiled[1].rglob("*.blob"):
        blob.write_bytes(blob.read_bytes()[:-9] + bytes(9))
    assert vx.load(run).predict(image) == expected


def test_a_model_that_cant_be_compiled_runs_in_torch(photos, monkeypatch, capsys):
    pytest.importorskip("openvino")

    class Branching(nn.Module):
        def forward(self, images):
            return images.mean((2, 3)) * (1 if images.max() > 0 else 2)

    @vx.models.register("branching")
    def branching(classes):
        return vx.Model(nn.Sequential(Branching(), nn.Linear(3, 8)), 8, classes)

    monkeypatch.setattr(torch_runtime, "is_large", lambda *_: True)
    run = vx.run(tiny_recipe(photos, "linear_probe", model="branching"))
    assert run.accuracy() > 0.9 and vx.load(run).predict(photos / "red/0.png")[0].top[0][0] == "red"
    assert capsys.readouterr().err.count("runs in torch") == 1


def test_an_onnx_file_predicts_alone_and_without_torch(trained, photos):
    pytest.importorskip("onnxruntime")
    Path("broken.png").write_text("no image")
    out, modules = watched("predict", vx.export(trained), "broken.png", photos, "--json")
    found, expected = (
        list(map(json.loads, out.splitlines())),
        vx.load(trained).predict(["broken.png", photos]),
    )
    assert "torch" not in modules and found[0]["error"]
    assert [(a["file"], a["label"]) for a in found] == [(a.file, a.label) for a in expected]
    assert [a["confidence"] for a in found[1:]] == pytest.approx(
        [a.confidence for a in expected[1:]], abs=1e-4
    )
    Path("other.onnx").write_text("no graph")
    assert "is damaged" in cli("predict", "other.onnx", photos).err
    assert "can only predict" in cli("evaluate", "model.onnx", photos).err


def test_two_processes_share_predicting_and_embedding(trained, photos):
    assert shell("predict", trained.folder, photos, "--devices", 2, "--out", "two.csv").code == 0
    assert cli("predict", trained.folder, photos, "--out", "one.csv").code == 0
    one, two = read_csv("one.csv"), read_csv("two.csv")
    assert [(row["file"], row["label"]) for row in two] == [(row["file"], row["label"]) for row in one]
    outcome = shell("embed", trained.folder, photos, "--devices", 2, "--out", "two.npz")
    assert outcome.out.count("60 images") == 1
    expected = np.stack([row for _, row in vx.load(trained).features(photos)])
    np.testing.assert_allclose(np.load("two.npz")["features"], expected, atol=1e-4)


def test_a_limit_on_the_instruction_set_rules_out_bfloat16(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    assert devices.cpu_precision() == "float32"


@pytest.mark.parametrize("registry", REGISTRIES.values(), ids=REGISTRIES)
def test_an_outline_has_the_plugins_own_options(registry):
    for entry in registry.entries():
        real, outline = registry.load(entry.name), read_outline(entry)
        for ours, theirs in zip(options_of(outline), options_of(real), strict=True):
            assert repr(ours) == repr(theirs) or (
                ours.default == theirs.default and ours.default.kind in REGISTRIES
            )
        assert getattr(outline, "compares", None) == getattr(real, "compares", None)
        assert getattr(outline, "augment", vx.Strategy.augment) == getattr(
            real, "augment", vx.Strategy.augment
        )


def test_check_prints_the_same_without_importing_the_plugins(photos):
    recipe = write_recipe("r.toml", tiny_recipe(photos, "simclr", "supervised", "fixmatch", "auto_head"))
    vx.strategies.load("simclr"), vx.strategies.load("supervised"), vx.strategies.load("fixmatch")
    assert shell("check", recipe).out == cli("check", recipe).out
