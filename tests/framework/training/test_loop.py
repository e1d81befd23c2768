import math
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import nn
from torchvision.models import resnet18

import vx
from helpers import picture, same_weights, split_of, tiny_recipe, weights_of, write_photos
from vx.recipe.load import load_recipe
from vx.recipe.schema import Train
from vx.runs.data import Data
from vx.runs.model_file import Saved
from vx.runs.setup import set_up
from vx.training.optimizer import build_optimizer, rate_factor
from vx.training.statistics import fresh_statistics


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adamw", "muon"])
def test_training_learns(photos, optimizer):
    run = vx.run(tiny_recipe(photos), {"train.optimizer.name": optimizer, "train.epochs": 8, "train.clip": 5})
    assert run.metrics()[-1]["loss"] < run.metrics()[0]["loss"] / 2 and run.accuracy() > 0.9


def test_the_same_seed_gives_the_same_weights_and_the_callers_random_state_is_kept(photos):
    state = torch.get_rng_state()
    first, second, other = (
        vx.run(tiny_recipe(photos, "simclr", "supervised"), {"seed": s}) for s in (1, 1, 2)
    )
    assert same_weights(weights_of(first), weights_of(second))
    assert not same_weights(weights_of(first), weights_of(other))
    assert torch.equal(state, torch.get_rng_state())


def test_the_saved_recipe_reruns_as_it_is(trained):
    assert same_weights(weights_of(vx.run(trained.folder / "recipe.toml")), weights_of(trained))


def test_the_schedule():
    cosine, constant = Train(warmup=0.2), Train(warmup=0, schedule="constant")
    assert [rate_factor(p, cosine) for p in (0, 0.1, 0.2, 0.6, 1)] == pytest.approx([0, 0.5, 1, 0.5, 0])
    assert {rate_factor(p, constant) for p in (0, 0.5, 1)} == {1}


@pytest.mark.parametrize(("batch_size", "seen"), [(4, 12), (32, 9), (1, 10)])
def test_tiny_datasets_train(batch_size, seen):
    write_photos("data", 4, ["a", "b"])
    Path("data/single").mkdir()
    picture(2, 0).save("data/single/0.png")
    recipe = tiny_recipe("data", model="resnet", split={"validation": 0, "test": 0})
    run = vx.run(recipe, {"train.image_size": 32, "train.batch_size": batch_size, "train.epochs": 1})
    assert run.metrics()[0]["images"] == seen and run.accuracy() is None


def test_early_stopping_sparse_validation_and_the_best_epoch_is_what_is_kept(photos):
    @vx.strategies.register("sabotage")
    class Sabotage(vx.Strategy):
        def before_epoch(self, epoch):
            self.shift = int(epoch.number > 4)

        def forward(self, batch):
            return nn.functional.cross_entropy(self.model(batch.images), (batch.labels + self.shift) % 3)

    stage = {
        "strategy": "sabotage",
        "epochs": 30,
        "validate_every": 2,
        "patience": 2,
        "min_steps": 10,
        "warmup": 0,
    }
    run = vx.run(tiny_recipe(photos, stage))
    scores = {line["epoch"]: line["val_accuracy"] for line in run.metrics() if "val_accuracy" in line}
    assert list(scores) == list(range(2, run.result["stages"][0]["best_epoch"] + 5, 2))
    assert scores[max(scores)] < 0.5
    assert run.accuracy("validation") == max(scores.values()) > 0.9
    assert vx.evaluate(run)["accuracy"] == run.accuracy() > 0.9
    assert not same_weights(weights_of(run), weights_of(run, "stages/sabotage/last.safetensors"))


@pytest.mark.parametrize(
    ("stage", "kept", "changed"),
    [
        ({"strategy": "linear_probe"}, "backbone", "head"),
        ({"strategy": "supervised", "freeze": True}, "backbone", "head"),
        ({"strategy": "supervised", "freeze": "2"}, ("backbone.0", "backbone.1", "backbone.2"), "backbone.3"),
    ],
)
def test_frozen_layers_keep_every_tensor(photos, encoder, stage, kept, changed):
    run = vx.run(tiny_recipe(photos, stage | {"init": str(encoder.folder / "model.safetensors")}))
    before, after = weights_of(encoder), weights_of(run)
    assert all(torch.equal(before[key], after[key]) for key in before if key.startswith(kept))
    assert not any(torch.equal(before[key], after[key]) for key in before if key.startswith(changed))


def test_frozen_statistics_stay_while_weights_train(photos, encoder):
    run = vx.run(
        tiny_recipe(
            photos, {"strategy": "supervised", "freeze_statistics": True, "init": str(encoder.folder)}
        )
    )
    before, after = weights_of(encoder), weights_of(run)
    assert torch.equal(before["backbone.0.2.running_mean"], after["backbone.0.2.running_mean"])
    assert not torch.equal(before["backbone.0.2.weight"], after["backbone.0.2.weight"])


def test_a_stage_can_start_from_an_earlier_one(photos):
    run = vx.run(tiny_recipe(photos, "simclr", "supervised", {"strategy": "linear_probe", "init": "simclr"}))
    key = "backbone.0.0.weight"
    assert torch.equal(weights_of(run)[key], weights_of(run, "stages/simclr/best.safetensors")[key])


def test_local_weights_load_strictly(photos, encoder):
    weights = resnet18().state_dict()
    torch.save(weights, "good.pth")
    recipe = tiny_recipe(photos, "linear_probe", model={"name": "resnet", "pretrained": "good.pth"})
    run = vx.run(recipe)
    assert torch.equal(weights_of(run)["backbone.conv1.weight"], weights["conv1.weight"])
    Path("good.pth").unlink()
    assert vx.evaluate(run)["accuracy"] == run.accuracy()
    weights |= {"conv1.weight": torch.zeros(2), "extra": torch.zeros(1)}
    del weights["bn1.bias"]
    save_file(weights, "bad.safetensors")
    with pytest.raises(
        vx.UserError, match=r"(?s)missing: bn1.bias.*unexpected: extra.*conv1.weight is \[2\]"
    ):
        vx.run(recipe, {"model.pretrained": "bad.safetensors"})
    with pytest.raises(vx.UserError, match="don't fit"):
        vx.run(recipe, {"model.pretrained": False, "stage.linear_probe.init": encoder.folder})
    with pytest.raises(vx.UserError, match=r"(?s)Couldn't get the pretrained weights.*quickstart"):
        vx.run(recipe, {"model.pretrained": True})


def test_a_later_stages_fault_is_found_before_any_training(photos):
    with pytest.raises(vx.UserError, match=r"stage\.self_training: This strategy needs unlabelled"):
        vx.run(tiny_recipe(photos, "supervised", "self_training"), out="run")
    assert not Path("run").exists()


def test_a_nan_loss_stops_with_a_hint_and_keeps_the_checkpoint(photos):
    @vx.strategies.register("explodes")
    class Explodes(vx.Strategy):
        def before_epoch(self, epoch):
            self.scale = math.nan if epoch.number == 3 else 1

        def forward(self, batch):
            return self.model(batch.images).square().mean() * self.scale

    with pytest.raises(vx.UserError, match=r"NaN .* epoch 3. Lower optimizer.lr"):
        vx.run(tiny_recipe(photos, "explodes"), out="run")
    assert all(
        value.isfinite().all() for value in weights_of("run", "stages/explodes/best.safetensors").values()
    )
    assert Path("run/stages/explodes/checkpoint.pt").exists() and not Path("run/result.json").exists()


def test_a_strategy_sees_no_held_out_image_and_no_hidden_label(photos):
    tasks = []

    @vx.strategies.register("spy")
    class Spy(vx.strategies.load("supervised")):
        def streams(self):
            tasks.append(self.task)
            return super().streams()

    run = vx.run(tiny_recipe(photos, "spy"), {"split.labels_per_class": 2})
    parts = list(split_of(run).values())
    assert (len(tasks[0].labeled), len(tasks[0].unlabeled)) == (
        parts.count("train"),
        parts.count("unlabeled"),
    )
    assert len(tasks[0].labeled) == 6 and (tasks[0].unlabeled.labels == -1).all()


def test_averaged_weights_cover_batchnorm():
    network = nn.BatchNorm1d(2)
    averaged = vx.Averaged(network, decay=0.9).train()
    averaged.updates.fill_(1000)
    network.running_mean.fill_(10)
    averaged.update(network)
    averaged(torch.randn(4, 2))
    assert averaged.module.running_mean.tolist() == pytest.approx([1, 1])


def test_an_average_can_use_each_batchs_statistics_while_it_trains():
    averaged, rows = vx.Averaged(nn.BatchNorm1d(2), 0.9, batch_statistics=True), torch.randn(50, 2) + 5
    assert averaged.eval()(rows).mean() > 4 and averaged.train()(rows).mean().abs() < 1e-4


def test_tensorboard(photos):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = vx.run(tiny_recipe(photos, tensorboard=True))
    logged = EventAccumulator(str(run.folder / "tensorboard")).Reload().Scalars("supervised/loss")
    assert [event.value for event in logged] == pytest.approx([line["loss"] for line in run.metrics()])


def test_a_vit_sees_the_edges_of_an_image_that_its_patches_dont_divide(photos):
    model = {"name": "timm", "architecture": "test_vit", "pretrained": False}
    classifier = vx.load(
        vx.run(tiny_recipe(photos, model=model), {"train.image_size": 40, "train.epochs": 1})
    )
    plain, marked = np.zeros((2, 40, 40, 3), np.uint8)
    marked[-3:, -3:] = 255
    first, second = (row for _, row in classifier.features([plain, marked]))
    assert not torch.equal(first, second)


def test_a_resnet_on_tiny_images_avoids_the_faulty_bfloat16_kernel(photos):
    settings = {"train.precision": "bfloat16", "train.epochs": 1, "device": "cpu"}
    runs = [vx.run(tiny_recipe(photos, model="resnet"), settings) for _ in range(2)]
    assert runs[0].result["stages"][0]["precision"] == "float32"
    assert same_weights(*map(weights_of, runs))


def test_accumulated_batches_make_the_step_of_one_large_batch(photos):
    @vx.models.register("no_batchnorm")
    def no_batchnorm(classes):
        return vx.Model(nn.Sequential(nn.Flatten(), nn.Linear(3 * 16 * 16, 8), nn.Tanh()), 8, classes)

    recipe = tiny_recipe(photos, model="no_batchnorm", split={"validation": 0, "test": 0})
    recipe["train"] |= {"precision": "float32", "optimizer": {"name": "sgd", "lr": 0.01}}
    whole = vx.run(recipe, {"train.batch_size": 10})
    parts = vx.run(recipe, {"train.batch_size": 5, "train.accumulate": 2})
    torch.testing.assert_close(weights_of(parts), weights_of(whole))
    for key in ("loss", "steps", "images"):
        assert [x[key] for x in parts.metrics()] == pytest.approx([x[key] for x in whole.metrics()], rel=1e-4)


def test_training_views_can_be_smaller_than_the_scored_images(photos):
    sides = set()

    @vx.models.register("watched")
    def watched(classes):
        model = vx.models.load("small_net")(classes, 16, width=4)
        model.backbone.register_forward_pre_hook(
            lambda net, given: sides.add((net.training, given[0].shape[3]))
        )
        return model

    stages = ("simclr", {"strategy": "supervised", "augment": {"crop": [1, 1], "flip": 0}})
    run = vx.run(tiny_recipe(photos, *stages, model="watched"), {"train.view_size": 8})
    assert {side for training, side in sides if training} == {8} and vx.load(run).card.image_size == 16
    with pytest.raises(vx.UserError, match="view_size of 16"):
        vx.run(tiny_recipe(photos, model="food11_cnn"), {"train.image_size": 32, "train.view_size": 16})


def test_three_plain_colours_are_learnt_with_every_default_and_in_few_steps():
    random = np.random.default_rng(0)
    for channel, name in enumerate(("red", "green", "blue")):
        Path("data", name).mkdir(parents=True)
        for number in range(14):
            pixels = 200 * np.eye(3)[channel] + random.integers(0, 40, (16, 16, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(f"data/{name}/{number}.png")
    recipe = {"dataset": {"name": "folder", "root": "data"}, "model": {"name": "small_net", "width": 8}}
    usual, short = (vx.run(recipe, {"train.image_size": 16} | more) for more in ({}, {"train.min_steps": 1}))
    assert usual.accuracy() == short.accuracy() == 1
    assert [run.result["stages"][0]["steps"] for run in (usual, short)] == [200, 10]


def test_fresh_statistics_are_a_weighted_mean_of_the_batches_alone():
    torch.manual_seed(0)
    layer, batches = nn.BatchNorm1d(2), 0.01 * torch.randn(3, 8, 2) + 5
    with fresh_statistics(layer):
        for batch in batches:
            layer(batch)
    weights = torch.tensor([0.81, 0.9, 1]) / 2.71
    torch.testing.assert_close(layer.running_mean, weights @ batches.mean(1))
    torch.testing.assert_close(layer.running_var, weights @ batches.var(1), atol=1e-6, rtol=0)


def test_only_weight_matrices_decay_and_a_pretraining_stage_lowers_the_backbones_rate(photos):
    model = {"name": "timm", "architecture": "test_vit", "pretrained": False}
    recipe = load_recipe(tiny_recipe(photos, "simclr", "supervised", model=model))
    data = Data(recipe)
    first = set_up(recipe, data, recipe.stages[0], {})
    second = set_up(
        recipe, data, recipe.stages[1], {"simclr": Saved(first.card, first.strategy.model.state_dict())}
    )
    optimizer = build_optimizer(
        second.strategy, second.stage.train.optimizer, second.learner.start.pretrained, torch.float32
    )
    groups = {p: group for group in optimizer.param_groups for p in group["params"]}
    for name, parameter in second.strategy.model.named_parameters():
        is_matrix = name.endswith("weight") and "norm" not in name
        assert groups[parameter]["weight_decay"] == 0.01 * is_matrix, name
        assert groups[parameter]["peak_lr"] == (0.002 if name.startswith("backbone") else 0.02)
