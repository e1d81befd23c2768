import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import vx
from helpers import every_strategy, same_weights, shell, tiny_recipe, weights_of, write_recipe

PLUGIN = """
import os
import shutil
import vx
from torch import nn

@vx.models.register("no_batchnorm")
def no_batchnorm(classes):
    layers = (nn.Conv2d(3, 8, 3), nn.Tanh(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return vx.Model(nn.Sequential(*layers), 8, classes)

@vx.strategies.register("contrast")
class Contrast(vx.strategies.load("simclr")):
    def __init__(self, model, task, *, loss=vx.loss("nt_xent")):
        super().__init__(model, task, loss=loss)
        self.projector = nn.Identity()

@vx.strategies.register("stops")
class Stops(vx.strategies.load("simclr")):
    def before_epoch(self, epoch):
        if epoch.number == 3 and os.environ["RANK"] == "0" and not os.path.exists("broken"):
            shutil.copytree("whole", "broken", ignore=shutil.ignore_patterns(".lock"))  # As a kill leaves it.

@vx.strategies.register("fails")
class Fails(vx.Strategy):
    def forward(self, batch):
        assert os.environ["RANK"] == "0", "the second process broke"
        return self.model(batch.images).sum()
"""


@pytest.fixture(autouse=True)
def plugin(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    Path("plugin.py").write_text(PLUGIN)


def test_two_processes_train_as_one_does(photos):
    """Without BatchNorm, equal gradients give equal weights. So negatives must be gathered."""
    recipe = tiny_recipe(photos, "contrast", "supervised", model="no_batchnorm", device="cpu")
    recipe["train"] |= {"precision": "float32", "optimizer": {"name": "sgd", "lr": 0.1}}
    write_recipe("r.toml", recipe)
    outcome = shell("--plugin", "plugin.py", "run", "r.toml", "--devices", 2, "--out", "two")
    assert outcome.code == 0, outcome.err
    assert outcome.out.count("Test accuracy") == 1
    exec(PLUGIN, {})
    one, two = vx.run("r.toml"), vx.Run(Path("two"))
    torch.testing.assert_close(weights_of(two), weights_of(one), atol=1e-4, rtol=0)
    assert two.result["hardware"]["processes"] == 2 and two.result["validation"]["images"] == 15
    assert [x["loss"] for x in two.metrics()] == pytest.approx([x["loss"] for x in one.metrics()], abs=1e-4)
    assert two.result["validation"]["confusion"] == one.result["validation"]["confusion"]


def test_every_strategy_runs_under_two_launchers_as_two_nodes(photos):
    stages = every_strategy()
    write_recipe("r.toml", tiny_recipe(photos, *stages, split={"labels_per_class": 4}, device="cpu"))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = (
        f"-m torch.distributed.run --nnodes 2 --nproc-per-node 1 --master-addr 127.0.0.1 --master-port {port}"
    )
    settings = "--set train.epochs=2 --set stage.self_training.strategy.threshold=0"
    nodes = [
        subprocess.Popen(
            [sys.executable, *f"{launcher} --node-rank {rank} -m vx run r.toml {settings}".split()]
        )
        for rank in (0, 1)
    ]
    assert [node.wait(timeout=200) for node in nodes] == [0, 0]
    assert [path.name for path in Path("runs").iterdir()] == ["r"]
    run = vx.Run(Path("runs/r"))
    assert len(run.result["stages"]) == len(stages) and vx.evaluate(run)["accuracy"] == run.accuracy()


def test_one_failure_ends_all_with_its_error(photos):
    write_recipe("r.toml", tiny_recipe(photos, "fails", device="cpu"))
    outcome = shell("--plugin", "plugin.py", "run", "r.toml", "--devices", 2)
    assert outcome.code == 1 and "the second process broke" in outcome.err


def test_two_processes_that_accumulate_resume_to_the_weights_of_an_unbroken_run(photos):
    recipe = tiny_recipe(photos, "stops", device="cpu")
    recipe["train"] |= {"accumulate": 2, "optimizer": "muon"}
    command = ("--plugin", "plugin.py", "run", write_recipe("r.toml", recipe), "--devices", 2, "--resume")
    assert shell(*command, "--out", "whole").code == 0
    assert "Resuming after epoch" in shell(*command, "--out", "broken").err
    assert same_weights(weights_of("broken"), weights_of("whole"))
