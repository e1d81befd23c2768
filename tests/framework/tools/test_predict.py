import json
import shutil
from collections import Counter
from itertools import chain, count, islice, repeat
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import vx
from helpers import cli, picture, read_csv, tiny_recipe, write_photos
from vx.data.decode import Decoder
from vx.runs.model_file import read_model, write_model


def test_predict_repeats_the_runs_own_answers_for_any_kind_of_input(trained, photos):
    rows = read_csv(trained.folder / "predictions.csv")
    paths = [photos / row["file"] for row in rows]
    for inputs in (
        paths,
        map(str, paths),
        [Image.open(p) for p in paths],
        np.stack([Image.open(p) for p in paths]),
    ):
        answers = vx.load(trained).predict(inputs)
        assert [a.label for a in answers] == [row["predicted"] for row in rows]
        assert [a.confidence for a in answers] == pytest.approx(
            [float(r["confidence"]) for r in rows], abs=1e-4
        )


def test_a_bad_file_shifts_no_row(trained):
    write_photos("new", 2, start=100, flat=True)
    Path("new/green_0.jpg").write_text("<html>")
    outcome = cli("predict", trained.folder, "new", "--out", "p.csv")
    rows = read_csv("p.csv")
    assert outcome.code == 0 and "green_0.jpg: not an image" in outcome.err
    assert list(rows[0]) == ["file", "label", "confidence"]
    assert [row["label"] for row in rows] == ["blue", "blue", "", "green", "green", "red", "red"]


def test_a_batch_of_only_bad_files(trained):
    Path("bad.jpg").touch()
    assert [answer.error for answer in vx.load(trained).predict("bad.jpg")] == ["an empty file"]


def test_formats_top_k_and_min_confidence(trained, photos):
    lines = cli("predict", trained.folder, photos / "red", "--json", "--top-k", 9).out.splitlines()
    answers = [json.loads(line) for line in lines]
    assert all(sum(each["confidence"] for each in a["top"]) == pytest.approx(1, abs=1e-5) for a in answers)
    middle = (min(a["confidence"] for a in answers) + max(a["confidence"] for a in answers)) / 2
    cli("predict", trained.folder, photos / "red", "--top-k", 2, "--min-confidence", middle, "--out", "p.csv")
    rows = read_csv("p.csv")
    assert [row["label"] == "unknown" for row in rows] == [a["confidence"] < middle for a in answers]
    assert {row["label"] for row in rows} == {"red", "unknown"}
    assert [row["label_2"] for row in rows] == [a["top"][1]["label"] for a in answers]
    assert [row["best_guess"] for row in rows] == [a["top"][0]["label"] for a in answers]


def test_answers_stream_from_an_endless_source(trained):
    endless = (picture(1, seed) for seed in count())
    assert {answer.label for answer in islice(vx.load(trained).stream(endless), 5)} == {"green"}


def test_cached_images_are_not_decoded_again_and_get_the_same_answers(trained, photos, monkeypatch):
    Path("bad.png").write_text("no image")
    paths = sorted(photos.glob("*/*"))
    inputs = [*paths[:30], Path("bad.png"), Image.open(paths[0]), *paths[30:]]
    expected = vx.load(trained).predict(inputs, probabilities=True)
    vx.embed(trained, paths[::2])
    decoded, decode = [], Decoder.__call__
    monkeypatch.setattr(Decoder, "__call__", lambda self, s, **o: decoded.append(s) or decode(self, s, **o))
    assert vx.load(trained).predict(inputs, probabilities=True) == expected
    assert {each for each in decoded if isinstance(each, Path)} == {Path("bad.png"), *paths[1::2]}
    endless = chain([paths[1]], repeat(paths[0]))
    assert next(vx.load(trained).stream(endless)).label == expected[1].label


def test_mistakes_keep_an_earlier_file(trained, encoder, photos):
    cli("predict", trained.folder, photos, "--out", "p.csv")
    earlier = Path("p.csv").read_text()
    Path("empty").mkdir()
    for run, path, cause in (
        (encoder, photos, "no trained head"),
        (trained, "nowhere", "doesn't exist"),
        (trained, "empty", "no readable"),
    ):
        outcome = cli("predict", run.folder, path, "--out", "p.csv")
        assert outcome.code == 2 and cause in outcome.err
    assert Path("p.csv").read_text() == earlier


def test_evaluate_reproduces_the_runs_score(trained, encoder):
    for run in (trained, encoder):
        scores = json.loads(cli("evaluate", run.folder, "--json").out)
        assert all(scores[key] == run.result["test"][key] for key in ("accuracy", "interval", "confusion"))
    assert "by kNN" in cli("evaluate", encoder.folder).out


def test_evaluate_matches_a_folders_classes_by_name(trained, photos):
    write_photos("new", 3, start=100)
    shutil.rmtree("new/blue")
    scores = vx.evaluate(trained, "new")
    assert scores["confusion"] == [[0, 0, 0], [0, 3, 0], [0, 0, 3]] and scores["balanced_accuracy"] == 1
    Path("labels.csv").write_text("file,label\nred/100.png,green\nred/101.png,red")
    assert vx.evaluate(trained, "new", labels="labels.csv", layout="flat")["accuracy"] == 0.5
    mixed = vx.evaluate(trained, photos)
    assert (mixed["trained_on"], mixed["unseen"]["images"], mixed["images"]) == (12, 48, 60)
    Path("new/red").rename("new/Red")
    with pytest.raises(vx.UserError, match=r"no class 'Red'\. Did you mean 'red'"):
        vx.evaluate(trained, "new")


def test_evaluate_scores_the_same_images_or_refuses():
    run = vx.run(tiny_recipe(write_photos("data")))
    write_photos("data", start=12)
    assert vx.evaluate(run)["confusion"] == run.result["test"]["confusion"]
    write_photos("data", 12, ["red", "blue", "green"], start=0)
    for path in Path("data/red").iterdir():
        path.unlink()
    with pytest.raises(vx.UserError, match="changed or gone"):
        vx.evaluate(run)


def test_embed_writes_features_with_their_names(encoder):
    write_photos("new", 2, flat=True)
    Path("new/bad.jpg").touch()
    assert "bad.jpg" in cli("embed", encoder.folder, "new", "--out", "f.npz", "--precision", "float32").err
    saved = np.load("f.npz")
    assert saved["features"].shape == (6, 32)
    expected = [row for _, row in vx.load(encoder).features(map(Path, saved["files"]))]
    np.testing.assert_allclose(saved["features"], np.stack(expected), atol=1e-5)
    vx.embed(encoder, "new", out="f.csv")
    assert [row["file"] for row in read_csv("f.csv")] == saved["files"].tolist()


def test_evaluate_reports_a_class_that_the_model_lacks_apart(trained):
    write_photos("new", 3, ["blue", "green", "rose"], start=100)
    scores = vx.evaluate(trained, "new")
    assert scores["images"] == 6 and scores["other_classes"] == {
        "rose": {"images": 3, "taken_for": {"red": 3}, "rejected": 0}
    }
    assert "red (3)" in cli("evaluate", trained.folder, "new").out


def test_progress_reaches_a_log_file(trained, photos, monkeypatch):
    monkeypatch.setattr("vx.console.PLAIN_SECONDS", 0)
    assert "Predicting: 1 done" in cli("predict", trained.folder, photos).err
    assert "Embedding: 2%" in cli("embed", trained.folder, photos, "--out", "f.npz").err


def test_sorting_never_overwrites_stays_inside_and_can_be_repeated(trained):
    card, weights = read_model(trained.folder / "model.safetensors")
    write_model(
        Path("odd.safetensors"),
        card.model_copy(update={"classes": ["../x", "CON./../../x", "_._x"]}),
        weights,
    )
    write_photos("new", 2, start=100)
    shutil.copytree("new/red", "new/red/again")
    Path("new/sorted/_._x").mkdir(parents=True)
    Path("new/sorted/_._x/100.png").write_text("mine")
    before = {path: path.read_bytes() for path in Path().rglob("*.png")}
    for _ in range(2):
        assert (
            cli("predict", "odd.safetensors", "new", "--copy-to", "new/sorted", "--always-answer").code == 0
        )
        copies = {path: path.read_bytes() for path in Path().rglob("*.png") if path not in before}
        assert Counter(str(path.parent.relative_to("new/sorted")) for path in copies) == {
            "_._x": 4,
            "_._x-2": 2,
            "_CON._.._.._x": 2,
        }
        assert all(path.read_bytes() == content for path, content in before.items())
        next(iter(copies)).unlink()  # As if it had been interrupted.
    assert Counter(copies.values()) == Counter(before.values()) - Counter([b"mine"])

    Image.fromarray(np.eye(16, dtype=np.uint8) * 255).save("odd.png")
    vx.load(trained).predict(["odd.png"], min_confidence=1, copy_to="out")
    assert Path("out/unknown/odd.png").is_file()
    assert "would land among" in cli("predict", trained.folder, "new", "--copy-to", "new").err


def test_sorting_again_with_other_answers_puts_no_image_in_two_folders(trained):
    write_photos("new", 2, start=100, flat=True)
    assert "red: 2" in cli("predict", trained.folder, "new", "--copy-to", "sorted", "--always-answer").err
    outcome = cli("predict", trained.folder, "new", "--copy-to", "sorted", "--min-confidence", 1)
    assert outcome.code == 2 and "under two answers" in " ".join(outcome.err.split())
    assert len(list(Path("sorted").glob("*/*"))) == 6


def test_copies_among_the_originals_are_not_read_as_further_images(trained):
    write_photos("new", 2, start=100, flat=True)
    vx.load(trained).predict("new", copy_to="new/sorted", always_answer=True)
    assert len(vx.read_folder("new").samples()) == 6 == len(vx.read_folder("new/sorted").train)


def test_predictions_given_as_labels_train_but_judge_nothing_until_they_are_checked(trained, photos):
    cli("predict", trained.folder, photos, "--always-answer", "--out", "answers.csv")
    header, *rows = Path("answers.csv").read_text().splitlines()
    checked = [row.rpartition(",")[0] + "," for row in rows[::2]]
    Path("answers.csv").write_text("\n".join([header, *checked, *rows[1::2]]))
    recipe = tiny_recipe(photos, "linear_probe", split={"validation": 0, "test": 0})
    result = vx.run(recipe, {"dataset.labels": "answers.csv"}).result
    assert result["images"]["train"] == 60 and result["cross_validation"]["images"] == 30
