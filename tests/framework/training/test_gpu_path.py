"""What the GPU path does, as far as a CPU can show it."""

import os
import subprocess
import sys
from collections import Counter
from contextlib import nullcontext

import pytest
import torch
from torch import nn

import vx
from helpers import cli, same_weights, tiny_recipe, weights_of, write_recipe
from vx.data import resident
from vx.data.batches import Sampler
from vx.data.pixels import PixelCache
from vx.inference.hardware import choose_hardware
from vx.recipe.load import load_recipe
from vx.runs.data import Data
from vx.runs.setup import set_up


@pytest.mark.parametrize(
    "name", sorted(set(vx.strategies.names()) - {"auto_head", "distill", "label_propagation", "linear_probe"})
)
def test_a_step_never_reads_a_value_back(photos, name, monkeypatch):
    """Tensors on the meta device have no values, so whatever would wait for a GPU fails there."""
    recipe, meta = load_recipe(tiny_recipe(photos, name), {"split.labels_per_class": 4}), torch.device("meta")
    strategy = set_up(recipe, Data(recipe), recipe.stages[0], {}).strategy
    streams = strategy.streams()
    strategy.to(meta)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # It knows no meta device.
    strategy(*(next(Sampler(8, meta).batches(stream, [0])) for stream in streams)).backward()
    strategy.after_step(0.5)
    assert next(strategy.model.parameters()).grad.is_meta


def test_images_that_stay_on_the_device_train_the_same(photos, monkeypatch):
    recipe = tiny_recipe(photos, "simclr", "fixmatch", split={"labels_per_class": 4}, device="cpu")
    usual, read, counts = vx.run(recipe), PixelCache.read, Counter()

    def counting(self, keys, field):
        counts[field] += len(keys)
        return read(self, keys, field)

    monkeypatch.setattr(resident, "room_for_images", lambda _: 10**9)
    monkeypatch.setattr(PixelCache, "read", counting)
    assert same_weights(weights_of(vx.run(recipe)), weights_of(usual))
    assert counts["crop"] == 2 * sum(
        usual.result["images"][split] for split in ("train", "unlabeled")
    )  # Each training image, once in each stage.


def test_running_out_of_memory_names_the_setting(photos):
    @vx.strategies.register("greedy")
    class Greedy(vx.Strategy):
        def forward(self, batch):
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 GiB")

    outcome = cli("run", write_recipe("r.toml", tiny_recipe(photos, "greedy")))
    assert outcome.code == 2 and "Lower stage.greedy.batch_size (now 8)" in outcome.err


def test_a_compiled_step_trains_the_same(photos):
    recipe, graphs = tiny_recipe(photos, device="cpu"), []
    settings = {"train.precision": "float32", "train.epochs": 2}
    with torch.compiler.set_stance(force_backend=lambda graph, _: graphs.append(graph) or graph):
        compiled = vx.run(recipe, settings | {"train.compile": True})
    torch.testing.assert_close(weights_of(compiled), weights_of(vx.run(recipe, settings)))
    assert 1 <= len(graphs) <= 3


def test_a_failing_compiler_is_explained_and_the_run_goes_on_without_it(photos):
    def missing(*_):
        raise FileNotFoundError("no C++ compiler")

    torch.compiler.reset()
    with torch.compiler.set_stance(force_backend=missing), pytest.raises(vx.UserError, match="compile=false"):
        vx.run(tiny_recipe(photos), {"train.compile": True}, out="run")
    assert vx.run(tiny_recipe(photos), out="run", resume=True).finished


def pretend_gpus(monkeypatch, name, capability, built=("sm_75", "sm_80", "sm_90", "compute_120")):
    answers = {
        "is_available": True,
        "device_count": 2,
        "get_device_name": name,
        "get_device_capability": capability,
        "get_arch_list": built,
        "is_bf16_supported": capability >= (8, 0),
        "set_device": None,
    }
    for function, answer in answers.items():
        monkeypatch.setattr(torch.cuda, function, lambda *_, answer=answer, **__: answer)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)


@pytest.mark.parametrize(
    ("name", "capability", "precision"),
    [("Tesla T4", (7, 5), "float16"), ("GTX 1660", (7, 5), "float32"), ("RTX 4090", (8, 9), "bfloat16")],
)
def test_each_card_gets_its_fastest_precision(monkeypatch, name, capability, precision):
    pretend_gpus(monkeypatch, name, capability)
    hardware = choose_hardware("cuda:1")
    assert (str(hardware.device), hardware.precision) == ("cuda:1", precision)
    with pytest.raises(vx.UserError, match="no cuda:2"):
        choose_hardware("cuda:2")


def test_a_card_without_kernels_gives_way_to_the_cpu(monkeypatch, capsys):
    pretend_gpus(monkeypatch, "Tesla V100", (7, 0))
    monkeypatch.delenv("VX_DEVICE")
    assert (
        choose_hardware().device.type == "cpu" and "no kernels for the Tesla V100" in capsys.readouterr().err
    )
    with pytest.raises(vx.UserError, match="no kernels"):
        choose_hardware("cuda")


def test_every_command_that_runs_a_network_takes_a_device(photos, trained, monkeypatch):
    recipe, run = write_recipe("r.toml", tiny_recipe(photos, "linear_probe")), trained.folder
    commands = [
        *([name, recipe] for name in ("run", "preview")),
        ["compare", recipe, "--seeds", 1],
        *([name, run, photos] for name in ("evaluate", "predict")),
        ["embed", run, photos, "--out", "f.npz"],
        ["export", run, "--out", "b.pth"],
        ["audit", photos, "--model", run],
        ["suggest", photos, "--count", 2, "--model", run],
        ["init", photos],
    ]
    monkeypatch.setenv("VX_DEVICE", "abacus")
    for command in commands:
        assert "VX_DEVICE should be" in cli(*command).err, command
        assert cli(*command, "--device", "cpu").code == 0, command


@pytest.mark.parametrize("optimizer", ["adamw", "sgd", "muon"])
def test_float16_skips_a_step_that_overflows(photos, optimizer):
    @vx.models.register("dense")
    def dense(classes):
        return vx.Model(nn.Sequential(nn.AvgPool2d(4), nn.Flatten(), nn.Linear(48, 8), nn.Tanh()), 8, classes)

    @vx.losses.register("steep")
    class Steep(vx.losses.load("focal")):
        def forward(self, logits, labels):
            return 20 * super().forward(logits, labels)  # Too much for the scaler's first steps.

    stage = {
        "strategy": {"name": "supervised", "loss": "steep"},
        "precision": "float16",
        "min_steps": 10,
        "clip": 1,
    }
    run = vx.run(tiny_recipe(photos, stage, model="dense"), {"train.optimizer.name": optimizer})
    assert run.result["stages"][0]["precision"] == "float16" and run.accuracy() > 0.9


def test_scoring_adapts_to_a_small_card(trained, photos):
    classifier, sizes = vx.load(trained), []
    expected = [answer.confidence for answer in classifier.predict(photos)]

    def limit(_, given):
        sizes.append(len(given[0]))
        if sizes[-1] > room:
            raise torch.OutOfMemoryError("CUDA out of memory")

    room = 7
    classifier.model.backbone.register_forward_pre_hook(limit)
    assert [answer.confidence for answer in classifier.predict(photos)] == pytest.approx(expected, abs=1e-5)
    sizes.clear()
    classifier.predict(photos)
    assert max(sizes) <= 7
    room = 0
    with pytest.raises(vx.UserError, match="--device cpu"):
        classifier.predict(photos)


@pytest.mark.parametrize("shortcut", ["tf32", "bf16"])
def test_scores_are_true_float32_whatever_the_caller_allowed(trained, photos, shortcut):
    script = (
        f"import torch, vx; torch.backends.fp32_precision = '{shortcut}';"
        f"model = vx.load('{trained.folder}');"
        "kinds = torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.mkldnn.conv;"
        "model.model.backbone.register_forward_hook(lambda *_: print(*(k.fp32_precision for k in kinds)));"
        f"print(model.predict('{photos}/red/0.png')[0].confidence, torch.backends.fp32_precision)"
    )
    *_, during, after = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert set(during.split()) <= {"ieee", "none"}
    assert after == f"{vx.load(trained).predict(photos / 'red/0.png')[0].confidence} {shortcut}"


def test_a_containers_limit_on_cores_is_kept():
    script = "import torch, vx.inference.hardware as h; h.choose_hardware(); print(torch.get_num_threads())"
    environment = {k: v for k, v in os.environ.items() if k != "OMP_NUM_THREADS"} | {
        "LOKY_MAX_CPU_COUNT": "1"
    }
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).strip() == b"1"
