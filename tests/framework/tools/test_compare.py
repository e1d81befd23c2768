import json
from pathlib import Path

import numpy as np
import pytest

import vx
from helpers import cli, picture, tiny_recipe, write_photos, write_recipe
from vx.tools.uncertainty import difference, summarise


def test_a_grid_is_ranked_plotted_and_reused(open_page):
    write_recipe("r.toml", tiny_recipe(write_photos("data", 24), {"strategy": "supervised", "min_steps": 8}))
    command = ("compare", "r.toml", "--seeds", 2, "--vary", "train.optimizer.lr=1e-9,0.02")
    command += ("--vary", "split.labels_per_class=4,8")
    found = json.loads(cli(*command, "--json").out)
    rows = found["variants"]
    assert ["lr=0.02" in row["name"] for row in rows] == [True, True, False, False]
    scores = [vx.Run(Path(run)).accuracy("validation") for run in rows[3]["runs"]]
    assert rows[3]["validation"]["mean"] == pytest.approx(np.mean(scores))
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
    assert any("Did the unlabelled images help, at 6 labels?" in verdict for verdict in found["verdicts"])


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
        return [dict(enumerate((random.random(200) < accuracy).tolist()))] * 3

    false_alarms = sum(
        abs(gap) > noise for gap, noise in (difference(runs(0.8), runs(0.8)) for _ in range(200))
    )
    assert false_alarms <= 16
    gap, noise = difference(runs(0.9), runs(0.6))
    assert gap > noise
    assert (
        sum(low < 0.8 < high for low, high in (summarise(runs(0.8))["interval"] for _ in range(200))) >= 182
    )
