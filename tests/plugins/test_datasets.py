import socket
import struct
from pathlib import Path

import numpy as np
import pytest
import torchvision

import vx
from helpers import picture, split_of, tiny_recipe, write_photos
from vx_plugins.datasets import flowers
from vx_plugins.datasets.food11 import CLASSES, food11

LAYOUTS = {
    "flat": lambda split, number, i: f"{split}/{number}_{i}.jpg",
    "names": lambda split, number, i: f"{split}/{CLASSES[number].replace('/', '-')}/{i}.jpg",
    "course": lambda split, number, i: f"{split.replace('training', 'training/labeled')}/{number:02}/{i}.jpg",
}


def write(name, kind, seed):
    path = vx.data_dir() / "food-11" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    picture(kind, seed).save(path)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_food11_has_the_same_classes_in_every_layout(layout):
    for number in range(11):
        for i, split in enumerate(("training", "validation")):
            write(LAYOUTS[layout](split, number, i), number, i)
    vx.testing.check_dataset("food11")
    dataset = food11()
    assert dataset.classes == list(CLASSES) and dataset.classes[10] == "Vegetable/Fruit"
    assert (
        sorted(s.label for s in dataset.train)
        == sorted(s.label for s in dataset.validation)
        == sorted(CLASSES)
    )
    run = vx.run(tiny_recipe("", "linear_probe", dataset="food11"))
    scores = vx.evaluate(run, vx.data_dir() / "food-11/validation")
    assert scores["confusion"] == run.result["validation"]["confusion"]


def test_the_courses_test_images_and_stray_folder_are_no_class():
    names = [
        "labeled/00/a.jpg",
        "labeled/01/a.jpg",
        "labeled/11/a.jpg",
        "unlabeled/00/u.jpg",
        "../testing/00/t.jpg",
    ]
    for seed, name in enumerate(names):
        write(f"training/{name}", 0, seed)
    Path("answers.csv").write_text("file,label\nu.jpg,09")
    dataset = food11(answers=Path("answers.csv"))
    assert [s.label for s in dataset.train] == ["Bread", "Dairy product"] and not dataset.test
    assert [s.label for s in dataset.unlabeled] == ["Soup"]


def test_missing_data_says_where_to_get_it(server, monkeypatch):
    monkeypatch.setattr(flowers, "ADDRESS", f"{server[0]}/flowers.tgz")
    monkeypatch.setattr(torchvision.datasets.CIFAR10, "url", f"{server[0]}/cifar.tar.gz")
    for name, address in (
        ("food11", "epfl.ch"),
        ("flowers", "/flowers.tgz"),
        ("torchvision", "/cifar.tar.gz"),
    ):
        with pytest.raises(vx.UserError) as error:
            vx.run(tiny_recipe("", dataset=name))
        assert all(part in str(error.value) for part in (address, str(vx.data_dir()), "vx run quickstart"))


def test_folder_flowers_and_digits(photos):
    write_photos(vx.data_dir() / "flower_photos", 2)
    vx.testing.check_dataset("flowers")
    vx.testing.check_dataset("folder", root=photos)
    vx.testing.check_dataset("digits")


def test_torchvision_keeps_its_own_test_split():
    raw = vx.data_dir() / "MNIST/raw"
    raw.mkdir(parents=True)
    for prefix, count in (("train", 40), ("t10k", 10)):
        images = np.random.default_rng(count).integers(0, 256, (count, 28, 28), np.uint8)
        (raw / f"{prefix}-images-idx3-ubyte").write_bytes(
            struct.pack(">4i", 2051, count, 28, 28) + images.tobytes()
        )
        (raw / f"{prefix}-labels-idx1-ubyte").write_bytes(
            struct.pack(">2i", 2049, count) + bytes(i % 10 for i in range(count))
        )
    vx.testing.check_dataset("torchvision", dataset="MNIST")
    parts = split_of(
        vx.run(tiny_recipe("", "linear_probe", dataset={"name": "torchvision", "dataset": "MNIST"}))
    )
    assert {name for name, part in parts.items() if part == "test"} == {f"test/{i}" for i in range(10)}


def test_a_stalled_download_times_out(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}/set.tgz"
        monkeypatch.setattr(torchvision.datasets.CIFAR10, "url", address)
        monkeypatch.setattr(flowers, "ADDRESS", address)
        for module in ("vx_plugins.datasets.torchvision", "vx.data.download"):
            monkeypatch.setattr(f"{module}.TIMEOUT", 0.2)
        for name in ("torchvision", "flowers"):
            with pytest.raises(vx.UserError, match="timed out"):
                vx.run(tiny_recipe("", dataset=name))
