import random
import shutil
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import vx
from helpers import CLASSES, picture, read_csv, scene, split_of, tiny_recipe, write_photos
from vx.data.pixels import PixelCache
from vx.data.splits import deal, make_splits
from vx.recipe.schema import Split


def split(samples, seed=0, pool=(), **settings):
    dataset = vx.Dataset(sorted({s.label for s in samples}), list(samples), unlabeled=list(pool))
    parts = make_splits(dataset, PixelCache(dataset.samples(), 8), Split(seed=seed, **settings), 0).parts
    return {sample.name: name for name, part in parts.items() for sample in part}


def random_dataset(draw, things):
    """Images named THING/COPY. Some things are mirrored or brightened too, and some share a patient."""
    samples = []
    for thing in things:
        image, label = scene(thing, (48, 48)), draw.choice("aaab" if thing % 40 else "c")
        versions = [image, ImageOps.mirror(image), image.point(lambda v: 0.8 * v)][
            : draw.choice([1, 1, 2, 3])
        ]
        patient = f"patient {draw.randrange(15)}" if draw.random() < 0.4 else None
        for number, version in enumerate(versions):
            samples.append(
                vx.Sample(f"{thing}/{number}", np.asarray(version), label, None if number else patient)
            )
    return samples


@pytest.mark.parametrize("seed", range(3))
def test_labels_taken_from_guesses_are_never_held_out_and_more_of_the_others_are(seed):
    samples = [
        vx.Sample(str(n), np.asarray(scene(n, (24, 24))), "ab"[n % 2], str(n // 2), None if n < 121 else "")
        for n in range(300)
    ]
    parts = split(samples, seed, validation=0.2, test=0, find_groups=False)
    held = {int(name) for name, part in parts.items() if part == "validation"}
    assert max(held) < 121 and 40 < len(held) < 80
    assert parts.get("121") == (None if 120 in held else "train")  # It is in a group with an unaided one.


@pytest.mark.parametrize("seed", range(8))
def test_no_group_or_copy_is_on_two_sides_whatever_the_order(seed):
    draw = random.Random(seed)
    samples = random_dataset(draw, range(100 * seed, 100 * seed + draw.randint(5, 70)))
    pool = [replace(sample, label=None) for sample in samples[4::5]]
    labelled = [sample for number, sample in enumerate(samples) if number % 5 < 4]
    settings = {"validation": draw.uniform(0, 0.3), "test": draw.uniform(0, 0.4), "pool": pool}
    settings["labels_per_class"] = draw.choice([None, 3])
    parts, sides = split(labelled, seed, **settings), defaultdict(set)
    for sample in samples:
        for group in (sample.name.split("/")[0], sample.group):
            if group and sample.name in parts:
                sides[group].add(parts[sample.name].replace("unlabeled", "train"))
    assert all(len(each) == 1 for each in sides.values()) and all(s.name in parts for s in labelled)
    assert {s.label for s in labelled if parts[s.name] == "train"} == {s.label for s in labelled}
    assert parts == split(draw.sample(labelled, len(labelled)), seed, **settings)


@pytest.mark.parametrize("seed", range(4))
def test_adding_and_deleting_images_moves_no_other(seed):
    draw = random.Random(seed)
    samples = [s for s in random_dataset(draw, range(1000 * seed, 1000 * seed + 300)) if s.label != "c"]
    # A copy may come or go. An original that goes leaves its copies to draw their own lot.
    gone = {str(thing) for thing in draw.sample(range(1000 * seed, 1000 * seed + 300), 30)}
    fewer = [
        s for s in samples if s.name.split("/")[0] not in gone and (s.name[-1] == "0" or draw.random() < 0.7)
    ]
    assert split(fewer, seed).items() <= split(samples, seed).items()


@pytest.mark.parametrize("seed", range(50))
def test_only_a_class_that_would_lack_a_split_moves_a_group(seed):
    draw, shares = random.Random(seed), {"test": 0.2, "validation": 0.1}
    sizes = {label: draw.choice([1, 2, 3, 5, 300]) for label in "abcd"}
    classes = {f"{label}{number}": {label} for label, size in sizes.items() for number in range(size)}
    dealt = deal(classes, shares, seed)
    crowd = {f"{label}+{number}": {label} for label in sizes for number in range(300)}
    by_lot = deal(classes | crowd, shares, seed)
    for label, size in sizes.items():
        own = [group for group in classes if group[0] == label]
        counts, lacking = Counter(dealt[g] for g in own), {"train", *shares} - {by_lot[g] for g in own}
        assert counts["train"] and (size < 3 or len(counts) == 3)
        assert sum(dealt[g] != by_lot[g] for g in own) <= len(lacking)
        assert size < 300 or 35 < counts["test"] < 85


def test_only_the_splits_own_seed_changes_it_and_the_cache_plays_no_part(photos):
    recipe = tiny_recipe(photos, "linear_probe")
    first = split_of(vx.run(recipe))
    shutil.rmtree(".cache")
    assert (
        first
        == split_of(vx.run(recipe, {"seed": 5, "train.image_size": 24}))
        != split_of(vx.run(recipe, {"split.seed": 1}))
    )
    few, more = (split_of(vx.run(recipe, {"split.labels_per_class": count})) for count in (2, 5))
    assert all(more[name] == first[name] == part for name, part in few.items() if part != "unlabeled")


def test_a_patient_stays_out_of_the_pool_and_counts_once(capsys):
    write_photos("data", 20, flat=True)
    rows = [f"{name}_{n}.png,{name if n % 4 else ''},{name}{n // 4}" for name in CLASSES for n in range(20)]
    Path("labels.csv").write_text("\n".join(["file,label,patient_id", *rows]))
    recipe = tiny_recipe(
        "data", "label_propagation", dataset={"name": "folder", "root": "data", "labels": "labels.csv"}
    )
    run = vx.run(recipe)
    held_out = run.result["test"]["groups"] + run.result["validation"]["groups"]
    assert run.result["test"]["images"] == 3 * run.result["test"]["groups"]
    assert (run.result["images"]["left_out"], run.result["images"]["unlabeled"]) == (held_out, 15 - held_out)
    assert "the column 'patient_id': 15 groups" in capsys.readouterr().err
    assert [len(group) for group in vx.audit("data", labels="labels.csv")["groups"]] == [4] * 15

    sizes = []

    @vx.strategies.register("counting")
    class Counting(vx.strategies.load("label_propagation")):
        def fit(self, features, labels):
            sizes.append((int((labels >= 0).sum()), int((labels < 0).sum())))
            return super().fit(features, labels)

    vx.run(recipe | {"stage": [{"strategy": "counting"}], "split": {"validation": 0, "test": 0}})
    assert (
        sizes[:6] == [(45, 15)] + [(36, 12)] * 5
    )  # Each fold hides three patients, with their unlabelled images.


def test_one_folder_of_images_is_no_class_and_gets_no_score():
    run = vx.run(tiny_recipe(write_photos("un", 12, ["images"]), "simclr"))
    assert (
        run.result["images"]["unlabeled"] == 12
        and not run.result["classes"]
        and not run.read_result().scores()
    )


def test_a_class_folder_copied_into_another_is_counted():
    shutil.copytree(write_photos("data", 8) / "red", "data/blue/red")
    assert any(
        "two labels or more: 8 pictures" in note for note in vx.run(tiny_recipe("data")).result["notes"]
    )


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
    assert not left_out & split_of(run).keys() and "left out (3)" in run.result["notes"][-1]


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
