"""Time and memory at 10,000 and 100,000 images: python benchmarks/scale.py WORK_FOLDER [COUNT...]

The images are 64 px JPEG files in 100 classes: 20 random crops of each photograph in VX_DATA. Each step is a
whole process, with a small network at 32 px, so that vx's own work shows.
"""

import random
import shutil
import sys
from pathlib import Path

from PIL import Image

import vx
from measuring import measure, print_row

CLASSES = 100
RECIPE = """
dataset = { name = "folder", root = "photos" }
model = { name = "small_net", width = 16 }
train = { image_size = 32, batch_size = 128, epochs = 1 }
stage = [{ name = "only", strategy = "supervised" }]
"""
READ = "import vx, pathlib; samples = vx.read_folder(pathlib.Path('photos').absolute()).train"
CACHE = f"{READ}; from vx.data.pixels import PixelCache; pixels = PixelCache(samples, 32)"
COPIES = f"{CACHE}; from vx.data.groups import Likeness; Likeness(samples, pixels).groups()"
STREAM = "import os, vx; os.environ['VX_CACHE_GB'] = '0.1'; vx.run('recipe.toml')"
RUN = "-m vx run recipe.toml --set stage.only"
STEPS = {
    "Scanning": ["-c", READ],
    "Caching": ["-c", CACHE],
    "Starting again": ["-c", CACHE],
    "Starting again, and finding copies": ["-c", COPIES],
    "A run of one epoch": f"{RUN}.strategy=supervised --out runs/model".split(),
    "A SimCLR epoch, with kNN": f"{RUN}.strategy=simclr --set train.view_size=16".split(),
    "Propagation from 5 labels a class": [
        *f"{RUN}.strategy=label_propagation --set stage.only.init=runs/model".split(),
        *("--set", "split.labels_per_class=5"),
    ],
    "`audit`": ["-m", "vx", "audit", "photos", "--model", "runs/model"],
    "`predict`": ["-m", "vx", "predict", "runs/model", "photos", "--out", "answers.csv"],
    "A run of one epoch, streaming, from a cold cache": ["-c", STREAM],
}


def write_images(folder, count):
    photographs, draw = sorted(vx.data_dir().rglob("*.jpg"))[: count // 20], random.Random(0)
    for number, path in enumerate(photographs):
        home = folder / str(number % CLASSES)
        home.mkdir(parents=True, exist_ok=True)
        image = Image.open(path).convert("RGB").resize((160, 160))
        for crop in range(count // len(photographs)):
            left, top = draw.randrange(96), draw.randrange(96)
            image.crop((left, top, left + 64, top + 64)).save(home / f"{number}-{crop}.jpg")


def main(work, counts):
    homes = [work / str(count) for count in counts]
    for home, count in zip(homes, counts, strict=True):
        if not (home / "recipe.toml").exists():
            write_images(home / "photos", count)
            (home / "recipe.toml").write_text(RECIPE)
        for made in ("cache", "runs"):
            shutil.rmtree(home / made, ignore_errors=True)
    print_row("Step", *(f"{count:,} images" for count in counts))
    print_row(*["---"] * (1 + len(counts)))
    for title, command in STEPS.items():
        timed = [measure(*command, cache=home / "cache", folder=home) for home in homes]
        print_row(title, *(f"{each.seconds:.1f} s, {each.gigabytes:.1f} GB" for each in timed))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), [int(count) for count in sys.argv[2:]] or [10_000, 100_000])
