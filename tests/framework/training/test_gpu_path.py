"""What the GPU path does, as far as a CPU can show it."""

from collections import Counter
from contextlib import nullcontext

import pytest
import torch

import vx
from helpers import cli, same_weights, tiny_recipe, weights_of, write_recipe
from vx.data import resident
from vx.data.batches import Sampler
from vx.data.images import Images
from vx.recipe.load import load_recipe
from vx.runs.data import Data
from vx.runs.prepare import set_up


@pytest.mark.parametrize("name", ["supervised", "simclr", "self_training", "fixmatch"])
def test_a_step_never_reads_a_value_back(photos, name, monkeypatch):
    """Tensors on the meta device have no values, so whatever would wait for a GPU fails there."""
    recipe, meta = load_recipe(tiny_recipe(photos, name), {"split.labels_per_class": 4}), torch.device("meta")
    strategy = set_up(recipe, Data(recipe), recipe.stages[0], None).strategy
    streams = strategy.streams()
    strategy.to(meta)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # It knows no meta device.
    strategy(*(next(Sampler(8, meta).batches(stream, [0])) for stream in streams)).backward()
    strategy.after_step(0.5)
    assert next(strategy.model.parameters()).grad.is_meta


def test_images_that_stay_on_the_device_train_the_same(photos, monkeypatch):
    recipe = tiny_recipe(photos, "simclr", "fixmatch", split={"labels_per_class": 4}, device="cpu")
    usual, read, counts = vx.run(recipe), Images.read, Counter()

    def counting(self, field="clean", positions=None):
        counts[field] += len(self if positions is None else positions)
        return read(self, field, positions)

    monkeypatch.setattr(resident, "room_for_images", lambda _: 10**9)
    monkeypatch.setattr(Images, "read", counting)
    assert same_weights(weights_of(vx.run(recipe)), weights_of(usual))
    assert counts["crop"] == 2 * 42  # Each training image, once in each stage.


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
