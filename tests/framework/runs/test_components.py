"""Options that name other components and weights, and plugins of the newer kinds."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from scipy.ndimage import gaussian_filter
from torch import nn
from torch.nn import functional as F
from torchvision.models import resnet18

import vx
from helpers import same_weights, tiny_recipe, weights_of
from vx.targets import one_class, target

TINY = {"name": "small_net", "width": 2}


@pytest.fixture
def teachers():
    seen = []

    @vx.strategies.register("imitate")
    class Imitate(vx.Strategy):
        """Learn a teacher's answers, or else its features."""

        def __init__(self, model, task, *, teacher: vx.Trained):
            super().__init__(model, task)
            seen.append(teacher)
            assert not any(parameter.requires_grad for parameter in teacher.model.parameters())
            features = task.embed(teacher.model, task.unlabeled.resized(teacher.image_size))
            answers = teacher.decision.answer(features).probabilities if teacher.decision else features[:, :3]
            self.register_buffer("answers", answers)

        def streams(self):
            return [vx.Stream(self.task.unlabeled, [self.task.augment])]

        def forward(self, batch):
            return F.cross_entropy(self.model(batch.images), self.answers[batch.positions])

    return seen


def test_a_stage_with_its_own_model_learns_from_an_earlier_one(photos, teachers):
    first = {"name": "big", "strategy": "supervised", "min_steps": 10, "image_size": 24}
    student = {"strategy": {"name": "imitate", "teacher": "big"}, "model": {"width": 2}, "min_steps": 15}
    run = vx.run(tiny_recipe(photos, first, student, "linear_probe"), {"split.labels_per_class": 4})
    assert run.result["stages"][1]["best"] > 0.9 and vx.load(run).card.model == TINY
    assert teachers[-1].image_size == 24
    assert same_weights(teachers[-1].model.state_dict(), weights_of(run, "stages/big/best.safetensors"))
    assert same_weights(weights_of(vx.run(run.folder / "recipe.toml")), weights_of(run))


def test_a_teacher_may_be_a_run_or_a_model_and_passes_on_what_it_has_seen(photos, trained, teachers):
    def recipe(teacher):
        stage = {"strategy": {"name": "imitate", "teacher": teacher}}
        return tiny_recipe(photos, stage, split={"labels_per_class": 4, "validation": 0.25, "test": 0.25})

    student = vx.run(recipe(str(trained.folder)), {"seed": 1})
    assert vx.load(student).card.provenance.labeled > vx.load(trained).card.provenance.labeled
    with pytest.raises(vx.UserError, match="images that this run holds out"):
        vx.run(recipe(str(trained.folder)), {"split.seed": 1})
    with pytest.raises(vx.UserError, match="nothing to teach"):
        vx.run(recipe(TINY))
    torch.save(resnet18().state_dict(), "resnet.pth")
    assert (
        vx.run(recipe({"name": "resnet", "pretrained": "resnet.pth"})).finished
        and teachers[-1].decision is None
    )
    with pytest.raises(vx.UserError, match="'nobody' is no earlier stage or file"):
        vx.check(recipe("nobody"))


def test_an_option_may_name_a_component_of_any_kind(photos):
    given = []

    @vx.strategies.register("pair")
    class Pair(vx.strategies.load("supervised")):
        def __init__(
            self,
            model,
            task,
            *,
            other=vx.models.default("small_net"),
            change=vx.augmentations.default("blur"),
        ):
            super().__init__(model, task, loss=nn.CrossEntropyLoss())
            given.append((other.width, change.chance))

    vx.run(
        tiny_recipe(photos, {"strategy": {"name": "pair", "other": {"width": 3}, "change": {"chance": 1}}})
    )
    assert given == [(24, 1)]


def test_views_of_several_sizes_with_an_augmentation_plugin(photos):
    shapes = set()

    @vx.augmentations.register("fill")
    class Fill(vx.Augmentation):
        def __init__(self, *, level: vx.Fraction):
            super().__init__()
            self.level = level

        def forward(self, images, draws):
            return torch.full_like(images, self.level)

    @vx.strategies.register("crops")
    class Crops(vx.Strategy):
        def streams(self):
            return [vx.Stream(self.task.labeled, [vx.Augment(flip=0.5), self.task.augment])]

        def forward(self, batch):
            shapes.add((*(view.shape[-1] for view in batch.views), batch.views[1].mean().item()))
            return sum(F.cross_entropy(self.model(view), batch.labels) for view in batch.views)

    augment = {"size": 8, "extra": ["blur", {"name": "fill", "level": 0.25}]}
    run = vx.run(tiny_recipe(photos, {"strategy": "crops", "augment": augment}))
    assert (
        shapes == {(16, 8, 0.25)} and vx.check(run.folder)["stage"][0]["augment"]["extra"][0]["chance"] == 0.5
    )
    with pytest.raises(vx.UserError, match=r"augment\.extra.*Did you mean 'blur'"):
        vx.check(tiny_recipe(photos), ['train.augment.extra=["blurr"]'])


def test_blur_matches_scipys():
    images = torch.rand(2, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    views = vx.augmentations.load("blur")(sigma=(1, 2))(images, torch.tensor([[0.1, 0.5], [0.9, 0.5]]))
    expected = gaussian_filter(images[0], (0, 1.5, 1.5), mode="mirror", radius=6)
    torch.testing.assert_close(views, torch.stack([torch.from_numpy(expected), images[1]]))


def test_an_optimizer_and_a_logger_of_ones_own(photos):
    heard = []

    @vx.optimizers.register("rmsprop")
    def rmsprop(groups, *, lr: vx.Positive = 0.01, alpha: vx.Fraction = 0.9):
        return torch.optim.RMSprop(groups, lr, alpha)

    @vx.loggers.register("ear")
    class Ear(vx.Logger):
        def __init__(self, recipe, *, word: str = ""):
            heard.append((word, recipe["stage"][0]["optimizer"]["alpha"]))

        def log(self, stage, epoch, figures):
            heard.append(figures["loss"])

        def finish(self, result):
            heard.append(result["test"]["accuracy"])

    recipe = tiny_recipe(photos, {"strategy": "supervised", "min_steps": 8}, ear={"word": "hello"})
    run = vx.run(recipe, ["train.optimizer.name=rmsprop", "train.optimizer.alpha=0.8"])
    assert heard == [("hello", 0.8), *(line["loss"] for line in run.metrics()), run.accuracy()]
    assert run.accuracy() > 0.9 and vx.check(run.folder)["ear"] == {"word": "hello"}
    with pytest.raises(vx.UserError, match=r"optimizer\.alpha: Unknown setting"):
        vx.check(recipe, ["train.optimizer.alpha=0.8"])


def test_a_strategy_that_uses_labels_without_a_head_says_so(photos):
    class Pull(vx.Strategy):
        """Pulls each image's features toward its class's corner."""

        makes_head = False

        def forward(self, batch):
            return F.cross_entropy(self.model.features(batch.images)[:, :3], batch.labels)

    vx.strategies.register("silent")(Pull)
    vx.strategies.register("pull")(type("Declared", (Pull,), {"uses_labels": True, "__doc__": "The same."}))
    with pytest.raises(AssertionError, match="uses_labels"):
        vx.testing.check_strategy("silent")
    vx.testing.check_strategy("pull")
    assert vx.run(tiny_recipe(photos, "pull")).result["scored_by"] == "knn"
    result = vx.run(tiny_recipe(photos, "pull", "linear_probe", split={"validation": 0, "test": 0})).result
    assert "cross_validation" not in result


@pytest.mark.parametrize(
    ("options", "last"),
    [
        ({"architecture": "vit_small_patch14_reg4_dinov2"}, (2, 2, 384)),
        ({"architecture": "resnet10t"}, (1, 1, 512)),
    ],
)
def test_a_model_offers_its_layers_and_patches(options, last):
    model = vx.models.load("timm")(2, 28, pretrained=False, **options).eval()
    images = torch.rand(3, 3, 28, 28)
    (layer,) = model.layers(images, model.layer_names[-1:])
    assert layer.patches.shape == (3, *last)
    torch.testing.assert_close(
        getattr(model.backbone, "norm", nn.Identity())(layer.summary), model.features(images)
    )
    with pytest.raises(vx.UserError, match="offers no layer"):
        model.layers(images, ["nowhere"])


def test_a_strategy_reads_layers_a_batch_at_a_time(photos):
    shapes = []

    @vx.strategies.register("peek")
    class Peek(vx.strategies.load("linear_probe")):
        def fit(self, features, labels):
            batches = self.task.layers(self.model, self.task.labeled[:5], self.model.layer_names[:2])
            shapes.extend(tuple(layer.patches.shape) for batch in batches for layer in batch)
            return super().fit(features, labels)

    vx.run(tiny_recipe(photos, "peek"))
    assert shapes == [(5, 8, 8, 8), (5, 4, 4, 16)]


def test_another_kind_of_label_is_one_file(photos, monkeypatch):
    """Its activation reaches the run's scores, `predict` and the model file without another change."""
    Path("kinds").mkdir()
    Path("kinds/sigmoid.py").write_text(
        f"from {one_class.__name__} import OneClass\n"
        "class TARGET(OneClass):\n    def activate(self, logits):\n        return 1 / (1 + 2.0**-logits)\n"
    )
    package = sys.modules[target.__package__]
    monkeypatch.setattr(package, "__path__", [*package.__path__, str(Path("kinds").absolute())])

    @vx.datasets.register("other")
    def other():
        dataset = vx.read_folder(photos)
        dataset.target = "sigmoid"
        return dataset

    classifier = vx.load(vx.run(tiny_recipe(photos, "linear_probe", dataset="other")))
    (answer,) = classifier.predict(photos / "red/0.png", top_k=3)
    assert classifier.card.target == "sigmoid" and answer.label == "red"
    assert sum(chance for _, chance in answer.top) != pytest.approx(1)


def test_a_card_is_read_without_torch(trained):
    script = (
        "import sys, pathlib; from vx.runs.card import read_card;"
        "print(read_card(pathlib.Path(sys.argv[1])).classes, 'torch' in sys.modules)"
    )
    out = subprocess.check_output(
        [sys.executable, "-c", script, trained.folder / "model.safetensors"], text=True
    )
    assert out == "['blue', 'green', 'red'] False\n"


def test_a_stage_that_names_its_model_starts_afresh_even_with_the_same_one(photos):
    run = vx.run(tiny_recipe(photos, "supervised", {"strategy": "linear_probe", "model": {"width": 4}}))
    assert run.result["stages"][1]["before"] is None


def test_a_teacher_that_was_swapped_for_a_leaking_one_is_refused_on_a_resume(photos, trained, teachers):
    shutil.copy(trained.folder / "model.safetensors", "teacher.safetensors")
    recipe = tiny_recipe(photos, {"strategy": {"name": "imitate", "teacher": "teacher.safetensors"}})
    run = vx.run(recipe, {"split.labels_per_class": 4})
    (run.folder / "result.json").unlink()
    shutil.copy(
        vx.run(tiny_recipe(photos), {"split.seed": 1}).folder / "model.safetensors", "teacher.safetensors"
    )
    with pytest.raises(vx.UserError, match="images that this run holds out"):
        vx.run(run.folder, out=run.folder, resume=True)


def test_an_optimizer_with_state_in_its_groups_and_options_of_its_own(photos):
    @vx.optimizers.register("slowing")
    class Slowing(torch.optim.SGD):
        """Each step is shorter than the last."""

        def __init__(self, groups, *, lr: vx.Positive = 0.1, fade: vx.Fraction = 0.9):
            super().__init__(groups, lr)
            self.fade = fade

        def step(self):
            for group in self.param_groups:
                group["scale"] = group.get("scale", 1) * self.fade
                group["lr"] *= group["scale"]
            super().step()

    vx.testing.check_optimizer("slowing")
    recipe = tiny_recipe(photos, {"strategy": "supervised", "optimizer": "adamw"})
    recipe["train"]["optimizer"] = {"name": "slowing", "fade": 0.5, "lr": 0.2}
    assert vx.check(recipe)["stage"][0]["optimizer"]["lr"] == 0.2


def test_public_functions_can_go_to_other_processes():
    assert pickle.loads(pickle.dumps(vx.evaluate)) is vx.evaluate
