"""Tiny datasets and recipes for the tests."""

import csv
import io
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import tomli_w
import torch
from PIL import Image
from safetensors.torch import load_file

import vx
from vx.cli import main

REPOSITORY = Path(__file__).parents[1]
CLASSES = ("blue", "green", "red")
TINTS = ((0, 0, 1), (0, 1, 0), (1, 0, 0), (1, 1, 0), (0, 1, 1), (1, 0, 1))


def picture(kind, seed, size=(40, 32)):
    """Smooth random patches, tinted by class: easy to learn, and no two alike."""
    patches = np.random.default_rng([kind, seed]).integers(0, 130, (5, 5, 3)) + 120 * np.array(
        TINTS[kind % 6]
    )
    return Image.fromarray(patches.astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)


def write_photos(root, per_class=12, classes=CLASSES, start=0, flat=False):
    for kind, name in enumerate(classes):
        folder = Path(root) if flat else Path(root) / name
        folder.mkdir(parents=True, exist_ok=True)
        for seed in range(start, start + per_class):
            picture(kind, seed).save(folder / (f"{name}_{seed}.png" if flat else f"{seed}.png"))
    return Path(root)


def write_tagged(root, count):
    """Each colour that an image is rich in is one of its tags. It also writes labels.csv."""
    Path(root).mkdir()
    random, labels = np.random.default_rng(0), {}
    for number in range(count):
        has = random.random(3) < 0.45
        patches = random.integers(0, 130, (5, 5, 3)) + 120 * has[::-1]
        Image.fromarray(patches.astype(np.uint8)).resize((40, 32)).save(Path(root, f"{number}.png"))
        labels[f"{number}.png"] = ";".join(np.compress(has, CLASSES)) or "(none)"
    Path("labels.csv").write_text("file,label\n" + "".join(f"{n},{x}\n" for n, x in labels.items()))
    return labels


def tree(*names):
    """A folder with an image at each of these paths."""
    for name in names:
        path = Path("root", name).absolute()
        path.parent.mkdir(parents=True, exist_ok=True)
        picture(0, 0).save(path, "PNG")
    return Path("root").absolute()


def scene(seed, size=(96, 72)):
    """Like a photograph, it has detail at every scale."""
    random = np.random.default_rng(seed)
    layers = [Image.fromarray(random.integers(0, 256, (n, n, 3), np.uint8)) for n in (3, 6, 12, 24)]
    mean = np.average([layer.resize(size, Image.Resampling.BICUBIC) for layer in layers], 0, (4, 3, 2, 1.5))
    return Image.fromarray(mean.astype(np.uint8))


def tiny_recipe(root, *stages, **tables):
    return {
        "dataset": {"name": "folder", "root": str(root)},
        "split": {"validation": 0.25, "test": 0.25},
        "model": {"name": "small_net", "width": 4},
        "train": {"image_size": 16, "batch_size": 8, "epochs": 3, "min_steps": 1, "optimizer": {"lr": 0.02}},
        "stage": [{"strategy": s} if isinstance(s, str) else s for s in stages or ["supervised"]],
    } | tables


def every_strategy():
    """A stage for each installed strategy."""
    options = {
        "self_training": {"gate": 0, "threshold": 0.3, "every": 2},
        "distill": {"teacher": "auto_head"},
        "fixmatch": {"adaptive": True},
        "mae": {"patches": 4, "decoder_width": 32, "decoder_depth": 1},
    }
    return [{"strategy": {"name": name, **options.get(name, {})}} for name in vx.strategies.names()]


def write_recipe(path, recipe):
    Path(path).write_text(tomli_w.dumps(recipe), encoding="utf-8")
    return Path(path)


def weights_of(run, file="model.safetensors"):
    return load_file(Path(run) / file)


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def split_of(run):
    return {row["file"]: row["split"] for row in read_csv(Path(run) / "splits.csv")}


@dataclass
class Outcome:
    code: int
    out: str
    err: str


def cli(*arguments):
    """Run the command line in this process, which saves importing torch again."""
    out, err, code = io.StringIO(), io.StringIO(), 0
    argv = ["vx", *map(str, arguments)]
    with (
        redirect_stdout(out),
        redirect_stderr(err),
        mock.patch("sys.argv", argv),
        mock.patch("signal.signal"),
    ):
        try:
            main()
        except SystemExit as stop:
            code = stop.code
    return Outcome(code, out.getvalue(), err.getvalue())


def start(*arguments, **options):
    command = [sys.executable, "-m", "vx", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def shell(*arguments, **options):
    """Run the command line in a process of its own."""
    with start(*arguments, **options) as process:
        out, err = process.communicate(timeout=200)
    return Outcome(process.returncode, out, err)
