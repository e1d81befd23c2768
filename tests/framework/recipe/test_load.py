import random
import tomllib
from pathlib import Path

import pytest

import vx
from helpers import tiny_recipe, write_recipe
from vx.recipe.load import load_recipe
from vx.recipe.toml import dump_recipe
from vx.runs.data import Data
from vx.runs.setup import set_up

CLEAN = '[dataset]\nname = "folder"\nroot = "data"\n\n[model]\nname = "resnet"\n'


def problems(recipe, *settings):
    with pytest.raises(vx.UserError) as error:
        vx.check(recipe, settings)
    return str(error.value)


def test_all_mistakes_come_at_once_with_their_places():
    message = problems(
        {
            "sead": 1,
            "dataset": {"name": "folder", "root": "nowhere"},
            "split": {"test": 1.5},
            "model": {"name": "resnet", "depth": 19, "pretrianed": True},
            "train": {"epochs": 0},
            "stage": [
                {"name": "a", "strategy": {"name": "simclr", "loss": {"temprature": 1}}, "schedule": "cosin"},
                {"name": "b", "strategy": "supervized", "optimizer": {"lrr": 1}, "init": "aa"},
                {
                    "name": "c",
                    "strategy": {"name": "supervised", "loss": "nt_xent"},
                    "augment": {"crop": [1, 0.5]},
                },
            ],
        }
    )
    for expected in (
        "sead: Unknown setting. Did you mean 'seed'?",
        "dataset.root:",
        "split.test: Should be less than 1",
        "model.depth: Should be 18, 34",
        "model.pretrianed: Unknown setting. Did you mean 'pretrained'?",
        "train.epochs:",
        "stage.a.strategy.loss.temprature: Unknown setting. Did you mean 'temperature'?",
        "Did you mean 'cosine'?",
        "stage.b.strategy.name: There is no strategy 'supervized'. Did you mean 'supervised'?",
        "stage.b.optimizer.lrr: Unknown setting. Did you mean 'lr'?",
        "stage.b.init: 'aa' is no earlier stage or file. Did you mean 'a'?",
        "stage.c.strategy.loss: 'nt_xent' compares views",
        "stage.c.augment.crop: Should be [low, high]",
    ):
        assert expected in message
    assert "has 13 problems" in message


@pytest.mark.parametrize("order", [1, -1])
def test_set_for_all_stages_beats_the_recipe_and_set_for_one_beats_that(order):
    settings = ["train.epochs=1", "stage.finetune.epochs=7", "train.optimizer.lr=0.5"][::order]
    stages = vx.check("quickstart", settings)["stage"]
    assert [stage["epochs"] for stage in stages] == [1, 7, 1]
    assert {stage["optimizer"]["lr"] for stage in stages} == {0.5}
    assert stages[1]["optimizer"]["backbone_factor"] == 0.03


def test_paths_start_at_the_recipe_but_at_the_shell_in_set(tmp_path):
    for folder in ("project/data", "data", "2026-01-31", "007", "12"):
        Path(folder).mkdir(parents=True)
    Path("project/r.toml").write_text(CLEAN)
    assert Path(vx.check("project/r.toml")["dataset"]["root"]) == tmp_path / "project/data"
    for name in ("data", "2026-01-31", "007", "12"):
        assert (
            Path(vx.check("project/r.toml", [f"dataset.root={name}"])["dataset"]["root"]) == tmp_path / name
        )


def test_a_recipe_saved_on_windows():
    Path("data").mkdir()
    Path("clean.toml").write_text(CLEAN)
    Path("windows.toml").write_bytes(
        CLEAN.replace("\n", "\r\n").replace('"data"', r"'.\data'").encode("utf-8-sig")
    )
    assert vx.check("windows.toml") == vx.check("clean.toml")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace('"data"', r'"data\train\new"'), "single quotes"),
        (CLEAN.replace('"data"', r'"C:\Users"'), "single quotes"),
        (CLEAN.replace('"data"', "\u201cdata\u201d"), "curly quotes"),
        (CLEAN.replace('"data"', "data"), "Put text in quotes"),
        (CLEAN + "pretrained = True", "lower case"),
        (CLEAN + '[stage]\nstrategy = "simclr"', "double brackets"),
        (CLEAN + "[train]\nepochs = true", "train.epochs"),
        (CLEAN + '[[stage]]\nname = "../x"\nstrategy = "simclr"', "Use up to 64 letters"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("format = 3\n" + CLEAN, "newer vx"),
        ("", "dataset: Missing"),
        ("#" * 1_000_001, "the limit"),
        ("a = " + "[" * 100_000, "levels deep"),
        ("a = " + "[" * 20 + "]" * 20, "levels deep"),
        ("a." * 400_000 + "a = 1", "levels deep"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_a_bad_file_gets_its_cause(content, cause):
    Path("r.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    assert cause in problems("r.toml")


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("epochs", "KEY=VALUE"),
        ("stage.pretrian.epochs=1", "'pretrain'"),
        ("stage.epochs=1", "stage.NAME"),
        ("train=3", "table"),
    ],
)
def test_a_bad_setting_gets_its_cause(setting, cause):
    assert cause in problems("quickstart", setting)


@pytest.mark.parametrize("seed", range(25))
def test_random_settings_arrive_and_survive_a_round_trip(seed, photos):
    draw = random.Random(seed)
    values = {
        "seed": draw.randrange(2**32),
        "split.validation": draw.random() / 2,
        "model.width": draw.randint(1, 99),
        "stage.simclr.optimizer.name": draw.choice(["sgd", "adam", "adamw"]),
        "stage.simclr.strategy.loss.temperature": 10 ** draw.uniform(-9, 9),
        "stage.simclr.augment.crop": sorted([draw.uniform(0.01, 1), draw.uniform(0.01, 1)]),
        "stage.supervised.freeze": draw.choice(["layer2", "é 猫", "a=b"]),
        "stage.supervised.strategy.loss.class_weights": draw.choice(["balanced", [1.0, 2.5]]),
    }
    chosen = dict(draw.sample(sorted(values.items()), draw.randint(1, len(values))))
    path = write_recipe("r.toml", tiny_recipe(photos, "simclr", "supervised"))
    recipe = load_recipe(path, [f"{key}={value}" for key, value in chosen.items()])
    assert recipe == load_recipe(path, chosen)
    for key, value in chosen.items():
        found = recipe.as_table()
        found["stage"] = {stage["name"]: stage for stage in found["stage"]}
        for part in key.split("."):
            found = found[part]
        assert found == value
    path.write_text(dump_recipe(recipe), encoding="utf-8")
    assert load_recipe(path) == recipe
    assert tomllib.loads(dump_recipe(recipe)) == recipe.as_table()


@pytest.mark.parametrize("name", ["फाइन ट्यून", "re\u0301glage fin", "微调"])
def test_stage_names_in_any_script(name, photos):
    recipe = tiny_recipe(
        photos, {"name": name, "strategy": "linear_probe"}, {"strategy": "supervised", "init": name}
    )
    assert vx.check(recipe, {f"stage.{name}.epochs": 2})["stage"][0]["epochs"] == 2


def test_a_strong_view_obeys_what_is_stated_and_keeps_its_meaning_from_format_1(photos):
    def strong_view(source):
        recipe = load_recipe(source, {"split.labels_per_class": 4})
        return set_up(recipe, Data(recipe), recipe.stages[0], {}).strategy.streams()[0].views[1]

    stage = {
        "strategy": {"name": "fixmatch", "strong": {"flip": 0}},
        "augment": {"crop": [0.5, 1], "flip": 0.5},
    }
    saved = vx.check(tiny_recipe(photos, stage))
    for source in (tiny_recipe(photos, stage), saved):
        assert (strong_view(source).flip, strong_view(source).crop, strong_view(source).rotate) == (
            0,
            (0.5, 1),
            30,
        )
    saved["stage"][0]["strategy"]["strong"] = vx.Augment(distort=1).model_dump(
        mode="json", exclude={"extra", "size"}
    )
    del saved["stage"][0]["augment"]["extra"]
    older = strong_view(saved | {"format": 1})
    assert (older.flip, older.crop, older.rotate, older.distort) == (0.5, (0.5, 1), 0, 1)
