import json
import tomllib
from pathlib import Path

import pytest
from PIL import Image
from rich.console import Console

import vx
from helpers import cli, tiny_recipe, write_photos, write_recipe
from vx.console import wrapped


def test_run_puts_results_on_stdout_and_progress_on_stderr(photos):
    write_recipe("mine.toml", tiny_recipe(photos))
    first, second = cli("run", "mine.toml"), cli("run", "mine.toml", "--set", "train.epochs=1")
    assert first.code == second.code == 0
    assert "Test accuracy" in first.out and str(Path("runs/mine")) in first.out
    assert "epoch 3/3" in first.err and "\x1b" not in first.err + first.out
    runs = json.loads(cli("list", "runs", "--json").out)
    assert [(Path(run["folder"]).name, run["status"]) for run in runs] == [
        ("mine", "finished"),
        ("mine-2", "finished"),
    ]
    assert "mine-2" in cli("list", "runs").out


def test_a_mistake_is_one_message_and_exit_code_2_and_leaves_no_folder():
    outcome = cli("run", "quickstrat")
    assert (outcome.code, outcome.out) == (2, "") and "Did you mean 'quickstart'?" in outcome.err
    assert cli("run", "quickstart", "--set", "train.epoch=1").code == 2
    assert cli("run", "food11_cnn").code == 2
    assert not list(Path("runs").glob("*"))


def test_list_and_show():
    plugins = json.loads(cli("list", "plugins", "--json").out)
    assert all(plugin["summary"] for plugin in plugins)
    assert {"simclr", "food11", "focal", "resnet"} <= {plugin["name"] for plugin in plugins}
    for plugin in plugins:
        assert plugin["summary"] in " ".join(cli("show", f"{plugin['kind']}/{plugin['name']}").out.split())
    assert "neighbours: integer = 1" in cli("show", "simclr").out
    assert "simclr" in cli("show", "strategies/simclear").err
    assert tomllib.loads(cli("show", "recipes/quickstart").out)["dataset"]["name"] == "digits"


def test_every_bundled_recipe_is_valid_under_both_names():
    recipes = json.loads(cli("list", "recipes", "--json").out)
    assert len(recipes) >= 7
    for recipe in recipes:
        assert recipe["summary"]
        assert tomllib.loads(cli("check", recipe["name"]).out) == vx.check(f"recipes/{recipe['name']}.toml")


def test_preview_draws_different_views(photos):
    assert cli("preview", write_recipe("r.toml", tiny_recipe(photos, "simclr"))).code == 0
    with Image.open("preview.png") as sheet:
        tiles = {sheet.crop((4 + 132 * i, 4, 132 * (i + 1), 132)).tobytes() for i in range(8)}
    assert len(tiles) == 8


def test_a_plugin_file_registers_components(photos):
    Path("mine.py").write_text(
        "import vx\nfrom torch import nn\n"
        "@vx.models.register('flat')\n"
        "def flat(classes, image_size):\n"
        "    return vx.Model(nn.Flatten(), 3 * image_size**2, classes)\n"
    )
    write_recipe("r.toml", tiny_recipe(photos, "linear_probe", model="flat"))
    assert cli("--plugin", "mine.py", "run", "r.toml", "--out", "run").code == 0
    assert vx.Run(Path("run")).accuracy() == 1
    vx.models._registered.clear()
    with pytest.raises(vx.UserError, match=r"needs the model plugin 'flat'.*--plugin"):
        vx.load("run")


def test_class_names_stay_text_in_the_terminal_and_in_spreadsheets():
    names = ["=1+1", "[red]x", "\x1b[31m猫"]
    run = vx.run(tiny_recipe(write_photos("photos", 6, names), "linear_probe"), out="run")
    for command in (
        ("evaluate", run.folder),
        ("predict", run.folder, "photos", "--top-k", "3"),
        ("audit", "photos"),
    ):
        shown = cli(*command).out
        assert "[red]x" in shown and "\\x1b[31m猫" in shown and "\x1b" not in shown
    cli("predict", run.folder, "photos", "--out", "p.csv")
    for sheet in ("p.csv", "run/splits.csv", "run/predictions.csv"):
        text = Path(sheet).read_text(encoding="utf-8")
        assert ",'=1+1" in text and ",=" not in text and "\n=" not in text


def test_options_in_the_wrong_place_get_a_hint():
    assert "--set train.batch_size=VALUE" in cli("run", "quickstart", "--batch-size", 4).err
    assert "--set train.optimizer.lr=VALUE" in cli("compare", "quickstart", "--lr=0.1").err
    assert "goes before the command" in cli("run", "quickstart", "--plugin", "mine.py").err
    assert "Did you mean 'run'?" in cli("train").err and "'predict'" in cli("predcit").err
    outcome = cli("report", "run", "--epochs", 4)
    assert outcome.code == 2 and "No such option" in outcome.err


def test_a_cross_validated_estimate_is_listed_as_one(photos):
    vx.run(tiny_recipe(photos, "linear_probe", split={"validation": 0, "test": 0}))
    assert "% (cross-validated)" in cli("list", "runs").out


def test_a_terminal_gets_lines_broken_between_words_and_commands_whole():
    text, command = "  " + "word " * 30, "  vx run " + "long " * 30
    *lines, last = wrapped(f"{text}\n{command}", Console(force_terminal=True, width=40)).split("\n")
    assert last == command and all(line.startswith("  word") and len(line) <= 40 for line in lines)
    assert "".join(lines).split() == text.split()
