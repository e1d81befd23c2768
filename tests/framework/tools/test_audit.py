import json
import shutil
from pathlib import Path

import pytest
from PIL import Image, ImageEnhance

import vx
from helpers import cli, picture, tiny_recipe, write_photos, write_recipe


def files(groups):
    return sorted(sorted(image["file"] for image in group) for group in groups)


@pytest.fixture
def messy():
    write_photos("data/train", 15)
    write_photos("data/val", 3, start=50)
    shutil.copy("data/train/red/0.png", "data/train/red/again.png")
    Image.open("data/train/red/1.png").save("data/train/blue/two-labels.bmp")
    ImageEnhance.Brightness(Image.open("data/val/green/50.png")).enhance(0.8).resize((80, 64)).save(
        "data/train/green/leak.jpg"
    )
    picture(1, 900).save("data/train/red/really-green.png")
    Path("data/train/red/bad.jpg").write_text("<html>")
    return Path("data")


def test_the_cheap_checks_work_offline(messy):
    found = json.loads(cli("audit", messy, "--json").out)
    assert (
        found["classes"]["red"] == {"train": 18, "validation": 3, "test": 0} and found["imbalance"] == 18 / 16
    )
    assert found["unreadable"] == [{"file": "train/red/bad.jpg", "reason": "not an image"}]
    two_labels = ["train/blue/two-labels.bmp", "train/red/1.png"]
    assert files(found["exact_duplicates"]) == [two_labels, ["train/red/0.png", "train/red/again.png"]]
    assert files(found["conflicting_labels"]) == [two_labels]
    assert (
        files(found["near_duplicates"])
        == files(found["leaks"])
        == [["train/green/leak.jpg", "val/green/50.png"]]
    )
    assert found["wrong_labels"] is None and "Labels weren't checked" in found["notes"][0]


def test_wrong_labels_and_the_page(messy, trained, open_page):
    found = vx.audit(write_recipe("r.toml", tiny_recipe(messy)), model=trained)
    suspects = {image["file"]: image["suggested"] for image in found["wrong_labels"]}
    assert suspects == {"train/red/really-green.png": "green", "train/blue/two-labels.bmp": "red"}
    page = open_page(Path(found["page"]))
    assert page.locator("#leaks img").count() == 2 and page.locator("img[alt$='two-labels.bmp']").count() == 1
    page.click("#leaks img")
    assert page.locator("#leaks img").first.bounding_box()["height"] > 500
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_the_page_stays_out_of_the_dataset(messy, monkeypatch):
    monkeypatch.chdir(messy)
    assert "Exact duplicates: 1" in cli("audit", ".", "--quick").out
    assert not Path("audit.html").exists()


def test_a_leak_is_counted_though_its_images_have_another_problem():
    write_photos("data/train", 4)
    shutil.copy("data/train/red/0.png", write_photos("data/val", 1, start=50) / "blue")
    printed = cli("audit", "data", "--quick").out
    assert "two labels: 1" in printed and "Leaks between splits: 1" in printed
