import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score, f1_score

import vx
from helpers import cli, read_csv, tiny_recipe, tree, write_photos, write_recipe, write_tagged
from vx.inference.decision import Decision
from vx.targets.tags import Tags

NAMES = [f"{n}.png" for n in range(5)]
EXPECTED = {"0.png": "a;b", "1.png": "b", "2.png": "a;c", "3.png": "(none)"}


@pytest.mark.parametrize(
    "text",
    [
        "file,label\n0.png,b; a\n1.png,b\n2.png,a;c;\n3.png,none\n4.png,\n",
        'file;label\n0.png;"a;b"\n1.png;b\n2.png;"c;a"\n3.png;(none)\n',
        "0.png,a\n1.png,b\n2.png,a\n0.png,b\n2.png,c\n2.png,c\n3.png,None\n",
        "file,a,b,c\n0.png,1,1,0\n1.png,0,1,0\n2.png,1,0,1\n3.png,0,0,0\n4.png,,,\n",
    ],
)
def test_each_way_of_writing_tags_reads_the_same(text):
    Path("labels.csv").write_text(text)
    dataset = vx.read_folder(tree(*NAMES), labels="labels.csv")
    assert {s.name: s.label for s in dataset.train} == EXPECTED and dataset.classes == ["a", "b", "c"]
    assert [s.name for s in dataset.unlabeled] == ["4.png"] and "is read as tags" in dataset.notes[0]


def test_a_setting_overrides_the_reading_and_one_slip_is_no_tag():
    root = tree(*NAMES)
    Path("labels.csv").write_text("file,label\n0.png,a;b\n1.png,b\n")
    assert vx.read_folder(root, labels="labels.csv", tags=False).classes == ["a;b", "b"]
    Path("labels.csv").write_text("file,label\n0.png,cat; wild\n1.png,dog\n")
    assert vx.read_folder(root, labels="labels.csv").target == "one_class"
    Path("labels.csv").write_text("file,label\n0.png,a\n1.png,b\n0.png,b\n")
    with pytest.raises(vx.UserError, match="--tags"):
        vx.read_folder(root, labels="labels.csv")
    assert vx.read_folder(root, labels="labels.csv", tags=True).train[0].label == "a;b"

    folder = write_photos("folders", 2)
    shutil.copy(folder / "red/0.png", folder / "blue/also.png")
    labels = [sample.label for sample in vx.read_folder(folder, tags=True).train]
    assert sorted(labels) == ["blue", "blue", "blue;red", "green", "green", "red"]


@pytest.mark.parametrize("seed", range(3))
def test_scores_and_loss_match_scikit_learn_and_torch(seed):
    random, target = np.random.default_rng(seed), Tags(list("abcd"))
    truth = (random.random((80, 4)) < [0.5, 0.3, 0.1, 0.2]).astype(np.int8)
    logits = (2 * truth - 1 + random.normal(0, 1.5, truth.shape)).round().astype(np.float32)  # With ties.
    chances = target.activate(logits)
    target = target.with_thresholds(chances, truth)
    answers = target.decide(chances)[0]
    tags, expected = (
        target.score(chances, truth, list(map(str, range(80))), answers).tags,
        average_precision_score(truth, logits),
    )
    assert (
        tags.map == pytest.approx(expected) and tags.intervals["map"][0] < expected < tags.intervals["map"][1]
    )
    assert np.dot(*target.credit(logits, truth)) == pytest.approx(expected)
    assert [tags.micro_f1, tags.macro_f1] == pytest.approx(
        [f1_score(truth, answers, average=a) for a in ("micro", "macro")]
    )
    loss = vx.losses.load("cross_entropy")(torch.ones(4))(torch.from_numpy(logits), torch.from_numpy(truth))
    assert target.loss(logits, truth) == pytest.approx(loss.item(), rel=1e-5)


def recipe_for(folder, *stages):
    recipe = tiny_recipe(folder, *stages)
    recipe["dataset"]["labels"] = str(Path("labels.csv").absolute())
    return recipe


def test_an_estimate_never_uses_a_threshold_that_the_images_own_label_set():
    random, folds = np.random.default_rng(0), np.arange(40) % 5
    logits, labels = random.normal(-1, 1, (40, 30)), (random.random((40, 30)) < 0.2).astype(np.int8)

    def answers(labels):
        tags = Tags([str(n) for n in range(30)])
        decision = Decision(None, tags.with_thresholds(tags.activate(logits), labels))
        return decision.answer_out_of_fold(logits, labels, folds).encoded

    changed = answers(labels) != answers(np.where(folds[:, None] == 0, 1 - labels, labels))
    assert changed[folds > 0].any() and not changed[folds == 0].any()


def test_tags_from_training_to_onnx(trained):
    truth = write_tagged("photos", 90)
    teacher = {"name": "big", "strategy": "supervised", "min_steps": 20, "augment": {"crop": [1, 1]}}
    student = teacher | {
        "name": "small",
        "strategy": {"name": "distill", "teacher": "big"},
        "model": {"width": 3},
    }
    run = vx.run(recipe_for("photos", teacher, student, "auto_head"), {"split.validation": 0.4})
    tags = run.result["test"]["tags"]
    assert tags["map"] > 0.9 > 0.7 > tags["chance"]["map"] and tags["micro_f1"] > 0.85
    assert vx.load(run).card.thresholds == [tag["threshold"] for tag in tags["per_tag"].values()] != [0.5] * 3
    assert vx.evaluate(run)["tags"]["map"] == pytest.approx(tags["map"])
    assert "Threshold" in cli("evaluate", run.folder, "photos", "--labels", "labels.csv").out
    assert "Macro F1" in (run.folder / "report.html").read_text(encoding="utf-8")

    cli("predict", run.folder, "photos", "--out", "answers.csv", "--always-answer", "--copy-to", "sorted")
    answers = {Path(row["file"]).name: row["label"] for row in read_csv("answers.csv")}
    assert sum(answers[name] == label for name, label in truth.items()) > 63
    assert {path.name for path in Path("sorted/red").iterdir()} == {n for n in answers if "red" in answers[n]}
    name = next(name for name, label in answers.items() if label == "red")
    assert vx.explain(run, f"photos/{name}")[0].explained == "red"
    pytest.importorskip("onnxruntime")
    exported = vx.load(vx.export(run)).predict("photos", always_answer=True)
    assert {Path(answer.file).name: answer.label for answer in exported} == answers


def test_tags_through_suggest_init_audit_compare_and_check(trained):
    truth = write_tagged("photos", 90)
    Path("labels.csv").unlink()
    chosen = vx.suggest("photos", 30, model=trained, tags=True).files
    assert Path("labels.csv").read_text().startswith("file,tags\n")
    Path("labels.csv").write_text("file,tags\n" + "".join(f"{name},{truth[name]}\n" for name in chosen))
    assert len(vx.suggest("photos", 5, model=trained).files) == 5
    run = vx.run(vx.init("photos", labels="labels.csv"), ["model=small_net", "train.image_size=16"])
    assert run.result["cross_validation"]["tags"]["map"] > 0.8
    assert (
        "takes one class" in cli("check", "recipe.toml", "--set", "stage.head.strategy=label_propagation").err
    )

    wrong = next(name for name, label in truth.items() if label == "red")
    rows = (f"{name},{'blue;green' if name == wrong else label}\n" for name, label in truth.items())
    Path("labels.csv").write_text("file,label\n" + "".join(rows))
    suspect = vx.audit("photos", labels="labels.csv", model=run)["wrong_labels"][0]
    assert (suspect["file"], suspect["suggested"]) == (wrong, "red")
    write_recipe("r.toml", recipe_for("photos", "linear_probe"))
    assert "takes one class" in cli("check", "r.toml", "--set", "stage.linear_probe.strategy=fixmatch").err
    found = json.loads(cli("compare", "r.toml", "--vary", "model.width=2,8", "--seeds", 1, "--json").out)
    own = vx.Run(Path(found["variants"][0]["runs"][0])).result["validation"]["tags"]["map"]
    assert found["metric"] == "map" and found["variants"][0]["validation"]["mean"] == pytest.approx(
        own, abs=0.01
    )
