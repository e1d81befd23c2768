from collections import Counter
from pathlib import Path

import pytest
import torch

import vx
from helpers import cli, picture, read_csv, tiny_recipe, write_photos
from vx.tools import init


def label_all(path):
    rows = [f"{row['file']},{row['file'].split('_')[0]}" for row in read_csv(path)]
    Path(path).write_text("\n".join(["file,label", *rows]))


@pytest.fixture
def folder():
    return write_photos("photos", 15, flat=True)


def test_from_a_bare_folder_to_a_classifier(folder, trained):
    assert cli("suggest", folder, "--count", 6, "--model", trained.folder).code == 0
    assert {row["label"] for row in read_csv("labels.csv")} == {""}
    label_all("labels.csv")
    assert set(Counter(row["label"] for row in read_csv("labels.csv"))) == {"blue", "green", "red"}
    vx.suggest(folder, 6, labels="labels.csv", model=trained)
    label_all("labels.csv")

    outcome = cli("init", folder, "--labels", "labels.csv")
    assert "12 labelled, 33 unlabelled" in outcome.err
    recipe = vx.check("recipe.toml")
    assert recipe["model"]["architecture"] == vx.check("default")["model"]["architecture"]
    assert recipe["stage"][0]["strategy"]["name"] == "auto_head"
    run = vx.run("recipe.toml", ["model=small_net", "train.image_size=16"])
    assert run.result["images"]["train"] == run.result["cross_validation"]["images"] == 12
    assert run.result["test"] is None and run.accuracy("cross_validation")
    assert "cross-validated estimate" in cli("evaluate", run.folder).out
    assert vx.evaluate(run, write_photos("new", 5, start=100))["accuracy"] == 1
    assert "already exists" in cli("init", folder, "--labels", "labels.csv").err


def test_typed_rows_keep_every_byte_and_are_not_suggested_again(folder, trained):
    typed = "\ufeffMy flowers\r\nnote;Label;File\r\nsure;blé;blue_0\r\n;;red_0.png".encode()
    Path("mine.csv").write_bytes(typed)
    made = vx.suggest(folder, 99, out="mine.csv", model=trained)
    assert len(set(made.files)) == 43 and not {"blue_0.png", "red_0.png"} & set(made.files)
    assert Path("mine.csv").read_bytes().startswith(typed + f"\r\n;;{made.files[0]}\r\n".encode())


def test_a_second_file_gets_the_first_ones_labels(folder, trained):
    Path("first.csv").write_text("file,label\nblue_0.png,blue\nred_0.png,red\n")
    Path("second.csv").write_text("file,label\ngreen_0.png,green\nred_0.png,\n")
    vx.suggest(folder, 2, labels="first.csv", out="second.csv", model=trained)
    assert vx.read_folder(folder, labels=Path("second.csv")).classes == ["blue", "green", "red"]
    Path("first.csv").write_text("file,label\ngreen_0.png,blue\n")
    with pytest.raises(vx.UserError, match=r"green_0\.png is 'blue' in first\.csv but 'green' in second"):
        vx.suggest(folder, 2, labels="first.csv", out="second.csv", model=trained)


def test_init_fits_the_recipe_to_the_folder(photos, folder, monkeypatch):
    assert "vx suggest" in cli("init", folder).err
    encoder_only = vx.init(folder, out="sub/encoder.toml", pretrained=False)
    assert [stage["name"] for stage in vx.check(encoder_only)["stage"]] == ["pretrain"]
    assert vx.run(vx.init(photos, out="scratch.toml", pretrained=False), ["train.epochs=1"]).finished
    monkeypatch.setattr(init, "SPARE_TOTAL", 50)
    monkeypatch.setattr(init, "SPARE_PER_CLASS", 10)
    recipe = vx.check(vx.init(photos))
    assert recipe["split"]["test"] == recipe["split"]["validation"] == 0
    assert vx.check(vx.init(photos, out="large.toml", pretrained=False))["split"]["test"] == 0.2


def test_cross_validation_doesnt_score_labels_that_the_head_has_seen():
    write_photos("noise", 60, ["x"], flat=True)
    Path("labels.csv").write_text("file,label\n" + "".join(f"x_{i},{i % 3}\n" for i in range(45)))
    vx.init("noise", labels="labels.csv")
    run = vx.run("recipe.toml", ["model=small_net", "train.image_size=16"])
    assert run.result["cross_validation"]["accuracy"] < 0.55
    assert vx.evaluate(run, "noise", labels="labels.csv")["accuracy"] > 0.6


def test_the_estimate_counts_a_picture_once_and_no_class_with_one_label(folder):
    picture(0, 0).save(folder / "copy.png")
    Path("labels.csv").write_text("file,label\nblue_0,b\ncopy,b\nblue_1,b\nred_0,r\nred_1,r\ngreen_0,g")
    run = vx.run(vx.init(folder, labels="labels.csv"), ["model=small_net", "train.image_size=16"])
    assert run.result["cross_validation"]["groups"] == 4 and "or group: g" in run.result["notes"][-1]


def write_with_smaller_copies(root, count):
    """Classes that mean nothing, so only a leak can score well."""
    for number in range(count):
        folder, image = Path(root, "abcd"[number % 4]), picture(0, number, (96, 96))
        folder.mkdir(parents=True, exist_ok=True)
        image.save(folder / f"{number}.png")
        image.resize((72, 72)).save(folder / f"{number}-small.jpg", quality=95)
    return Path(root)


def test_copies_neither_lift_the_estimate_nor_pass_as_new_images():
    @vx.models.register("pixels")
    def pixels(classes, image_size):
        return vx.Model(torch.nn.Flatten(), 3 * image_size**2, classes)

    folder = write_with_smaller_copies("photos", 24)
    run = vx.run(tiny_recipe(folder, "linear_probe", model="pixels", split={"validation": 0, "test": 0}))
    assert run.result["cross_validation"]["groups"] == 24 and run.accuracy("cross_validation") < 0.6
    new = write_photos("new", 3, ["a", "b"], start=100)
    picture(0, 0, (96, 96)).resize((60, 60)).save(new / "a/copy.png")
    assert vx.evaluate(run, new)["trained_on"] == 1
    folder.rename("moved")
    assert vx.evaluate(run, new)["images"] == 7


def test_one_copy_of_a_picture_is_suggested(trained):
    folder = write_with_smaller_copies("photos", 20)
    files = [file for count in (8, 99) for file in vx.suggest(folder, count, model=trained).files]
    assert sorted(int(Path(file).stem.removesuffix("-small")) for file in files) == list(range(20))


def test_suggest_reads_a_folder_as_every_command_does(trained):
    made = vx.suggest(write_photos("vehicles", 6, ["bus", "car", "train"]), 9, model=trained)
    assert {file.split("/")[0] for file in made.files} == {"bus", "car", "train"}
    write_photos("mixed", 3)
    write_photos("mixed", 2, start=50, flat=True)
    assert not any("/" in file for file in vx.suggest("mixed", 99, out="more.csv", model=trained).files)


def test_a_file_that_is_no_csv_is_only_read(folder, trained):
    Path("list.csv").write_text("blue_0.png blue\nred_0.png red\n")
    assert (
        "--out" in cli("suggest", folder, "--count", 2, "--labels", "list.csv", "--model", trained.folder).err
    )
    vx.suggest(folder, 2, labels="list.csv", out="new.csv", model=trained)
    assert [row["label"] for row in read_csv("new.csv")] == ["blue", "red", "", ""]


def test_another_file_keeps_the_groups_and_splits(folder, trained):
    Path("a.csv").write_text("file,label,patient,split\nred_0.png,red,p1,train\nred_1.png,red,p2,test\n")
    for _ in range(2):
        vx.suggest(folder, 2, labels="a.csv", out="b.csv", model=trained)
    assert read_csv("b.csv")[:2] == read_csv("a.csv") and len(read_csv("b.csv")) == 6
    Path("c.csv").write_text("file,label\nred_3.png,red\n")
    with pytest.raises(vx.UserError, match="groups or splits"):
        vx.suggest(folder, 2, labels="a.csv", out="c.csv", model=trained)
