"""Checks of a real GPU, which skip without one: pytest tests/framework/training/test_real_gpu.py"""

import numpy as np
import pytest
import torch

import vx
from helpers import cli, read_csv, tiny_recipe, write_recipe
from vx.data.augment import DRAWS, augment
from vx.data.transfer import to_float
from vx.runs import stage_folder

PRESENT = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}


# The CPU takes part too, so that these tests can't rot on machines without a GPU.
@pytest.fixture(params=PRESENT)
def device(request):
    if not PRESENT[request.param]:
        pytest.skip(f"There is no {request.param} device")
    return request.param


def test_every_strategy_learns_and_the_cpu_gives_the_same_answers(device, photos):
    chain = (
        "simclr",
        "label_propagation",
        {"strategy": "supervised", "optimizer": "muon"},
        "fixmatch",
        "self_training",
    )
    run = vx.run(tiny_recipe(photos, *chain), {"split.labels_per_class": 4}, device=device)
    rows = read_csv(run.folder / "predictions.csv")
    answers = vx.load(run, device="cpu").predict([photos / row["file"] for row in rows])
    assert run.accuracy() > 0.85 and [a.label for a in answers] == [row["predicted"] for row in rows]
    assert [a.confidence for a in answers] == pytest.approx(
        [float(row["confidence"]) for row in rows], abs=1e-3
    )


@pytest.mark.parametrize("precision", ["float32", "float16", "auto"])
def test_each_precision_learns_and_resumes(device, precision, photos, monkeypatch, capsys):
    if (device, precision) == ("cpu", "float16"):
        pytest.skip("A CPU emulates float16 convolutions")
    recipe, write = (
        tiny_recipe(photos, {"strategy": "supervised", "precision": precision, "min_steps": 12}),
        stage_folder.write_model,
    )

    def dying(path, *others):
        if path.name == "last.safetensors":
            raise KeyboardInterrupt
        write(path, *others)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(stage_folder, "write_model", dying)
        vx.run(recipe, out="run", device=device)
    assert vx.run(recipe, out="run", resume=True, device=device).accuracy() > 0.9
    assert "Resuming after epoch" in capsys.readouterr().err


def test_augmentation_matches_the_cpus(device):
    settings = vx.Augment(
        crop=(0.3, 1), flip=0.5, rotate=30, jitter=(0.4, 0.4, 0.4, 0.1), grayscale=0.2, cutout=0.4
    )
    random = np.random.default_rng(0)
    pixels, draws = (
        torch.from_numpy(random.integers(0, 256, (16, 24, 24, 3), np.uint8)),
        random.random((16, DRAWS)),
    )
    ours, cpus = (
        augment(to_float(pixels, torch.device(d)), np.ones(16), 16, settings, draws) for d in (device, "cpu")
    )
    torch.testing.assert_close(ours.cpu(), cpus, atol=5e-3, rtol=0)
    assert ours.is_contiguous() == (device == "mps")


def test_a_strategy_may_embed_while_it_is_built(device, photos):
    @vx.strategies.register("early")
    class Early(vx.strategies.load("supervised")):
        def __init__(self, model, task):
            super().__init__(model, task, loss=torch.nn.CrossEntropyLoss())
            self.register_buffer("centre", task.embed(model, task.labeled).mean(0))

    assert vx.run(tiny_recipe(photos, {"strategy": "early", "min_steps": 8}), device=device).accuracy() > 0.9


def test_the_commands(device, photos, trained):
    run, recipe = trained.folder, write_recipe("r.toml", tiny_recipe(photos))
    for command in (
        ["preview", recipe],
        ["evaluate", run],
        ["predict", run, photos, "--precision", "auto"],
        ["audit", photos, "--model", run],
        ["suggest", photos, "--count", 3, "--model", run],
    ):
        assert cli(*command, "--device", device).code == 0, command
    ours, cpus = (vx.embed(run, photos, precision="float32", device=d).features for d in (device, "cpu"))
    np.testing.assert_allclose(ours, cpus, atol=1e-4, rtol=1e-4)
