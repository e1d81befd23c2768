"""What the GPU path does, as far as a CPU can show it."""

from contextlib import nullcontext

import pytest
import torch

import vx
from helpers import cli, same_weights, tiny_recipe, weights_of, write_recipe
from vx.data import images
from vx.data.batches import Sampler
from vx.recipe.load import load_recipe
from vx.runs.prepare import Data, set_up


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
    usual, resident, uploads = vx.run(recipe), images.PixelCache.resident, set()

    def spy(self, *arguments):
        uploads.add(squares := resident(self, *arguments))
        return squares

    monkeypatch.setattr(images, "room_for_images", lambda _: 10**9)
    monkeypatch.setattr(images.PixelCache, "resident", spy)
    assert same_weights(weights_of(vx.run(recipe)), weights_of(usual))
    assert [len(squares) for squares in uploads] == [60]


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
