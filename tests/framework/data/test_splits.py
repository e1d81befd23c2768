import random
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import vx
from helpers import picture, read_csv, split_of, tiny_recipe, write_photos
from vx.data.images import PixelCache
from vx.data.splits import make_splits
from vx.recipe.schema import Split


def noise(counts):
    return [
        vx.Sample(
            f"{label}/{i}",
            np.random.default_rng([label, i]).integers(0, 256, (8, 8, 3), np.uint8),
            str(label),
        )
        for label, count in enumerate(counts)
        for i in range(count)
    ]


def split(samples, seed=0, identity="same", **settings):
    dataset = vx.Dataset(sorted({s.label for s in samples}), samples)
    parts = make_splits(dataset, PixelCache(samples, 8), Split(**settings), seed, identity).parts
    return {sample.name: name for name, part in parts.items() for sample in part}


@pytest.mark.parametrize("seed", range(20))
def test_splits_are_stratified_whole_order_free_and_stable_under_additions(seed):
    draw = random.Random(seed)
    counts = [draw.choice([1, 2, 3, draw.randint(4, 60)]) for _ in range(draw.randint(2, 5))]
    settings = {
        "validation": draw.uniform(0, 0.3),
        "test": draw.uniform(0, 0.4),
        "labels_per_class": draw.choice([None, 3]),
    }
    before = {}
    for _ in range(3):
        samples = noise(counts)
        now = split(samples, seed, **settings)
        assert now.keys() == {sample.name for sample in samples}
        assert before.items() <= now.items()
        assert now == split(draw.sample(samples, len(samples)), seed, **settings)
        for label, count in enumerate(counts):
            sizes = Counter(part for name, part in now.items() if name.startswith(f"{label}/"))
            assert 1 <= sizes["train"] <= (settings["labels_per_class"] or count)
            assert all(abs(sizes[name] - settings[name] * count) <= 1 for name in ("validation", "test"))
        before, counts = now, [count + draw.randint(0, 15) for count in counts]


def test_the_seed_changes_the_split_and_the_label_budget_doesnt():
    samples = noise([30, 30])
    assert split(samples, 0) != split(samples, 1)
    few, more = split(samples, labels_per_class=2), split(samples, labels_per_class=5)
    assert all(more[name] == part for name, part in few.items() if part != "unlabeled")


def test_copies_of_held_out_images_are_never_trained_on():
    write_photos("data/train", 6)
    write_photos("data/val", 3, start=50)
    Path("data/unlabeled").mkdir()
    picture(0, 99, (300, 200)).save("data/val/blue/big.png")
    shutil.copy("data/val/red/50.png", "data/train/red/copy.png")
    Image.open("data/val/green/50.png").save("data/unlabeled/other-format.bmp")
    Image.open("data/val/blue/big.png").resize((150, 100)).save("data/train/blue/smaller.jpg")
    run = vx.run(tiny_recipe("data", "linear_probe"), {"split.test": 0})
    left_out = {row["file"] for row in read_csv(run.folder / "left_out.csv")}
    assert left_out == {"train/red/copy.png", "unlabeled/other-format.bmp", "train/blue/smaller.jpg"}
    assert not left_out & split_of(run).keys() and "left out (3)" in run.result["notes"][0]


def test_pictures_that_all_look_alike_arent_taken_for_copies():
    part = np.asarray(picture(0, 0, (8, 8)))
    marks = np.random.default_rng(0).integers(0, 3, (40, 8, 8, 3), np.uint8)
    samples = vx.from_arrays(part + marks, [0, 1] * 20, ["good", "scratched"], "part")
    assert len(split(samples)) == 40


def test_a_few_bad_files_are_named_and_many_stop_the_run(capsys):
    write_photos("data", 6)
    Path("data/red/empty.jpg").touch()
    Path("data/red/gone.jpg").symlink_to("nowhere")
    run = vx.run(tiny_recipe("data", "linear_probe"))
    assert "red/empty.jpg (an empty file)" in capsys.readouterr().err
    assert [row["file"] for row in read_csv(run.folder / "left_out.csv")] == ["red/empty.jpg", "red/gone.jpg"]
    for number in range(6):
        Path(f"data/blue/{number}.jpg").write_text("<html>")
    with pytest.raises(vx.UserError, match="8 of 26 images are unreadable"):
        vx.run(tiny_recipe("data", "linear_probe"))


def test_many_copies_of_one_held_out_image_are_all_left_out():
    write_photos("data/train", 6)
    write_photos("data/val", 1, start=50)
    picture(0, 99, (200, 200)).save("data/val/blue/big.png")
    for quality in range(80, 90):
        Image.open("data/val/blue/big.png").save(f"data/train/blue/{quality}.jpg", quality=quality)
    assert vx.run(tiny_recipe("data", "linear_probe"), {"split.test": 0}).result["images"]["left_out"] == 10


def test_another_dataset_option_moves_no_image():
    recipe = tiny_recipe(write_photos("data"), "linear_probe")
    vx.run(recipe)
    write_photos("data", start=12)
    before = split_of(vx.run(recipe))
    more = write_photos("more", 1, start=70)
    assert before.items() <= split_of(vx.run(recipe, {"dataset.unlabeled": more})).items()


def test_a_start_that_has_seen_the_held_out_images(photos, trained, encoder):
    recipe = tiny_recipe(photos, "linear_probe", seed=1)
    with pytest.raises(vx.UserError, match="images that this run holds out"):
        vx.run(recipe, {"stage.linear_probe.init": trained.folder})
    assert (
        "without their labels"
        in vx.run(recipe, {"stage.linear_probe.init": encoder.folder}).result["notes"][0]
    )
