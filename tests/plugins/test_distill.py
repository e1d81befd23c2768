from pathlib import Path

import pytest
import torch
from torchvision.models import resnet18

import vx
from helpers import cli, same_weights, tiny_recipe, weights_of, write_photos
from vx.workspace import planning

TEACHER = {"name": "big", "strategy": "supervised", "min_steps": 10, "image_size": 24}


def student(teacher, **options):
    strategy = {"name": "distill", "teacher": teacher, **options}
    return {"name": "small", "strategy": strategy, "model": {"width": 2}, "min_steps": 15}


def test_a_student_learns_the_teachers_answers_and_the_run_compares_their_costs(photos):
    run = vx.run(tiny_recipe(photos, TEACHER, student("big")), {"split.labels_per_class": 2})
    small, big = run.result["costs"]
    assert run.accuracy() > 0.9 and run.result["stages"][1]["used_unlabeled"]
    assert (small["name"], big["name"]) == ("small", "big") and small["megabytes"] < big["megabytes"] / 2
    assert "The teacher &#39;big&#39; has" in (run.folder / "report.html").read_text(encoding="utf-8")


def test_it_follows_the_teacher_where_that_is_wrong(photos):
    """The teacher has learnt other images with two classes' names swapped."""
    liar = vx.run(tiny_recipe(write_photos("swapped", 12, ["green", "blue", "red"], start=100), TEACHER))
    recipe = tiny_recipe(photos, student(str(liar.folder), answer_weight=5))
    run = vx.run(recipe, {"split.labels_per_class": 1, "split.validation": 0})
    recalls = {name: row["recall"] for name, row in run.result["test"]["per_class"].items()}
    assert recalls == {"blue": 0, "green": 0, "red": 1}


def test_a_teacher_with_other_classes_teaches_only_features(photos):
    other = vx.run(tiny_recipe(write_photos("other", 8, ["x", "y", "z"], start=100), TEACHER))
    run, twin = (vx.run(tiny_recipe(photos, student(str(other.folder), temperature=t))) for t in (1, 4))
    assert run.accuracy() > 0.9 and same_weights(weights_of(run), weights_of(twin))
    assert "other classes" in run.metrics()[0]["note"]


def test_with_no_labels_it_distils_a_pretrained_models_features():
    torch.save(resnet18().state_dict(), "resnet.pth")
    stage = student({"name": "resnet", "pretrained": "resnet.pth"}) | {"augment": {"crop": [1, 1]}}
    run = vx.run(tiny_recipe(write_photos("bare", 10, flat=True), stage))
    losses = [line["feature_loss"] for line in run.metrics() if line["epoch"]]
    assert not vx.load(run).has_head and losses[-1] < 0.8 * losses[0]


def test_init_small_writes_a_teacher_and_a_student(photos, monkeypatch):
    assert cli("init", photos, "--small", "--normal", "red").code == 0
    tiny = ["model=small_net", "stage.small.model={name='small_net', width=4}", "stage.student.epochs=2"]
    sizes = [f"stage.{name}.image_size=16" for name in ("head", "small", "student")]
    outcome = cli("run", "recipe.toml", *(word for each in tiny + sizes for word in ("--set", each)))
    assert "The model 'student' has" in outcome.out and "The teacher 'head' has" in outcome.out, outcome.err
    model = vx.load(Path("runs/recipe"))
    assert model.card.operating_point.normal == "red" and model.decision.novelty

    monkeypatch.setattr(planning, "_seconds_an_image", lambda *_: 0.01)
    short, long = (vx.check(vx.init(photos, out=f"{n}.toml", small=True, minutes=n)) for n in (2, 4))
    assert 1 < short["stage"][-1]["epochs"] < long["stage"][-1]["epochs"]
    with pytest.raises(vx.UserError, match="pretrained teacher"):
        vx.init(photos, out="scratch.toml", small=True, pretrained=False)
