import json
from pathlib import Path

import numpy as np
import pytest

import vx
from helpers import cli, picture, tiny_recipe, write_photos, write_recipe
from vx.runs.uncertainty import Outcome, difference, summarise


def test_a_grid_is_ranked_plotted_and_reused(open_page):
    write_recipe("r.toml", tiny_recipe(write_photos("data", 24), {"strategy": "supervised", "min_steps": 8}))
    command = ("compare", "r.toml", "--seeds", 2, "--vary", "train.optimizer.lr=1e-9,0.02")
    command += ("--vary", "split.labels_per_class=4,8")
    found = json.loads(cli(*command, "--json").out)
    rows = found["variants"]
    assert ["lr=0.02" in row["name"] for row in rows] == [True, True, False, False]
    scores = [vx.Run(Path(run)).accuracy("validation") for run in rows[3]["runs"]]
    assert rows[3]["validation"]["accuracy"] == pytest.approx(np.mean(scores))
    assert "within noise" in found["verdicts"][0]
    page = open_page(Path(found["page"]))
    assert page.locator("svg.chart polyline").count() == 2 and page.locator(".plot circle").count() == 4

    again = cli(*command)
    assert again.err.count("reusing") == 8 and "Stage 1" not in again.err and "95% interval" in again.out
    picture(0, 99).save("data/blue/0.png")
    assert (
        "reusing"
        not in cli(
            "compare",
            "r.toml",
            "--seeds",
            1,
            "--set",
            "split.labels_per_class=4",
            "--set",
            "train.optimizer.lr=0.02",
        ).err
    )


def test_did_the_unlabelled_images_help(photos):
    stages = ("simclr", "fixmatch", "self_training", "label_propagation")
    found = vx.compare(
        tiny_recipe(photos, *stages), {"split.labels_per_class": 2}, seeds=1, without_unlabeled=True
    )
    results = {row["used_unlabeled"]: vx.Run(Path(row["runs"][0])).result for row in found["variants"]}
    assert results[False]["images"]["unlabeled"] == 0
    assert results[False]["stages"][0]["steps"] == results[True]["stages"][0]["steps"]
    assert any("Did the unlabelled images help 'recipe'?" in verdict for verdict in found["verdicts"])


def test_runs_that_dont_compare_are_refused(photos):
    recipe = tiny_recipe(photos, "linear_probe")
    with pytest.raises(vx.UserError, match="different images"):
        vx.compare(recipe, seeds=1, vary={"split.validation": [0.2, 0.4]})
    with pytest.raises(vx.UserError, match="ranked on validation"):
        vx.compare(tiny_recipe(photos), {"split.validation": 0}, seeds=1)
    with pytest.raises(vx.UserError, match="Did you mean 'epochs'"):
        vx.compare(recipe, vary=["train.epoch=1,2"])


def test_equal_methods_are_seldom_told_apart_and_unequal_ones_are():
    random = np.random.default_rng(0)

    def runs(accuracy):
        """Three seeds that answer alike, as a probe's do: only the images' luck is left."""
        return [
            {i: Outcome("a", str(i), hit) for i, hit in enumerate((random.random(200) < accuracy).tolist())}
        ] * 3

    false_alarms = sum(
        abs(gap) > noise for gap, noise in (difference(runs(0.8), runs(0.8), "score") for _ in range(200))
    )
    assert false_alarms <= 16
    gap, noise = difference(runs(0.9), runs(0.6), "score")
    assert gap > noise
    assert (
        sum(low < 0.8 < high for low, high in (summarise(runs(0.8), "score").interval for _ in range(200)))
        >= 182
    )


def test_each_variant_is_set_against_its_own_twin(photos):
    recipes = [
        write_recipe("a.toml", tiny_recipe(photos)),
        write_recipe("b.toml", tiny_recipe(photos, "fixmatch")),
    ]
    found = vx.compare(
        recipes, {"split.labels_per_class": 4}, seeds=1, without_unlabeled=True, metric="balanced_accuracy"
    )
    means = {row["name"]: row["validation"]["balanced_accuracy"] for row in found["variants"]}
    (verdict,) = (text for text in found["verdicts"] if text.startswith("Did"))
    assert means.keys() == {"a", "b", "b, labels only"} and list(means.values()) == sorted(
        means.values(), reverse=True
    )
    assert "help 'b'?" in verdict and f"{100 * (means['b'] - means['b, labels only']):+.1f}" in verdict
    assert "Did you mean 'accuracy'" in cli("compare", "a.toml", "--metric", "acuracy").err


def test_a_recipe_that_no_seed_enters_runs_once(photos, encoder):
    fixed = tiny_recipe(photos, {"strategy": "linear_probe", "init": str(encoder.folder)})
    recipes = [
        write_recipe("fixed.toml", fixed),
        write_recipe("random.toml", tiny_recipe(photos, "linear_probe")),
    ]
    found = vx.compare(recipes, seeds=3)
    assert {row["name"]: len(row["runs"]) for row in found["variants"]} == {"fixed": 1, "random": 3}


def test_editing_a_plugins_helper_trains_again(photos, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("my_helpers.py").write_text("def scale():\n    return 1\n")
    Path("mine.py").write_text(
        "import vx\nfrom my_helpers import scale\n\n@vx.losses.register('scaled')\n"
        "class Scaled(vx.losses.load('focal')):\n"
        "    def forward(self, *given):\n        return scale() * super().forward(*given)\n"
    )
    write_recipe("r.toml", tiny_recipe(photos, {"strategy": {"name": "supervised", "loss": "scaled"}}))
    command = ("--plugin", "mine.py", "compare", "r.toml", "--seeds", 1)
    assert cli(*command).code == 0 and "reusing" in cli(*command).err
    Path("my_helpers.py").write_text("def scale():\n    return 2\n")
    assert "Stage 1" in cli(*command).err
