import shutil
from pathlib import Path

import pytest
from PIL import Image, ImageOps

import vx
from helpers import split_of, tiny_recipe, write_photos

HOLDS_OUT = "images that this run holds out"
MODEL = {"name": "timm", "architecture": "test_resnet", "pretrained": False}


def starting_from(start, root, strategy="linear_probe", **tables):
    return tiny_recipe(root, {"strategy": strategy, "init": str(start)}, **tables)


def test_a_copied_model_file_is_guarded_and_an_encoder_only_noted(photos, trained, encoder):
    shutil.copy(trained.folder / "model.safetensors", "copy.safetensors")
    assert vx.run(starting_from("copy.safetensors", photos), {"seed": 1}).finished
    with pytest.raises(vx.UserError, match=HOLDS_OUT):
        vx.run(starting_from("copy.safetensors", photos), {"split.seed": 1})
    assert vx.evaluate("copy.safetensors", photos)["trained_on"] == 12
    assert (
        "without their labels"
        in vx.run(starting_from(encoder.folder, photos), {"split.seed": 1}).result["notes"][0]
    )


def test_the_guard_follows_a_chain_of_runs(photos, trained):
    middle = vx.run(
        starting_from(trained.folder, write_photos("other", 6, ["x", "y"], start=100), "supervised")
    )
    with pytest.raises(vx.UserError, match=HOLDS_OUT):
        vx.run(starting_from(middle.folder, photos), {"split.seed": 1})


@pytest.mark.parametrize("name", ["bb.pth", "bb.safetensors"])
def test_the_guard_follows_an_exported_backbone(photos, name):
    recipe = tiny_recipe(photos, "linear_probe", model=MODEL | {"pretrained": name})
    vx.export(vx.run(tiny_recipe(photos, "linear_probe", model=MODEL)), name)
    assert vx.run(recipe, {"split.seed": 1}).finished  # Only its head had seen labels.
    vx.export(vx.run(tiny_recipe(photos, model=MODEL), {"train.epochs": 1}), name)
    with pytest.raises(vx.UserError, match=HOLDS_OUT):
        vx.run(recipe, {"split.seed": 1})
    with pytest.raises(vx.UserError, match=HOLDS_OUT):
        vx.run(starting_from(vx.run(recipe).folder, photos, model=MODEL), {"split.seed": 1})
    result = vx.run(recipe, {"split.validation": 0, "split.test": 0}).result
    assert result["cross_validation"]["images"] == 28  # Those that the backbone's own run held out.
    vx.export(vx.run(tiny_recipe(photos, model=MODEL, split={"validation": 0, "test": 0})), name)
    result = vx.run(recipe, {"split.validation": 0, "split.test": 0}).result
    assert "cross_validation" not in result and "has no estimate" in " ".join(result["notes"])


def test_a_held_out_copy_of_a_trained_image_counts(photos, trained):
    name = next(name for name, split in split_of(trained).items() if split == "train")
    shutil.copytree(photos, "data/train")
    ImageOps.mirror(Image.open(photos / name)).save(write_photos("data/test", 1, start=100) / name)
    with pytest.raises(vx.UserError, match="trained on 1 of"):
        vx.run(starting_from(trained.folder, "data"), {"split.validation": 0})


def test_the_same_pixels_in_other_files_are_known(photos, trained):
    for path in photos.glob("*/*"):
        Path("bitmaps", path.parent.name).mkdir(parents=True, exist_ok=True)
        Image.open(path).save(Path("bitmaps", path.parent.name, path.stem + ".bmp"))
    with pytest.raises(vx.UserError, match=HOLDS_OUT):
        vx.run(starting_from(trained.folder, "bitmaps"))


def test_a_training_patient_is_known_without_the_training_folder(capsys):
    def recipe_for(root, start):
        write_photos(root, 4, start=start, flat=True)
        rows = [
            f"{path.name},{path.name[0]},{path.name[0]}{n % 4 + start // 50}"
            for n, path in enumerate(sorted(Path(root).iterdir()))
        ]
        Path(f"{root}.csv").write_text("\n".join(["file,label,patient", *rows]))
        return tiny_recipe(
            root, "linear_probe", dataset={"name": "folder", "root": root, "labels": f"{root}.csv"}
        )

    run = vx.run(recipe_for("first", 0), {"split.validation": 0, "split.test": 0})
    shutil.rmtree("first")
    recipe_for("second", 100)
    assert vx.evaluate(run, "second", labels="second.csv")["trained_on"] == 6
    assert "aren't at hand" in capsys.readouterr().err
    assert vx.evaluate(run, "second", labels="second.csv", groups=False)["trained_on"] == 0
