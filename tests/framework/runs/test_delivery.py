"""Operating points, the choice among stages, and the estimate."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn import metrics

import vx
from helpers import cli, read_csv, tiny_recipe, write_photos
from vx.targets.curves import groups_needed, roc, threshold_for
from vx.workspace import planning

NO_SPLITS = {"validation": 0, "test": 0}


@pytest.fixture(autouse=True)
def pixel_models():
    @vx.models.register("pixels")
    def pixels(classes, image_size, *, channels: int = 3):
        """With no channels, it sees only noise."""
        select = torch.nn.Conv2d(3, 3, 1, bias=False)
        select.weight.data = torch.diag(torch.arange(3) >= 2 - channels).float().view(3, 3, 1, 1)
        layers = torch.nn.Sequential(select, torch.nn.AdaptiveAvgPool2d(2), torch.nn.Flatten())
        return vx.Model(layers, 12, classes)


def write_overlapping(root, sizes, seed):
    """Classes that differ in red and green, by about as much as their images do."""
    random = np.random.default_rng(seed)
    for (name, count), tint in zip(sizes.items(), ((0, 0, 0), (30, 0, 0), (0, 30, 0)), strict=False):
        Path(root, name).mkdir(parents=True)
        for number in range(count):
            colours = 110 + np.array(tint) + random.normal(0, 24, (2, 2, 3))
            Image.fromarray(colours.clip(0, 255).astype(np.uint8)).save(
                Path(root, name, f"{name}{number}.png")
            )
    return Path(root)


def recipe(root, *stages, **tables):
    split = NO_SPLITS | {"find_groups": False}
    return (
        tiny_recipe(root, *stages or ["auto_head"], model="pixels", train={"image_size": 4}, split=split)
        | tables
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_curve_is_scikit_learns_also_with_ties(seed):
    torch.manual_seed(seed)
    truth = torch.rand(300) < 0.3
    chances = (torch.randn(300) + truth).sigmoid().round(decimals=seed + 1)
    area, points = roc(chances, truth)
    assert area == pytest.approx(metrics.roc_auc_score(truth, chances))
    expected = np.stack(metrics.roc_curve(truth, chances, drop_intermediate=False)[:2], 1)
    assert all(np.abs(expected - point).sum(1).min() < 2e-4 for point in points)
    assert points[0] == [0, 0] and points[-1] == [1, 1] and roc(chances, truth & False) == (None, [])


@pytest.mark.parametrize(("groups", "shots"), [(groups_needed(0.95), 1), (60, 5), (400, 1)])
def test_the_threshold_catches_its_share_four_times_in_five(groups, shots):
    torch.manual_seed(0)
    caught = np.array(
        [1 - threshold_for(torch.rand(groups).repeat(shots), groups, 0.95) for _ in range(1000)]
    )
    assert 0.77 < (caught >= 0.95).mean() < 0.9


def test_an_operating_point_from_init_to_predict():
    folder = write_overlapping("parts", {"good": 240, "crack": 60, "dent": 60}, 0)
    new = write_overlapping("new", {"good": 150, "crack": 100, "dent": 100}, 1)
    assert "Did you mean" in cli("init", folder, "--normal", "Good").err
    assert "--normal" in cli("init", folder, "--recall", 0.9).err
    assert "write 0.95" in cli("init", folder, "--normal", "good", "--recall", 95).err
    assert cli("init", folder, "--normal", "good", "--recall", 0.95).code == 0
    settings = ["--set", "model=pixels", "--set", "train.image_size=4", "--set", "split.find_groups=false"]
    assert "false alarm" in cli("run", "recipe.toml", "--out", "run", *settings).out
    point = vx.evaluate("run", new)["operating_point"]
    plain = vx.evaluate(vx.run(recipe(folder)), new)
    assert point["sensitivity"] > 0.9 > 1 - sum(row[2] for row in plain["confusion"][:2]) / 200
    answers = vx.load("run").predict(new, always_answer=True)
    assert point["false_alarms"] == sum(a.label != "good" and "good" in Path(a.file).name for a in answers)
    assert point["missed"] == sum(a.label == "good" and "good" not in Path(a.file).name for a in answers)
    for row in read_csv("run/predictions.csv"):
        if abs((others := 1 - float(row["p_good"])) - point["threshold"]) > 1e-3:
            assert (row["predicted"] != "good") == (others > point["threshold"])
    assert "All the others against good" in Path("run/report.html").read_text(encoding="utf-8")


def test_a_threshold_never_misses_what_the_likeliest_class_would_catch(photos):
    run = vx.run(recipe(photos, delivery={"normal": "green", "recall": 0.8}))
    assert vx.evaluate(run, write_photos("new", 30, start=100))["operating_point"]["missed"] == 0


def test_a_head_is_calibrated_also_beside_a_test_split():
    folder = write_overlapping("parts", {"a": 80, "b": 80}, 0)
    run = vx.run(recipe(folder), {"split.test": 0.2})
    assert vx.load(run).card.temperature != 1 and run.accuracy("test") > 0.7


def test_a_threshold_that_cant_be_set_is_refused_before_training(photos):
    with pytest.raises(vx.UserError, match="no class 'grey'"):
        vx.run(tiny_recipe(photos, delivery={"normal": "grey"}), out="run")
    with pytest.raises(vx.UserError, match="can't be cross-validated"):
        vx.run(tiny_recipe(photos, delivery={"normal": "red"}, split=NO_SPLITS), out="run")
    with pytest.raises(vx.UserError, match="no stage 'other'"):
        vx.check(tiny_recipe(photos, delivery={"best_of": ["other"]}))
    assert not Path("run/stages").exists()


@pytest.mark.parametrize("split", [NO_SPLITS, {"validation": 0.3, "test": 0.2}])
def test_a_later_stage_is_delivered_only_if_it_scores_better(split):
    folder = write_overlapping("parts", {"a": 80, "b": 80, "c": 80}, 0)
    stages = [
        {"name": name, "strategy": "auto_head", "model": {"channels": channels}}
        for name, channels in (("blind", 0), ("best", 2), ("worse", 1))
    ]
    tables = recipe(folder, *stages, delivery={"best_of": ["blind", "best", "worse"]})
    run = vx.run(tables, {"split": split})
    assert run.result["delivered"] == "best" and vx.load(run).card.model["channels"] == 2
    assert "'worse' is not kept" in " ".join(run.result["notes"])
    before = (run.folder / "model.safetensors").read_bytes()
    (run.folder / "result.json").unlink()
    vx.run(tables, {"split": split}, out=run.folder, resume=True)
    assert (run.folder / "model.safetensors").read_bytes() == before


def test_a_tuned_backbone_is_judged_only_on_what_it_held_back(photos):
    stages = "linear_probe", {"strategy": "supervised", "hold_back": 0.3}, "auto_head"
    run = vx.run(tiny_recipe(photos, *stages, split=NO_SPLITS))
    provenance, judged = vx.load(run).card.provenance, run.result["cross_validation"]["images"]
    assert run.metrics()[1]["train_accuracy"] < 0.9  # The probe's head knew every label, and is dropped.
    assert 6 < judged < 30 and len(provenance.labeled) == 2 * (60 - judged)
    assert len(provenance.labeled | provenance.head) == 2 * 60


def test_the_estimate_isnt_misled_by_hard_labels_and_says_when_more_would_help():
    sizes = {"a": 150, "b": 150}
    folder, new = write_overlapping("parts", sizes, 0), write_overlapping("new", sizes, 1)
    full = vx.run(recipe(folder))
    truth, estimate = vx.evaluate(full, new)["accuracy"], full.result["cross_validation"]
    assert estimate["interval"][0] < truth < estimate["interval"][1] < estimate["interval"][0] + 0.12
    assert "would add little" in estimate["advice"][-1]

    rows = []
    for count in (10, 20, 20):
        files = vx.suggest(folder, count, model=full, layout="flat", out="hard.csv").files
        rows += [f"{file},{file[0]}\n" for file in files]
        Path("hard.csv").write_text("file,label\n" + "".join(rows))
    run = vx.run(recipe(folder), {"dataset.labels": "hard.csv", "dataset.layout": "flat"})
    truth, estimate = vx.evaluate(run, new)["accuracy"], run.result["cross_validation"]
    own = np.trace(estimate["confusion"]) / 50
    assert estimate["interval"][0] < truth < estimate["interval"][1]
    assert abs(estimate["accuracy"] - truth) < truth - own
    Path("hard.csv").write_text("file,label\n" + "".join(rows[:10]))
    run = vx.run(recipe(folder), {"dataset.labels": "hard.csv", "dataset.layout": "flat"})
    advice = run.result["cross_validation"]["advice"]
    assert "too few" in " ".join(advice) and "should help" in advice[-1]


def test_minutes_buy_more_trials_and_the_recipe_runs(photos, monkeypatch):
    monkeypatch.setattr(planning, "_seconds_an_image", lambda name, *_: 3.0 if "base" in name else 1.0)
    monkeypatch.setattr(planning, "TUNING_LABELS", 50)

    def stages(minutes):
        checked = vx.check(vx.init(photos, out=f"{minutes}.toml", minutes=minutes))
        return {stage["name"]: stage["image_size"] for stage in checked["stage"]}

    assert stages(1) == {"head": 280} and stages(2.5) == {"head": 280, "larger": 224}
    assert list(stages(30)) == ["head", "larger", "sharper", "finetune", "tuned"]
    assert "above 0" in cli("init", photos, "--minutes", 0).err
    small = {
        f"stage.{name}.model": {"name": "small_net", "width": 4} for name in ("larger", "sharper", "finetune")
    }
    run = vx.run("30.toml", small | {"model": "small_net", "train.image_size": 16, "train.epochs": 1})
    assert run.result["delivered"] == "head" and sum("not kept" in note for note in run.result["notes"]) == 3
